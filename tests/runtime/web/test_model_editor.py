from contextlib import closing

import pytest

from fewsight.runtime import FewsightError
from fewsight.runtime.inference.loaded_model import LoadedModel
from fewsight.runtime.web.model_editor import ModelEditor
from fewsight.runtime.web.options import ServeOptions
from support.command import fewsight
from support.serving import classes_of, serving_by_hand, status_of


def test_a_change_that_cannot_be_loaded_is_not_confirmed(own_model, monkeypatch):
    def refuse(*_):
        raise FewsightError("The GPU is gone.")

    with closing(ModelEditor(own_model, ServeOptions())) as editor:
        with monkeypatch.context() as patch:
            patch.setattr(LoadedModel, "of", refuse)
            with pytest.raises(FewsightError, match=r"not in effect\. The GPU is gone"):
                editor.rename(0, "first")
        editor.rename(0, "second")

        assert "second" in editor.model.manifest.labels


def test_the_last_class_can_be_removed_and_brought_back_after_a_restart(own_model):
    with serving_by_hand(own_model) as client:
        red = classes_of(client)["red"]
        statuses = [client.delete(f"/api/classes/{n}").status_code for n in range(3)]
        assert (statuses, classes_of(client), status_of(client)["model"]) == ([204] * 3, {}, None)
    with serving_by_hand(own_model) as client:
        assert [v["is_current"] for v in client.get("/api/history").json()] == [False] * 3
        client.post("/api/rollback").raise_for_status()
        assert classes_of(client) == {"red": red}
        client.delete("/api/classes/2").raise_for_status()

    fewsight("rollback", own_model)

    assert "red" in fewsight("info", own_model).stdout
