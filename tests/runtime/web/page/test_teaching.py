import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from fewsight.runtime.web import model_editor
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.storage import StoredModel
from support.browser import audit, button, drag, files_of, go, press, type_fields
from support.clips import table
from support.drawing import swatch
from support.needs import module
from support.serving import adapt_and_linger, classes_of, picture_at, png, serving_by_hand, teach

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=boom()>"


def start_recording(page):
    # The first frame gives the canvas its shape, which moves the button on a phone.
    expect(page.locator("#teach-picture canvas")).not_to_have_attribute("width", "640")
    page.locator("#hold").hover()
    with page.expect_response("**/api/takes?"):
        page.mouse.down()
    page.wait_for_timeout(400)  # A shorter press would record until the next.


def test_a_first_visit_leads_from_a_name_to_recognition(page, transformer, tmp_path):
    step, tray = page.locator("#teach-steps .current h2"), page.locator("#tray li")
    with serving_by_hand(tmp_path / "shop", encoder=transformer) as client:
        client.show(table())
        page.goto(client.address)
        expect(step).to_have_text("Name the thing")
        page.get_by_label("Name the thing").fill("tomato")
        expect(step).to_have_text("Show it from several sides")
        expect(page.locator("#hold")).to_be_in_viewport(ratio=1)
        expect(page.locator("#teach-picture")).to_be_in_viewport(ratio=1)

        start_recording(page)
        client.show(*(swatch("red", seed) for seed in range(3)), swatch("blue", 0))
        expect(tray).to_have_count(4)  # while the button is still held
        page.mouse.up()
        expect(step).to_have_text("Let it learn")
        press(page, "Enlarge picture 4")
        expect(page.get_by_role("dialog").get_by_role("img")).to_be_visible()
        page.keyboard.press("Escape")
        press(page, "Leave out picture 4")
        audit(page)
        press(page, "Learn 3 pictures")
        expect(page.locator("#learnt")).to_have_text("Learnt 3 pictures of tomato.")
        expect(step).to_have_text("See it recognised")

        client.show(swatch("red", 0))
        expect(page.locator("#try")).to_have_text("It recognises tomato.")
        audit(page)
        for key in classes_of(client)["tomato"]["examples"]:
            assert picture_at(client, f"/api/classes/0/examples/{key}")[..., 0].mean() > 150


def test_recording_by_keyboard_cancelling_and_choosing_the_other_thing(laptop, own_model):
    page, tray = laptop, laptop.locator("#tray li")
    with serving_by_hand(own_model, objects=True) as client:
        client.show(*[table()] * 12)
        page.goto(f"{client.address}#/teach")
        page.get_by_label("Name the thing").fill("plum")
        page.keyboard.press("Enter")
        expect(page.locator("#hold")).to_be_focused()
        with page.expect_response("**/api/takes?"):
            page.keyboard.down("Space")
        client.show(*(table(("yellow", x, 70)) for x in range(10, 60, 10)))
        expect(page.locator("#teach-picture .label")).to_have_text("Recording this")
        with page.expect_response(lambda response: response.request.method == "DELETE"):
            page.keyboard.press("Escape")
        page.keyboard.up("Space")
        expect(tray).to_have_count(0)
        assert client.get("/api/view").json()["recordings"] == []

        with page.expect_response("**/api/takes?"):
            page.locator("#hold").dispatch_event("click")  # as a screen reader does
        client.show(table(("yellow", 60, 70)), table(("yellow", 65, 70)))
        client.show(*(table(("yellow", x + 60, 70), ("violet", x, 10)) for x in range(10, 60, 10)))
        press(page, "Stop recording")
        press(page, "Use this thing instead")
        page.keyboard.press("Enter")
        expect(page.locator("#learnt")).to_contain_text("of plum.")
        plum = classes_of(client)["plum"]
        for key in plum["examples"]:
            red, green, _ = picture_at(client, f"/api/classes/3/examples/{key}").mean(axis=(0, 1))
            assert red > green + 50


def test_a_label_is_whole_on_a_narrow_picture(phone, own_model):
    upright = swatch("red", 0, (160, 90))
    label = phone.locator("#teach-picture .label")
    with serving_by_hand(own_model) as client:
        client.show(upright)
        phone.goto(f"{client.address}#/teach")
        start_recording(phone)
        client.show(upright)
        expect(label).to_have_text("Recording this")

        assert label.evaluate("(label) => label.scrollWidth <= label.clientWidth")


def test_a_history_that_cannot_be_read_is_not_called_empty_and_recovers(laptop, own_model):
    page, fault = laptop, laptop.locator("#view-fault")
    with serving_by_hand(own_model) as client:
        page.route("**/api/history", lambda route: route.abort())
        page.goto(f"{client.address}#/history")
        expect(fault).to_have_text("The device does not answer.")
        assert page.get_by_text("No changes yet").is_hidden()

        page.unroute("**/api/history")
        client.patch("/api/classes/2", json={"name": "rose"}).raise_for_status()
        expect(page.locator("#versions")).to_contain_text("rose")
        assert fault.is_hidden()


def test_photos_that_mostly_work_are_a_success_and_a_refusal_loses_none(phone, own_model):
    page = phone
    with serving_by_hand(own_model) as client:
        page.goto(f"{client.address}#/teach")
        files = {f"{n}.png": png(swatch("yellow", n)) for n in range(3)}
        files |= {"notes.png": b"text", "old.png": png(swatch("red", 0))}
        page.locator("#files").set_input_files(files_of(files))
        press(page, "Learn 5 pictures")
        expect(page.locator("#learn-fault")).to_have_text("Give the thing a name first.")
        page.get_by_label("Name the thing").fill("R ed")
        press(page, "Learn 5 pictures")
        expect(page.get_by_role("dialog")).to_contain_text("the class “red” only by case")
        audit(page)
        press(page, "Cancel")
        page.get_by_label("Name the thing").fill(MARKUP)
        press(page, "Learn 5 pictures")

        expect(page.locator("#learnt.good")).to_have_text(f"Learnt 3 pictures of {MARKUP}.")
        expect(page.locator("#left-out.warn")).to_contain_text("old.png is already an example")
        expect(page.locator(".bad:visible")).to_have_count(0)
        go(page, "Classes")
        expect(page.locator("#classes b")).to_have_text([MARKUP, "blue", "green", "red"])


def test_finding_renaming_and_mending_a_class(page, own_model):
    notice, dialog = page.locator("#notice"), page.get_by_role("dialog")
    with serving_by_hand(own_model) as client:
        client.patch("/api/classes/1", json={"data": {"plu": "4017"}})
        page.goto(f"{client.address}#/classes")
        page.get_by_label("Search the classes").fill("4017")
        expect(page.locator("#classes b")).to_have_text(["green"])
        audit(page)
        page.reload()
        page.locator("#classes a").click()

        page.get_by_label("Class name").fill("a slip")
        page.keyboard.press("Escape")
        expect(page.get_by_label("Class name")).to_have_value("green")
        page.get_by_label("Class name").fill("lime")
        page.keyboard.press("Enter")
        expect(notice).to_have_text("green is now lime.")
        press(page, "Remove example 2")
        expect(page.locator("#example-count")).to_have_text("4 pictures")

        press(page, "Add a field")
        type_fields(page, "a=b", "cheap")
        press(page, "Save fields")
        expect(page.locator("#fields-fault")).to_contain_text("no =")
        expect(page.get_by_label("Value", exact=True).last).to_have_value("cheap")
        audit(page)
        page.get_by_label("Field", exact=True).last.fill("price")
        press(page, "Save fields")
        expect(notice).to_have_text("Saved the fields of lime.")

        press(page, "Merge into…")
        page.keyboard.type("red\n")
        expect(dialog).to_contain_text("will be dropped: plu: 4017 · price: cheap.")
        press(dialog, "Merge")
        expect(page.locator("#example-count")).to_have_text("9 pictures")
        button(page, "Undo: Merged lime into red.").dblclick()
        expect(notice).to_have_text("Undone: Merged lime into red.")
        expect(page.locator("#example-count")).to_have_text("5 pictures")
        assert [version["action"] for version in client.get("/api/history").json()[:2]] == [
            "undo",
            "edit",
        ]

        press(page, "Erase for good…")
        press(dialog, "Erase")
        expect(notice).to_have_text("Erased red.")
        expect(page.locator("#undo")).to_be_hidden()
        assert {n: c["data"] for n, c in classes_of(client).items()} == {
            "blue": {},
            "lime": {"plu": "4017", "price": "cheap"},
        }


def test_classes_are_paged_and_take_dropped_files(laptop, own_model):
    page = laptop
    with serving_by_hand(own_model) as client:
        catalogue = client.get("/api/classes").json()
        red = catalogue["classes"][2]
        catalogue["classes"] += [red | {"name": f"Crème {n}"} for n in range(1, 21)]
        page.route("**/api/classes", lambda route: route.fulfill(json=catalogue), times=1)
        page.goto(f"{client.address}#/classes")
        go(page, "Next")
        names = ["Crème 18", "Crème 19", "Crème 20", "green", "red"]
        expect(page.locator("#classes b")).to_have_text(names)
        page.get_by_label("Search the classes").fill("creme 2")
        expect(page.locator("#classes b")).to_have_text(["Crème 2", "Crème 12", "Crème 20"])

        dropped = page.evaluate_handle(
            "bytes => { const all = new DataTransfer(); "
            "all.items.add(new File([new Uint8Array(bytes)], 'a.png')); return all }",
            list(png(swatch("yellow", 0))),
        )
        page.locator("#classes b").first.dispatch_event("drop", {"dataTransfer": dropped})
        press(page, "Learn 1 picture")
        expect(page.locator("#learnt")).to_have_text("Learnt 1 picture of Crème 2.")


def test_boxes_on_a_heic_photo_outlast_escape_and_another_photo(phone, own_model):
    page, still = phone, phone.locator("#still")
    module("pillow_heif").register_heif_opener()
    Image.fromarray(table(("yellow", 20, 30))).save(heic := io.BytesIO(), "HEIF", quality=95)
    with serving_by_hand(own_model) as client:
        page.goto(f"{client.address}#/boxes")
        page.locator("#still-file").set_input_files(files_of({"a.heic": heic.getvalue()}))
        drag(page, still, (20 / 160, 30 / 120), (44 / 160, 54 / 120))
        page.keyboard.type("lemon\n")
        drag(page, still, (0.6, 0.6), (0.9, 0.9))
        page.keyboard.press("Escape")
        page.locator("#still-file").set_input_files(files_of({"b.png": png(table())}))
        expect(page.get_by_role("dialog")).to_contain_text("The 2 boxes on this picture will be")
        page.keyboard.press("Escape")
        go(page, "Watch", "Teach", "Several in a picture")
        expect(page.locator("#drawn-boxes .label")).to_have_text(["1 lemon", "2 lemon"])
        audit(page)
        button(page, "Remove this box").last.click()
        press(page, "Learn 1 thing")

        expect(page.locator("#box-steps .current h2")).to_have_text("Train it to find them")
    corners = Examples.read(StoredModel.open(own_model)).frames[-1].corners
    assert corners[0] == pytest.approx((20 / 160, 30 / 120, 44 / 160, 54 / 120), abs=0.01)


def test_finding_is_switched_on_and_going_back_asks_before_it_stops(laptop, finder, tmp_path):
    page, labels = laptop, laptop.locator("#monitors .label")
    with serving_by_hand(shutil.copytree(finder, tmp_path / "model")) as client:
        client.show(table())
        for entry in classes_of(client).values():
            client.delete(f"/api/classes/{entry['id']}")
        client.post("/api/rollback", json={"to": 2})
        page.goto(f"{client.address}#/boxes")
        page.get_by_role("switch").click()
        expect(page.get_by_role("switch")).to_be_checked()
        go(page, "Watch")
        client.show(table(("red", 30, 30), ("blue", 100, 60)))
        expect(labels).to_have_count(2)

        go(page, "Setup", "History")
        press(page, "Restore version 5")
        expect(page.get_by_role("dialog")).to_contain_text("The camera would stop: it finds things")
        press(page, "Cancel")
        audit(page)
        assert client.get("/api/health").status_code == 200


def test_the_threshold_and_a_training_during_which_teaching_waits(laptop, own_model, monkeypatch):
    page, notice, held = laptop, laptop.locator("#notice"), []
    slider = page.get_by_label("How readily it names a thing")
    monkeypatch.setattr(model_editor, "adapt_as", adapt_and_linger)
    with serving_by_hand(own_model) as client:
        client.show(table())
        teach(client, "red", [swatch("red", 9)])
        page.goto(f"{client.address}#/accuracy")
        page.route("**/api/threshold", lambda route: held.append(route), times=1)
        with page.expect_request("**/api/threshold"):
            slider.fill("60")
        slider.fill("80")
        page.evaluate("new Promise(done => setTimeout(done, 600))")  # after the slider's own timer
        held[0].continue_()
        expect(notice).to_have_text("It now aims to name 80% of taught things.")
        expect(slider).to_have_value("80")
        audit(page)

        page.get_by_role("button", name="Train quickly").click()
        expect(button(page, "Cancel")).to_be_visible()
        go(page, "Teach")
        expect(page.locator("#how")).to_contain_text("Training is running.")
        expect(page.locator("#hold")).to_be_disabled()
        assert client.post("/api/takes").status_code == 409
        page.go_back()
        press(page, "Cancel")
        expect(page.locator("#training-progress")).to_contain_text(
            {"done": "has finished", "cancelled": "was cancelled"}[client.editor._job.wait().state]
        )
