from contextlib import closing
from types import SimpleNamespace

import pytest

from fewsight.runtime import FewsightError
from fewsight.runtime.detection.crops import Crop
from fewsight.runtime.inference.loaded_model import LoadedModel
from fewsight.runtime.sources.frames import Frame
from fewsight.runtime.web.model_editor import ModelEditor
from fewsight.runtime.web.options import ServeOptions
from fewsight.runtime.web.takes import Takes
from support.drawing import swatch


def test_a_take_follows_the_largest_thing_though_the_edge_cuts_it():
    frame, held = Frame("camera", None, 0), swatch("red", 0)
    crops_in_view = {
        "crumb": Crop(swatch("blue", 0), (50, 50, 5, 5), frame, True, 9.0),
        "held": Crop(held, (0, 0, 40, 40), frame, False, 1.0),
    }
    take = (takes := Takes()).start()

    takes.feed(SimpleNamespace(crops_in_view=lambda: crops_in_view))

    assert [pick.pixels.tolist() for pick in takes.finish(take)] == [held.tolist()]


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
