import numpy as np
import pytest
from PIL import Image

from fewsight.export.graph.weights import read_weights
from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.runtime.adaptation import editing, inputs
from fewsight.runtime.adaptation.embedding import Embedder
from fewsight.runtime.commands.evaluate import evaluate
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.model.storage import StoredModel
from support.drawing import TAUGHT, save_classes, swatch, swatches

MODES = ("instant", "head", pytest.param("full", marks=pytest.mark.slow))


@pytest.fixture
def teach(tmp_path, transformer):
    def teach(classes, name="model", **options):
        return adapt(classes, tmp_path / name, AdaptOptions(**{"encoder": transformer} | options))

    return teach


def nearest(report, colours):
    results = Recognizer.load(report.path).predict([swatch(colour, 99) for colour in colours])
    return tuple(result.candidates[0].label for result in results)


def weights_of(report):
    return read_weights(StoredModel.open(report.path).path("graph").read_bytes())


@pytest.mark.parametrize("mode", MODES)
def test_a_seed_repeats_the_model_exactly(teach, mode):
    first, second = (teach(swatches(), name, mode=mode, seed=3) for name in "ab")

    # Each change, and each class that it makes, gets an identity of its own.
    identities = {"change": {"id"}, "classes": {"__all__": {"uid"}}}
    manifests = [StoredModel.open(report.path).manifest for report in (first, second)]
    assert manifests[0].model_dump(exclude=identities) == manifests[1].model_dump(
        exclude=identities
    )
    assert first.model == second.model
    assert nearest(first, TAUGHT) == TAUGHT


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("counts", "trust"),
    [((1, 2, 9), "rough"), ((1, 1, 1), "guess"), ((4,), "guess"), ((1,), "guess")],
)
def test_thin_examples_work_and_say_how_far_to_trust_them(teach, mode, counts, trust):
    classes = {c: swatches([c], count)[c] for c, count in zip(TAUGHT, counts, strict=False)}

    report = teach(classes, mode=mode)

    assert nearest(report, classes) == tuple(classes)
    assert (report.trust, bool(report.notes)) == (trust, True)
    assert report.mode == (mode if len(counts) > 1 else "instant")


@pytest.mark.parametrize("kind", ["transformer", "convolutional"])
@pytest.mark.slow
def test_full_changes_the_last_block_in_the_graph_and_no_other(teach, kind, request):
    encoder = request.getfixturevalue(kind)
    frozen = weights_of(teach(swatches(), "a", encoder=encoder, mode="instant"))

    tuned = weights_of(teach(swatches(), "b", encoder=encoder, mode="full", blocks=1))

    changed = {name for name in frozen if not np.array_equal(frozen[name], tuned[name])}
    last = ("network.blocks.2.", "network.norm.", "network.layer4.")
    assert changed
    assert all(name.startswith(last) for name in changed)


@pytest.mark.slow
def test_full_tunes_an_encoder_with_a_centre_half_and_leaves_that_halfs_blocks(teach, with_centre):
    frozen = teach(swatches(), "a", encoder=with_centre, mode="instant")

    tuned = teach(swatches(), "b", encoder=with_centre, mode="full", blocks=1)

    before, after = weights_of(frozen), weights_of(tuned)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {name.split(".")[1:3][-1] for name in changed if ".blocks." in name} == {"2"}
    assert StoredModel.open(tuned.path).manifest.encoder.centre.block == 2
    assert (tuned.mode, tuned.accuracy, nearest(tuned, TAUGHT)) == ("full", 1, TAUGHT)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["head", "full"])
def test_a_gpu_repeats_its_model_exactly(teach, mode):
    first, second = (teach(swatches(), name, mode=mode, device="cuda") for name in "ab")

    assert first.model == second.model
    assert nearest(first, TAUGHT) == TAUGHT


def test_class_ids_survive_and_are_never_reused(teach):
    for colours in (["green", "red"], ["green"], ["blue", "green", "red"]):
        report = teach(swatches(colours), mode="instant")

    classes = StoredModel.open(report.path).manifest.classes

    assert {entry.name: entry.id for entry in classes} == {"green": 0, "blue": 2, "red": 3}


def test_unknown_pictures_set_the_threshold(teach, tmp_path):
    near_red = [swatch((220, 90, 30), seed) for seed in range(6)]
    folder = save_classes(tmp_path / "others", {"any": near_red})

    report = teach(swatches(["red"]), unknown=folder)

    results = Recognizer.load(report.path).predict([swatch("red", 0), swatch((220, 90, 30), 50)])
    assert [result.status for result in results] == ["known", "unknown"]
    assert (report.trust, report.unknown_rejected) == ("measured", 1)


def test_one_unknown_picture_does_not_make_the_threshold_measured(teach, tmp_path):
    folder = save_classes(tmp_path / "others", {"any": [swatch("yellow", 0)]})

    report = teach(swatches(), unknown=folder, mode="instant")

    assert report.trust == "rough"


def test_a_stated_orientation_outlasts_changes_and_adapting_again(teach):
    assert teach(swatches(["red", "blue"]), mode="instant").orientation == "any"
    report = teach(swatches(["red", "blue"]), mode="instant", orientation="upright")
    editing.add_examples(report.path, "green", swatches(["green"])["green"])

    assert adapt(report.path).orientation == "upright"
    assert StoredModel.open(report.path).arrays("views")["numbers"].min() == 0


def test_models_are_joined_by_class_name_and_keep_the_first_ones_ids_and_all_fields(
    teach, tmp_path
):
    one = teach(swatches(["green", "red"], 3), "one", mode="instant").path
    two = teach(swatches(["blue", "red"], 4, start=2), "two", mode="instant").path
    editing.set_fields(two, "red", {"sku": "7"})

    report = adapt([one, two], tmp_path / "all")

    classes = StoredModel.open(report.path).manifest.classes
    assert [(c.id, c.name, c.examples, c.data) for c in classes] == [
        (0, "green", 3, {}),
        (1, "red", 6, {"sku": "7"}),
        (2, "blue", 4, {}),
    ]
    assert nearest(report, TAUGHT) == TAUGHT
    editing.rename_class(two, "red", "crimson")
    assert adapt([one, two], tmp_path / "all").classes == report.classes


def test_a_base_set_is_learnt_as_other_things_and_outlasts_a_change(teach, tmp_path):
    near_red = [swatch((220, 80, 40), seed) for seed in range(4)]
    others = {f"other{n}": [swatch("violet", n), swatch("yellow", n)] for n in range(20)}
    base = save_classes(tmp_path / "base", others | {f"near{n}": near_red for n in range(10)})
    assert Recognizer.load(teach(swatches(), "a").path).predict(near_red[0]).label == "red"

    report = teach(swatches(), "b", base=base)
    editing.remove_class(report.path, "blue")

    assert Recognizer.load(report.path).predict(near_red[0]).status == "unknown"


def test_a_bad_example_is_named_and_a_copy_counts_once(teach, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"\xff\xd8")
    classes = swatches(count=3)
    classes["red"] += [broken, Image.fromarray(classes["red"][0])]

    report = teach(classes, mode="instant")

    assert report.unreadable == (str(broken),)
    assert report.classes["red"] == 3


def test_one_picture_under_two_names_is_refused(teach):
    with pytest.raises(FewsightError, match="same picture under two names"):
        teach({"a": [swatch("red", 0)], "b": [swatch("red", 0)]})


def test_a_class_name_is_never_a_path(teach, tmp_path):
    report = teach({"../../up": swatches(["red"])["red"]})

    assert nearest(report, ["red"]) == ("../../up",)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_real_shop_products_are_told_from_untaught_ones(data, tmp_path):
    names = list(find_classes(data / "grocery" / "test"))[::8]
    shots = find_classes(data / "grocery" / "examples")
    (test := tmp_path / "test").mkdir()
    for name in names:
        (test / name).symlink_to(data / "grocery" / "test" / name)
    examples = {name: shots[name][:5] for name in names[::2]}

    adapt(examples, tmp_path / "shop", AdaptOptions(encoder="dinov2-small", seed=0))
    found = evaluate(tmp_path / "shop", test, engine="cpu", precision="fp32")

    # It gives 1, 0.857, 0.90 and 0.56. The engine that embeds the views depends on the processor,
    # so each floor leaves room for four pictures to change.
    assert (found.known_pictures, found.unknown_pictures) == (60, 50)
    assert found.accuracy >= 0.93
    assert found.auroc >= 0.83
    assert found.known_kept >= 0.83
    assert found.unknown_rejected >= 0.48


def test_a_slim_install_refuses_at_once_and_says_what_works_there(teach, own_model, monkeypatch):
    def export(*_):
        raise ModuleNotFoundError(name="timm")

    monkeypatch.setattr(inputs, "find_spec", lambda _: None)
    monkeypatch.setattr(inputs, "pretrained_graph", export)
    monkeypatch.delattr(Embedder, "__call__")

    with pytest.raises(ModuleNotFoundError, match=r"mode head needs torch.*--mode instant"):
        adapt(own_model)
    with pytest.raises(ModuleNotFoundError, match=r"needs timm.*export dinov2-small.*--encoder"):
        teach(swatches(), "new")
