import numpy as np
import pytest

from fewsight.export import ExportOptions, export_model
from fewsight.runtime import AdaptOptions, Recognizer, adapt, add_examples
from fewsight.runtime.adaptation import patch_choice
from fewsight.toolkit.model.storage import StoredModel
from support.drawing import COLOURS, swatch, swatches
from support.weights import save_dinov2


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_dinov2(tmp_path_factory.mktemp("weights") / "patch-14", patch=14)


@pytest.fixture
def separations(monkeypatch):
    """What each size will be found to give, from the largest down."""
    values = []
    monkeypatch.setattr(patch_choice, "separation", lambda *_: values.pop(0))
    return values


def taught(folder, encoder, classes, **options):
    return adapt(classes, folder, AdaptOptions(encoder=encoder, mode="instant", **options))


@pytest.mark.parametrize(
    ("classes", "shots", "found", "size"),
    [
        (5, 4, [1, 0.99, 0.96], 154),
        (5, 4, [1, 0.9], 224),
        (5, 4, [1, 0.99, 0.9], 182),
        (5, 4, [0.1], 224),
        (3, 4, [1, 1], 182),
        (3, 1, [], 182),
        (1, 4, [], 224),
    ],
)
def test_it_takes_no_less_detail_than_the_examples_show_to_suffice(
    encoder, separations, tmp_path, classes, shots, found, size
):
    separations += found
    sharp = {c: [swatch(c, n, (224, 224)) for n in range(shots)] for c in list(COLOURS)[:classes]}

    report = taught(tmp_path, encoder, sharp)

    assert (report.effective_size, separations) == (size, [])


@pytest.mark.parametrize(("found", "size"), [([0.1, 0.05, 0.02], 154), ([1, 0.9, 0.8], 182)])
def test_small_pictures_may_show_a_larger_loss(encoder, separations, tmp_path, found, size):
    separations += found

    assert taught(tmp_path, encoder, swatches(COLOURS, 4)).effective_size == size


def test_a_given_size_is_kept_also_when_adapting_again(encoder, tmp_path):
    assert taught(tmp_path, encoder, swatches(count=1), size=224).effective_size == 224
    assert adapt(tmp_path).effective_size == 224


def test_a_coarse_model_is_exported_and_grown_and_regains_its_detail(
    encoder, separations, tmp_path
):
    separations += [1, 1, 1, 0]
    native = taught(tmp_path / "native", encoder, swatches(count=1), size=224).path
    model = taught(tmp_path / "model", encoder, swatches(["red", "green"], 3)).path
    assert export_model(model, tmp_path / "a.onnx", ExportOptions()).embedding_error < 1e-4

    first, second = (add_examples(model, c, [swatch(c, 0)]).notes for c in ("blue", "yellow"))
    assert ["Adapt it again" in " ".join(notes) for notes in (first, second)] == [False, True]

    report = adapt(model)
    assert (report.effective_size, "Adapt it again" in " ".join(report.notes)) == (224, False)
    assert "patch_weights" not in StoredModel.open(model).manifest.files
    ours, theirs = (
        Recognizer.load(m, precision="fp32").embed(swatch("red", 9)) for m in (model, native)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
def test_a_coarse_model_is_tuned_and_its_detector_keeps_the_native_patches(
    encoder, separations, boxed, tmp_path
):
    separations += [1, 1]

    report = adapt(boxed, tmp_path, AdaptOptions(encoder=encoder, mode="full", blocks=1))

    assert (report.effective_size, report.has_detector) == (182, True)
    by_torch, by_graph = (
        [
            thing.box
            for thing in Recognizer.load(tmp_path, engine=e, precision="fp32").find(boxed / "0.png")
        ]
        for e in ("torch", "cpu")
    )
    assert by_torch == by_graph != []
