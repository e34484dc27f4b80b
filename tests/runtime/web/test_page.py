import re

import numpy as np
import pytest
from playwright.sync_api import expect

from fewsight.runtime.commands.demo.scene import Pose, draw
from support.clips import save_clip
from support.drawing import swatch
from support.serving import browser_page, classes_of, png, serving
from support.waiting import wait_until

THINGS, EMPTY_FRAMES, THING_FRAMES = ("apple", "gear", "bottle"), 8, 30

pytestmark = pytest.mark.slow


def scale_clip(path):
    """Each thing in turn is put down, turned, and left for a second."""
    random, frames = np.random.default_rng(0), []
    for thing in THINGS:
        turns = np.minimum(np.arange(THING_FRAMES), 18) / 18
        poses = [Pose(60 * t - 30, 0, 50 * t - 25, 0.9 + 0.2 * t, 1) for t in turns]
        frames += [draw(None, poses[0], random)] * EMPTY_FRAMES
        frames += [draw(thing, pose, random) for pose in poses]
    return save_clip(path, frames)


def test_teach_two_things_then_a_third_from_the_unknowns_and_restart(tmp_path):
    arguments = tmp_path / "shop", scale_clip(tmp_path / "scale.mp4"), "--events", "--size=112"
    turn = EMPTY_FRAMES + THING_FRAMES

    def wait_for(thing, first, last):
        def is_there():
            frame = client.get("/api/view").json().get("frame", 0) % (len(THINGS) * turn)
            return first <= frame - THINGS.index(thing) * turn - EMPTY_FRAMES <= last

        wait_until(is_there)

    with browser_page() as page:
        name, label = page.get_by_label("Name to teach"), page.locator(".mark span")
        with serving(*arguments) as client:
            page.goto(client.address)
            expect(page.get_by_text("Nothing is taught yet")).to_be_visible()
            for thing in THINGS[:2]:  # by keyboard alone
                name.fill(thing)
                name.press("Tab")
                wait_for(thing, 0, 3)
                page.keyboard.down("Space")
                wait_for(thing, 15, THING_FRAMES)
                page.keyboard.up("Space")
                expect(page.locator("#notice")).to_contain_text(f"pictures of {thing}.")
            for thing, text in zip(THINGS, ["apple", "gear", "unknown"], strict=True):
                wait_for(thing, 0, 10)
                expect(label).to_contain_text(text)
            expect(page.locator("#events li").first).to_contain_text("unknown")
            name.fill("bottle")
            page.get_by_label("Teach unknown 1 as bottle").click()
            expect(label).to_contain_text("bottle")
        expect(page.locator("#camera")).to_have_text("No connection")
        with serving(*arguments) as client:
            page.goto(client.address)
            for place, thing in enumerate(THINGS):
                expect(page.get_by_label("Class name").nth(place)).to_have_value(thing)
                expect(label).to_contain_text(thing)


def test_signing_in_and_every_other_control(own_model, belt):
    markup = "<img src=x onerror=boom()>"
    with browser_page() as page, serving(own_model, belt, "--token=open-sesame") as client:
        client.headers["Authorization"] = "Bearer open-sesame"
        notice = page.locator("#notice")
        page.goto(client.address)
        page.get_by_label("This device asks for its token").fill("a-wrong-one")
        page.keyboard.press("Enter")
        expect(notice).to_have_text("That is not the token.")
        page.goto(client.address + "#token=open-sesame")
        expect(page.locator("#camera")).to_have_text("Live")
        assert "token" not in page.url

        page.get_by_label("Name to teach").fill(markup)
        files = [
            {"name": f"{n}.png", "mimeType": "image/png", "buffer": png(swatch("yellow", n))}
            for n in range(3)
        ]
        page.locator("#files").set_input_files(files)
        expect(notice).to_have_text(f"Learnt 3 pictures of {markup}.")
        dropped = page.evaluate_handle(
            "bytes => { const all = new DataTransfer(); "
            "all.items.add(new File([new Uint8Array(bytes)], 'a.png')); return all }",
            list(png(swatch("red", 70))),
        )
        page.get_by_label("Delete red").dispatch_event("drop", {"dataTransfer": dropped})
        expect(notice).to_contain_text("Learnt 1 picture of red.")
        page.get_by_label("Remove example 1 of green").press("Enter")
        expect(notice).to_have_text("Removed the example.")
        page.get_by_label("Class name").first.fill("navy")
        page.keyboard.press("Enter")
        expect(notice).to_have_text("blue is now navy.")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_label("Delete navy").click()
        expect(page.get_by_label("Class name")).to_have_count(3)
        counts = {name: len(entry["examples"]) for name, entry in classes_of(client).items()}
        assert counts == {"green": 4, "red": 6, markup: 3}
        assert page.locator("img[src=x]").count() == 0

        page.get_by_label("Threshold").press("Home")
        expect(notice).to_have_text("Aiming to keep 50%.")
        page.get_by_text("Region:").click()
        x, y, width, height = page.locator("#picture").bounding_box().values()
        page.mouse.move(x + width / 4, y + height / 4)
        page.mouse.down()
        page.mouse.move(x + width / 2, y + 2 * height)
        page.mouse.up()
        expect(page.locator("#region-text")).to_have_text(re.compile(r"\d"))
        assert client.get("/api/status").json()["roi"] == pytest.approx([40, 30, 40, 90], abs=1)

        page.get_by_role("button", name="Tune the encoder").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#job")).to_contain_text("Cancelled.")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
