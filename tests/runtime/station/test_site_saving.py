from itertools import permutations

import pytest

from fewsight.runtime.station import site_saving
from fewsight.runtime.station.options import RunOptions
from fewsight.runtime.station.site_file import read_site
from fewsight.runtime.station.site_saving import WouldNotStartError, save_camera_keys

BOX = [1, 2, 3, 4]
FIRST = "model = 'm'\n\n# The tray\n[cameras.a]\nsource = '0'\n"
SECOND = "\n# The belt,\n# by the door\n[cameras.b]\nsource = '1'\n\n# The end\n"
LAYOUTS = {
    "inline": "[cameras.a.regions]\ny = { box = [1, 2, 3, 4], expect = 'red' }\n",
    "table": "[cameras.a.regions.y]\nexpect = 'red'\nbox = [1, 2, 3, 4]\n",
    "dotted": "regions.y.box = [1, 2, 3, 4]\nregions.y.expect = 'red'\n",
    "all inline": "regions = { y = { box = [1, 2, 3, 4], expect = 'red' } }\n",
    "dotted in a table": "[cameras.a.regions]\ny.box = [1, 2, 3, 4]\ny.expect.red = 1\n",
    "apart": "[modbus]\n[cameras.a.regions.y]\nbox = [1, 2, 3, 4]\nexpect = 'red'\n",
    "apart, inline": "[modbus]\n[cameras.a.regions]\ny = { box = [1, 2, 3, 4], expect = 'red' }\n",
    "counts in a table": "[cameras.a.regions.y]\nbox = [1, 2, 3, 4]\n[cameras.a.regions.y.expect]\n"
    "red = 1\n",
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "site.toml"


def regions_in(file):
    return read_site(file, RunOptions(site=file)).cameras[0].watching.regions


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_expectation_can_take_the_place_of_any_other(file, layout):
    kinds = [("red", ("red",)), (["a", "b"], ("a", "b")), (None, None)]
    kinds.append(({"red": 2, "M4 nut": 0},) * 2)
    for pair in permutations(kinds, 2):
        file.write_text(FIRST + layout + SECOND)
        for written, read in pair:
            region = {"box": BOX, "expect": written} if written else {"box": BOX}

            save_camera_keys(file, "a", {("regions", "y"): region})

            assert regions_in(file)["y"].expect == read
            assert file.read_text().endswith(SECOND)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_next_cameras_comment_stays_above_it(file, layout):
    file.write_text(FIRST + layout + SECOND)
    for name, region, left in [("z", {"box": BOX}, "yz"), ("y", None, "z"), ("z", None, "")]:
        save_camera_keys(file, "a", {("regions", name): region})

        assert "".join(regions_in(file)) == left
        assert (file.read_text()[: len(FIRST)], file.read_text()[-len(SECOND) :]) == (FIRST, SECOND)


def test_a_removed_region_takes_only_its_own_comment_along(file):
    file.write_text(f"{FIRST}# find = true\n\n# The bolt\n{LAYOUTS['table']}{SECOND}")

    save_camera_keys(file, "a", {("regions", "y"): None})

    assert file.read_text().split() == f"{FIRST}# find = true{SECOND}".split()


def test_an_edit_by_hand_during_a_save_is_kept(file, monkeypatch):
    file.write_text(FIRST)
    edits, change = [FIRST + "deadline = 5\n"], site_saving._changed

    def change_while_editing(*given):
        if edits:
            file.write_text(edits.pop())
        return change(*given)

    monkeypatch.setattr(site_saving, "_changed", change_while_editing)

    save_camera_keys(file, "a", {("roi",): BOX})

    assert file.read_text() == FIRST + "deadline = 5\nroi = [1, 2, 3, 4]\n"


@pytest.mark.parametrize(
    ("text", "drawing", "fault"),
    [
        ("save_unknown = 'u'\n" + FIRST + LAYOUTS["table"], {("regions", "y"): None}, "save_unk"),
        (FIRST + "mode = 'objects'\n", {("regions", "y"): {"box": BOX}}, "Named regions"),
        (FIRST, {("line",): BOX}, "A line needs"),
    ],
)
def test_a_file_that_would_not_start_is_not_saved(file, text, drawing, fault):
    file.write_text(text)

    with pytest.raises(WouldNotStartError, match=fault):
        save_camera_keys(file, "a", drawing)

    assert (file.read_text(), list(file.parent.glob("*.partial"))) == (text, [])


def test_a_fault_that_the_file_has_already_stops_no_drawing(file):
    file.write_text(FIRST.replace("'0'", "'unplugged.mp4'"))

    save_camera_keys(file, "a", {("roi",): BOX})

    assert "roi = [1, 2, 3, 4]" in file.read_text()
