from ipaddress import ip_network
from pathlib import Path

import pytest

from fewsight.runtime import FewsightError
from fewsight.runtime.results import NamedRegion
from fewsight.runtime.station.options import RunOptions
from fewsight.runtime.station.site_file import read_site
from fewsight.runtime.station.site_saving import save_camera_keys
from support.command import fewsight, json_lines
from support.stations import TRAY_REGIONS, site_file

SITE = """\
model = "parts"                     # paths are relative to this file
journal = "kept"

[cameras.left]
source = "rtsp://camera/stream"
mode = "objects"                    # the belt

[cameras.tray]
source = "0"
mode = "triggered"

[cameras.tray.regions]
# The bolt goes first.
first = { box = [0, 0, 160, 160], expect = "bolt" }   # M8
second = { box = [160, 0, 160, 160], expect = ["nut", "empty"] }
"""
CAMERA = "model = 'm'\n[cameras.a]\nsource = '0'\n"


def read(folder, text, encoding="utf-8", **flags):
    (file := folder / "site.toml").write_bytes(text.encode(encoding))
    return read_site(file, RunOptions(site=file, **flags))


@pytest.mark.parametrize("text", [SITE, "\ufeff" + SITE.replace("\n", "\r\n")])
def test_a_site_file_gives_its_cameras_in_order(tmp_path, text):
    site = read(tmp_path, text)

    left, tray = site.cameras
    assert (left.name, left.model, left.watching.mode) == ("left", tmp_path / "parts", "objects")
    assert (tray.sources[0].address, tray.watching.mode) == ("0", "triggered")
    assert tray.watching.regions == {
        "first": NamedRegion((0, 0, 160, 160), ("bolt",)),
        "second": NamedRegion((160, 0, 160, 160), ("nut", "empty")),
    }
    assert Path(site.options.journal) == tmp_path / "kept"


def test_a_flag_wins_over_its_key(tmp_path):
    assert read(tmp_path, SITE, journal="other").options.journal == "other"


def test_the_channel_and_the_limit_at_the_top_go_with_the_model_there(tmp_path):
    text = "follow = 'stable'\nonly = [4011, 'pear']\n" + CAMERA
    text += "[cameras.b]\nsource = 1\nonly = 'store=7'\n[cameras.c]\nsource = 2\nmodel = 'own'"

    def settings(**flags):
        return [(c.channel, c.watching.only) for c in read(tmp_path, text, **flags).cameras]

    stable = str(tmp_path / "stable")
    assert settings() == [(stable, ("4011", "pear")), (stable, ("store=7",)), (None, ())]
    assert settings(follow="pilot", only=("fig",))[0] == ("pilot", ("fig",))


def test_a_flag_wins_even_with_its_default_value(model, examples, tmp_path):
    keys = f"engine = 'tensorrt'\njournal_pictures = false\n[cameras.a]\nsource = '{examples}/red'"
    run = ["run", "--site", site_file(tmp_path, model, keys), "--journal", tmp_path / "kept"]

    for flags in ([], ["--journal-pictures"]):
        fewsight(*run, "--engine=auto", *flags)

    newest, *_, oldest = json_lines(fewsight("journal", tmp_path / "kept", "--json"))
    assert (oldest["pictures"], newest["pictures"]) == (0, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAMERA + "mode = 'object'", "cameras.a.mode: must be 'frames', 'events'"),
        (CAMERA + "region = 1", "cameras.a.region: there is no such key (did you mean regions)"),
        (CAMERA + "journal = 'j'", "cameras.a.journal: this key belongs at the top"),
        (CAMERA + "roi = [0, 0, 0, 5]", "cameras.a.roi: must have a width"),
        (CAMERA + "roi = '0,0,5,5'", "cameras.a.roi: must be [x, y, width, height]"),
        (CAMERA + "line = [1, 1, 1, 9]", 'cameras.a: A line needs mode = "objects"'),
        (CAMERA + "roi = [0, 0, true, 5]", "cameras.a.roi: must be [x, y, width, height]"),
        (CAMERA + "expect = { bolt = true }", "cameras.a.expect: must give classes counts"),
        (CAMERA + "camera_ca = 'ca.pem'", "cameras.a.camera_ca: goes with an https or rtsps"),
        (CAMERA + "min_area = 0.01", "cameras.a: The least size and contrast of a thing need"),
        (CAMERA + "mode = 'events'\nmin_area = 5", "cameras.a.min_area: must be between"),
        (CAMERA + "deadline = nan", "cameras.a.deadline: must be"),
        (CAMERA + "save = 'a.avi'", "cameras.a.save: must end in .mp4"),
        (CAMERA + "regions.b = { expect = 'x' }", "cameras.a.regions.b.box: this key is missing"),
        (CAMERA + "expect = []", 'cameras.a.expect: must name a class, or be "empty"'),
        (CAMERA + "[cameras.b]\nsource = 0", "cameras.b.source: the camera a has it too"),
        (CAMERA + "[cameras.'b/#']\nsource = 1", "cameras.b/#: a name has up to 64 letters"),
        (CAMERA + "[modbus]\nhost = '0.0.0.0'", "modbus: Modbus has no login"),
        (CAMERA + "[modbus]\nallow = ['plc']", "modbus.allow: value is not a valid IPv4"),
        (CAMERA + "source = '1'", "not valid TOML"),
        (CAMERA.replace("'0'", "'absent.mp4'"), "absent.mp4: no such file or folder"),
        (CAMERA.replace("'0'", "'rtsp://u:${NOT_SET}@h'"), "source: the environment variable NOT_"),
        (CAMERA.replace("model = 'm'", ""), "cameras.a.model: this key is missing"),
        ("journal_days = 0\n" + CAMERA, "journal_days: must be between"),
        ("mqtt = 'broker'\n" + CAMERA, "mqtt: needs mqtt[s]://"),
        ("webhook = 'ftp://host'\n" + CAMERA, "webhook: needs an address"),
        ("mqtt_ca = 'ca.pem'\n" + CAMERA, "mqtt_ca: goes with mqtt"),
        ("save_unknown = 'u'\n" + CAMERA, "save_unknown: keeps one picture a thing"),
        (CAMERA + "only = []", "cameras.a.only: must be a text, or a list"),
        ("follow = 'https://${NOT_SET}@h'\n" + CAMERA, "follow: the environment variable NOT_"),
        ("only = 'x'\n" + CAMERA + "model = 'own'", "only: goes with the model at the top"),
        (CAMERA + "follow = 'x'\n[cameras.b]\nsource = 1\nfollow = 'y'", "follows another channel"),
        ("", "cameras: this key is missing"),
        (" " * 1_000_001, "is no site file"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_fault_names_its_key(tmp_path, text, message):
    with pytest.raises(FewsightError) as refusal:
        read(tmp_path, text)

    assert message in str(refusal.value)


@pytest.mark.parametrize("value", ["true", "false", "'many'", "[1]", "2026-01-01"])
@pytest.mark.parametrize(
    "key",
    [
        *("journal_days", "journal_limit", "unknown_limit", "modbus.port"),
        *(f"cameras.a.{key}" for key in ("deadline", "latency", "min_area", "min_contrast")),
    ],
)
def test_only_a_number_is_taken_for_a_number(tmp_path, key, value):
    text = f"model = 'm'\ncameras.a.source = '0'\ncameras.a.mode = 'objects'\n{key} = {value}"
    (file := tmp_path / "site.toml").write_text(text)

    assert f"{key}: must be a" in fewsight("run", "--site", file, status=2).stderr


def test_a_number_in_quotes_still_means_that_number(tmp_path):
    assert read(tmp_path, "journal_days = '30'\n" + CAMERA).options.journal_days == 30


def test_a_file_that_is_not_utf_8_is_told_so(tmp_path):
    with pytest.raises(FewsightError, match="UTF-8"):
        read(tmp_path, SITE, "utf-16")


def test_all_faults_are_told_at_once(tmp_path):
    with pytest.raises(FewsightError) as refusal:
        read(tmp_path, CAMERA + "mode = 1\nroi = 2\n[modbus]\nport = 0")

    assert len(str(refusal.value).splitlines()) == 3


def test_a_secret_comes_from_the_environment_and_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")

    (camera,) = read(tmp_path, CAMERA.replace("'0'", "'rtsp://host/${KEY}/a'")).cameras

    (live,) = camera.sources
    assert (live.address, live.name) == ("rtsp://host/s3cret/a", "rtsp://host/${KEY}/a")


def test_modbus_is_for_loopback_unless_clients_are_allowed(tmp_path):
    local = read(tmp_path, CAMERA + "[modbus]").modbus
    shared = read(tmp_path, CAMERA + "[modbus]\nhost = '0.0.0.0'\nallow = '192.0.2.0/28'").modbus

    assert local.host == "127.0.0.1"
    assert (local.allows("127.0.0.1"), local.allows("192.0.2.1")) == (True, False)
    assert shared.allow == (ip_network("192.0.2.0/28"),)
    assert [shared.allows(a) for a in ("192.0.2.15", "192.0.2.16", "::1")] == [True, False, False]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_saving_a_drawing_changes_nothing_else(tmp_path, start, end):
    (file := tmp_path / "site.toml").write_bytes((start + SITE.replace("\n", end)).encode())
    file.chmod(0o600)
    regions = {
        ("regions", "second"): None,
        ("regions", "first"): {"box": [5, 6, 70, 80], "expect": "bolt"},
        ("regions", "third"): {"box": [1, 2, 3, 4], "expect": 'a "b"'},
    }

    save_camera_keys(file, "tray", regions)

    expected = SITE.replace("0, 0, 160, 160", "5, 6, 70, 80").partition("second")[0]
    expected += 'third = {box = [1, 2, 3, 4], expect = "a \\"b\\""}\n'
    assert file.read_bytes().decode() == start + expected.replace("\n", end)
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "camera",
    [
        "[cameras.a]\nsource = '0'\n[cameras.b]\nsource = '1'",
        "[cameras]\na = { source = '0' }",
        "cameras.a.source = '0'",
        "[cameras.a]\nsource = '0'\n[modbus]\n[cameras.a.regions.old]\nbox = [1, 1, 1, 1]",
    ],
)
def test_regions_can_be_saved_however_the_camera_is_written(tmp_path, camera):
    (file := tmp_path / "site.toml").write_text(f"model = 'm'\n{camera}")

    for keys, regions, roi in [
        (
            {("regions", "old"): None, ("regions", "new"): {"box": [1, 2, 3, 4]}},
            {"new": NamedRegion((1, 2, 3, 4))},
            None,
        ),
        ({("regions", "new"): None, ("roi",): [4, 3, 2, 1]}, {}, (4, 3, 2, 1)),
    ]:
        save_camera_keys(file, "a", keys)

        watching = read_site(file, RunOptions(site=file)).cameras[0].watching
        assert (watching.regions, watching.roi) == (regions, roi)


@pytest.mark.parametrize(
    "regions",
    [
        "[cameras.a.regions.y]\nbox = BOX\nexpect = 'red'\n[cameras.a.regions.x]\nbox = BOX\nOTHER",
        "[cameras.a.regions]\ny = { box = BOX }\n[cameras.a.regions.x]  # last\nbox = BOX\nOTHER",
        "[cameras.a.regions]\ny.box = BOX\ny.expect = 'red'\nx.box = BOX\nOTHER",
        "regions = { y = { box = BOX }, x = { box = BOX } }\nOTHER",
        "regions.y.box = BOX\nregions.x.box = BOX\nOTHER",
        "[cameras.a.regions.y]\nbox = BOX\nOTHER\n[cameras.a.regions.x]\nbox = BOX",
    ],
    ids=["tables", "mixed", "dotted", "inline", "dotted from the camera", "apart"],
)
def test_a_new_region_comes_last_however_the_others_are_written(tmp_path, regions):
    text = regions.replace("BOX", "[1, 1, 1, 1]").replace("OTHER", "[cameras.b]\nsource = '1'")
    (file := tmp_path / "site.toml").write_text(CAMERA + text)
    box = {"box": [1, 2, 3, 4]}

    for name, region, order in [
        ("n", box, "yxn"),
        ("y", box | {"expect": {"red": 2}}, "yxn"),
        ("y", None, "xn"),
        ("y", box, "xny"),
    ]:
        save_camera_keys(file, "a", {("regions", name): region})

        first, second = read_site(file, RunOptions(site=file)).cameras
        assert ("".join(first.watching.regions), second.name) == (order, "b")
    assert file.read_text().count("#") == regions.count("#")


def test_a_drawing_that_would_cost_a_comment_or_the_order_is_not_saved(tmp_path):
    text = CAMERA + "regions.y.box = [1, 1, 1, 1]  # the bolt\nregions.x.box = [1, 1, 1, 1]"
    (file := tmp_path / "site.toml").write_text(text)

    with pytest.raises(FewsightError, match=r"together, below \[cameras.a.regions\]"):
        save_camera_keys(file, "a", {("regions", "n"): {"box": [1, 2, 3, 4]}})

    assert file.read_text() == text


@pytest.mark.parametrize(
    ("expect", "message"), [("rde", "has no class 'rde'"), ("empty", "adapt --empty")]
)
def test_an_expectation_that_the_model_cannot_meet_is_refused(model, tmp_path, expect, message):
    regions = TRAY_REGIONS.replace('"red"', f'"{expect}"')
    file = site_file(tmp_path, model, "[cameras.tray]\nsource = 'site.toml'", regions)

    refusal = fewsight("run", "--site", file, status=2).stderr

    assert "cameras.tray.regions.first.expect" in refusal
    assert message in refusal


@pytest.mark.parametrize(
    "arguments", [[], ["shop"], ["shop", "--site=s.toml"], ["--site=s.toml", "--objects"]]
)
def test_a_run_takes_a_site_or_the_flags(arguments):
    assert "--site" in fewsight("run", *arguments, status=2).stderr
