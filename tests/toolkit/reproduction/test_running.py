from dataclasses import replace

import pytest

from fewsight.toolkit import FewsightError
from fewsight.toolkit.options import ReproduceOptions
from fewsight.toolkit.reproduction import running, tables
from support.catalogue import patterned
from support.drawing import save_classes

TINY = ReproduceOptions(encoder="conv4", epochs=1, episodes=1, steps=1, tasks=3, tuned_tasks=2)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for split, numbers in {"train": range(32), "val": range(32, 36), "test": range(36, 46)}.items():
        save_classes(root / "data" / split, {f"c{n}": patterned(n) for n in numbers})
    save_classes(root / "other", {f"c{n}": patterned(n) for n in range(50, 60)})
    return root


@pytest.mark.parametrize("number", tables.TABLES)
@pytest.mark.slow
def test_every_table_is_made_and_then_remembered(folders, number, monkeypatch):
    options = replace(TINY, table=number, other=folders / "other" if number == 12 else None)

    text = running.reproduce(folders / "data", folders / "out", options)

    for row in tables.TABLES[number].rows:
        label = row.label if row.method else f"{row.label} (quoted)"
        line = next(line for line in text.splitlines() if line.startswith(f"| {label} "))
        assert ("±" in line) == bool(row.method)
    monkeypatch.delattr(running, "measure")
    assert running.reproduce(folders / "data", folders / "out", options) == text
    assert (folders / "out" / f"table-{number}.md").read_text() == text
    assert number != 1 or "69.78 / 73.88 / 85.49 / 83.13" in text
    assert number != 2 or (folders / "out" / "table-2-5-shot-stage-2.png").exists()


@pytest.mark.parametrize(("number", "cause"), [(7, "result tables"), (12, "--other")])
def test_a_table_that_cannot_be_made_is_refused_before_training(folders, tmp_path, number, cause):
    with pytest.raises(FewsightError, match=cause):
        running.reproduce(folders / "data", tmp_path, replace(TINY, table=number))

    assert not list(tmp_path.iterdir())
