import pytest

from fewsight.runtime.inference.loaded_model import LoadedModel
from fewsight.toolkit.model.storage import StoredModel
from support.drawing import TAUGHT, swatch


@pytest.fixture(scope="module")
def loaded(model):
    return LoadedModel.of(StoredModel.open(model), "cpu", "fp32")


def test_views_of_one_thing_give_a_sure_answer_with_one_name(loaded):
    result = loaded.recognise([swatch("red", seed) for seed in (70, 71, 72)])

    assert (result.label, result.shortlist) == ("red", ("red",))
    assert result.confidence > 0.9


@pytest.mark.parametrize("colours", [TAUGHT, TAUGHT[:2]])
def test_views_that_disagree_are_unknown_and_all_stay_on_the_shortlist(loaded, colours):
    result = loaded.recognise([swatch(colour, 70) for colour in colours])

    assert (result.status, sorted(result.shortlist)) == ("unknown", list(colours))
    assert result.unknown_score > 0
