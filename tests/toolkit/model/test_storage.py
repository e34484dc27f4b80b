import json

import pytest

from fewsight.toolkit.common.errors import FewsightError
from fewsight.toolkit.model import storage, versions
from fewsight.toolkit.model.manifest import Manifest
from fewsight.toolkit.model.storage import StoredModel, writing


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def commit_extra(folder, data):
    with writing(folder, Manifest) as writer:
        files = writer.current.files | {"extra": writer.add(data, "bin")}
        return writer.commit(writer.current.model_copy(update={"files": files}))


def test_only_the_kept_versions_keep_their_files(own_model, monkeypatch):
    monkeypatch.setattr(versions, "KEPT_BYTES", 0)
    for data in (b"1", b"2", b"3"):
        commit_extra(own_model, data)

    assert {p.read_bytes() for p in (own_model / "files").glob("*.bin")} == {b"2", b"3"}


def test_a_write_that_fails_leaves_the_model_as_it_was(own_model, monkeypatch):
    before, real_write = StoredModel.open(own_model).manifest, storage.write_atomically

    def full_disk(path, data):
        if path.name == "manifest.json":
            raise OSError("No space left on device")
        real_write(path, data)

    monkeypatch.setattr(storage, "write_atomically", full_disk)
    with pytest.raises(OSError, match="No space"):
        commit_extra(own_model, b"1")

    assert StoredModel.open(own_model).manifest == before
    assert not list((own_model / "files").glob("*.bin"))


def test_there_is_one_writer_at_a_time(own_model, monkeypatch):
    monkeypatch.setattr(storage, "_LOCK_SECONDS", 0)

    with writing(own_model, Manifest), pytest.raises(FewsightError, match="Another process"):
        commit_extra(own_model, b"1")


def test_a_changed_byte_is_found(own_model):
    model = StoredModel.open(own_model)
    path = model.path("head")
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")

    with pytest.raises(FewsightError, match=r"head file .* is damaged"):
        model.head()


def test_a_half_copied_model_is_found(own_model):
    StoredModel.open(own_model).path("graph").write_bytes(b"half")

    with pytest.raises(FewsightError, match="incomplete"):
        StoredModel.open(own_model)


def test_a_newer_format_is_neither_read_nor_overwritten(own_model):
    edit_manifest(own_model, format_version=99)

    with pytest.raises(FewsightError, match="Upgrade fewsight"):
        StoredModel.open(own_model)
    with pytest.raises(FewsightError, match="Upgrade fewsight"):
        commit_extra(own_model, b"1")


def test_a_file_name_cannot_lead_out_of_the_folder(own_model):
    edit_manifest(own_model, files={"graph": {"name": "../../secret", "size": 1}})

    with pytest.raises(FewsightError, match=r"files\.graph\.name"):
        StoredModel.open(own_model)
