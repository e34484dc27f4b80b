import numpy as np
import pytest

from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.toolkit.model.storage import StoredModel, TrainedModel
from support.catalogue import patterned

CLASSES = {f"c{number}": patterned(number) for number in (30, 31, 32)}


@pytest.mark.parametrize("mode", ["instant", "head", "full"])
def test_lite_keeps_the_learnt_open_prototype(stage_one, tmp_path, mode):
    adapt(CLASSES, tmp_path, AdaptOptions(start=stage_one, mode=mode))

    head, start = StoredModel.open(tmp_path).head(), TrainedModel.open(stage_one).starting_point()

    assert np.array_equal(head.open_prototype, start.open_prototype)
    assert (head.temperature, head.pool) == (start.temperature, "logsumexp")
    results = Recognizer.load(tmp_path).predict(
        [np.mean(p, 0).astype(np.uint8) for p in CLASSES.values()]
    )
    assert [result.candidates[0].label for result in results] == list(CLASSES)


@pytest.mark.parametrize(
    ("mode", "recipe"), [("head", "paper"), ("full", "paper"), ("full", "default")]
)
@pytest.mark.slow
def test_a_base_set_selects_oal_ofl(stage_one, benchmark, tmp_path, caplog, mode, recipe):
    adapt(
        CLASSES, tmp_path, AdaptOptions(start=stage_one, mode=mode, recipe=recipe, base=benchmark)
    )

    model, start = StoredModel.open(tmp_path), TrainedModel.open(stage_one).starting_point()

    assert not np.array_equal(model.head().open_prototype, start.open_prototype)
    assert (model.manifest.adaptation.recipe, model.manifest.adaptation.base_classes) == (recipe, 8)
    assert "below 32" in caplog.text


def test_a_trained_model_is_neither_run_nor_overwritten(stage_one):
    with pytest.raises(FewsightError, match="adapt --from"):
        Recognizer.load(stage_one)
    with pytest.raises(FewsightError, match="another kind"):
        adapt(CLASSES, stage_one, AdaptOptions(start=stage_one))
