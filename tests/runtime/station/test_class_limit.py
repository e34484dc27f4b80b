import pytest

from fewsight.runtime.station.class_limit import LimitedModel, classes_within
from fewsight.toolkit.model.classes import ClassEntry
from support.command import fewsight, free_port, json_lines
from support.defects import Inspector, part
from support.drawing import swatch
from support.serving import metric, serving_by_hand, status_of, upload
from support.stations import KNOWN, UNKNOWN, Plc, site_file, tray

CLASSES = [
    ClassEntry(id=0, name="Gala", former_names=("apple",), data={"Stores": "1, 12;North"}),
    ClassEntry(id=1, name="pear", data={"Stores": "2", "plu": "04414", "price": "1,50"}),
    ClassEntry(id=2, name="Pear"),
    ClassEntry(id=3, name="M=8"),
    ClassEntry(id=4, name="Äpfel"),
    ClassEntry(id=5, name="M4 bolt", data={"pack": "500 g"}),
]


@pytest.mark.parametrize(
    ("only", "ids"),
    [
        ([], [0, 1, 2, 3, 4, 5]),
        (["pear", "Gala"], [0, 1]),
        (["Pear"], [2]),
        ([" gala "], [0]),
        (["apple"], [0]),
        (["A\u0308pfel"], [4]),
        (["M=8"], [3]),
        (["m4  bolt"], [5]),
        (["pack=500g"], [5]),
        (["stores = north"], [0]),
        (["stores=12"], [0]),
        (["stores=2"], [1]),
        (["price=1,50"], [1]),
        (["plu=04414"], [1]),
        (["plu=4414", "stores=", "stores", "Gal", ""], []),
    ],
)
def test_a_limit_takes_names_former_names_and_fields(only, ids):
    assert [entry.id for entry in classes_within(CLASSES, only)] == ids


def answers(model, examples, *flags):
    rows = json_lines(fewsight("run", model, examples, "--json", *flags))
    return [row["label"] for row in rows[::5]], rows


def test_the_other_classes_are_unknown_and_are_named_nowhere(own_model, examples):
    fewsight("classes", "set", own_model, "red", "plu=4011")
    _, whole = answers(own_model, examples)

    labels, rows = answers(own_model, examples, "--only=blue", "--only=green")

    assert labels == ["blue", "green", None]
    for row, before in zip(rows[:10], whole[:10], strict=True):
        candidates = [each for each in before["candidates"] if each["label"] != "red"]
        shortlist = [label for label in before["shortlist"] if label != "red"]
        assert row == before | {"candidates": candidates, "shortlist": shortlist}
    for row in rows[10:]:
        assert (row["status"], row["class_id"], row["confidence"]) == ("unknown", None, None)
        assert (row["unknown_score"] > 0, row["data"]) == (True, {})
        assert {each["label"] for each in row["candidates"]} == {"blue", "green"}
        assert "red" not in row["shortlist"]


def test_a_typing_mistake_is_refused_but_a_rename_or_a_removal_is_not(own_model, examples):
    run = ["run", own_model, examples, "--only=red"]
    assert "did you mean 'green'" in fewsight(*run, "--only=gren", status=2).stderr
    assert "each class by itself" in fewsight(*run, "--only=blue,green", status=2).stderr

    fewsight("classes", "rename", own_model, "red", "rose")
    fewsight("classes", "remove", own_model, "green")
    done = fewsight(*run, "--only=green", "--json")

    assert {row["label"] for row in json_lines(done)} == {None, "rose"}
    assert "'red' is now called 'rose'" in done.stderr
    assert "'green', which is no class" in done.stderr


def test_a_limit_by_a_field_follows_the_model_while_it_runs(own_model):
    def change(*words):
        fewsight("classes", "set", own_model, *words)
        client.editor.refresh()
        return [row["label"] for row in client.show(swatch("red", 0), swatch("blue", 0))]

    with serving_by_hand(own_model, only=("store=7",)) as client:
        assert change("red", "store=8") == [None, None]
        assert "the model has none" in client.get("/api/health").json()["camera_error"]
        assert metric(client, "fewsight_warnings") == 1

        assert change("blue", "store=6, 7") == [None, "blue"]
        site = status_of(client)["site"]
        assert (site["healthy"], site["cameras"][0]["warnings"]) == (True, [])
        assert upload(client, swatch("red", 0))["status"] == "unknown"


def test_a_plc_reads_each_cameras_own_limit(own_model, tmp_path):
    port = free_port()
    cameras = "[cameras.a]\nsource = 0\n[cameras.b]\nsource = 1\nonly = 'red'\n"
    file = site_file(tmp_path, own_model, "only = 'blue'", cameras, f"[modbus]\nport = {port}")
    with serving_by_hand(None, site=file) as client:
        seen = []
        for place in (0, 1):
            client.show(*[tray("red")] * 8, place=place)
            seen.append(Plc(port, place).take())

    assert [(each.status, each.class_id) for each in seen] == [(UNKNOWN, 65535), (KNOWN, 2)]


def test_a_camera_cannot_expect_what_its_limit_leaves_out(model, examples, tmp_path):
    camera = f"[cameras.a]\nsource = '{examples}'\nonly = 'blue'\nexpect = 'red'"

    refused = fewsight("run", "--site", site_file(tmp_path, model, camera), status=2)

    assert "cameras.a.expect: 'red' is not among the classes" in refused.stderr


def test_defects_are_shown_only_against_a_class_of_the_limit():
    """The journal files a heat map under the first candidate, and a limit may leave none."""
    within, outside = (
        LimitedModel(Inspector(), frozenset([name])).recognise([part((5, 5))])
        for name in ("bolt", "nut")
    )

    assert (within.label, len(within.defects)) == ("bolt", 1)
    assert (outside.status, outside.candidates) == ("unknown", ())
    assert (outside.defect_score, outside.defects, outside.heat_map) == (0.5, (), None)
