import io
import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.storage import StoredModel
from support.clips import table
from support.scenes import SIDE, scattered
from support.serving import browser_page, classes_of, png, serving_by_hand, status_of
from support.stations import site_file
from support.waiting import wait_until


def draw(client, things, pixels=None):
    drawn = [{"name": name, "box": [x, y, SIDE, SIDE]} for name, x, y in things]
    files = {"picture": ("still.png", png(table(*things) if pixels is None else pixels))}
    return client.post("/api/boxes", data={"things": json.dumps(drawn)}, files=files)


@pytest.mark.slow
def test_from_no_model_to_one_that_finds_with_drawn_boxes_alone(transformer, tmp_path):
    with serving_by_hand(tmp_path / "model", encoder=transformer, find=True) as client:
        client.show(table())
        assert "no detector" in client.get("/api/health").json()["camera_error"]

        for number in range(6):
            things = scattered(number)
            taught = draw(client, things, table(*things, light=1 - number / 50)).json()
            assert [entry["added"] for entry in taught] == [1, 1]
        assert client.get("/api/classes").json()["quality"]["detector"] == "untrained"
        client.post("/api/training", json={"mode": "head"})
        wait_until(lambda: status_of(client)["job"]["state"] != "running")

        *_, first, second = client.show(table(("red", 30, 30), ("blue", 100, 60)))
        assert {first["label"], second["label"]} == {"red", "blue"}
        assert client.get("/api/health").status_code == 200


def test_faulty_boxes_are_refused_and_change_nothing(own_model):
    with serving_by_hand(own_model, roi="10,20,100,80") as client:
        client.show(table())
        before, files = classes_of(client), {"picture": ("a.png", png(table()))}

        answers = [
            draw(client, [("red", 5, 5), ("red", 900, 5)], table()),
            draw(client, [(" ", 5, 5)], table()),
            draw(client, []),
            client.post("/api/boxes", data={"things": "[{"}, files=files),
        ]

        assert [answer.status_code for answer in answers] == [400, 400, 422, 422]
        assert classes_of(client) == before
        assert Image.open(io.BytesIO(client.get("/api/still").content)).size == (100, 80)


@pytest.mark.slow
def test_boxes_are_drawn_on_the_page_and_counts_are_typed(own_model, tmp_path):
    things = [("<b>lemon", 20, 30), ("red", 100, 60)]
    file = site_file(tmp_path, own_model, "[cameras.tray]\nsource = '0'")
    with serving_by_hand(None, site=file) as client, browser_page() as page:
        client.show(table(("yellow", 20, 30), things[1]))
        page.goto(client.address)
        page.get_by_role("button", name="Draw boxes").click()
        for name, x, y in [*things, ("slip", 60, 5)]:
            page.get_by_label("Name for the next box").fill(name)
            place = page.locator("#still").bounding_box()
            for offset, action in ((0, page.mouse.down), (SIDE, page.mouse.up)):
                across, down = ((n + offset) * place["width"] / 160 for n in (x, y))
                page.mouse.move(place["x"] + across, place["y"] + down)
                action()
            expect(page.locator("#drawn-boxes span").last).to_have_text(name)
        page.get_by_role("button", name="Remove the last box").click()
        page.get_by_role("button", name="Teach 2 things").click()
        expect(page.locator("#notice")).to_contain_text("Learnt 2 things")
        expect(page.locator("#detector")).to_contain_text("also learns a detector")

        page.locator("#region-panel summary").click()
        page.locator("#drawn-kind").select_option("named")
        page.locator("#region-name").fill("kit")
        page.locator("#region-expect").fill("red = 2, green=1")
        for field, value in zip("xywh", ("0", "0", "90", "90"), strict=True):
            page.locator(f"#region-form [name={field}]").fill(value)
        page.get_by_role("button", name="Set", exact=True).click()
        expect(page.locator("#named-regions")).to_contain_text("kit should hold 2 red, 1 green")

        assert set(classes_of(client)) == {"blue", "green", "red", "<b>lemon"}
    corners = Examples.read(StoredModel.open(own_model)).frames[-1].corners
    assert corners[0] == pytest.approx((20 / 160, 30 / 120, 44 / 160, 54 / 120), abs=0.01)
    assert "red = 2" in file.read_text()
