"""`fewsight serve` on a free loopback port, and a browser for it."""

import io
import os
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from itertools import count

import httpx
from PIL import Image

from support.clips import RATE
from support.command import FEWSIGHT
from support.servers import program
from support.waiting import HANG_SECONDS, wait_until


@contextmanager
def serving(*arguments, env=None, port=0, reached_at="127.0.0.1"):
    """A client, with the `address` that was printed. The server must end cleanly when told to."""
    command = [FEWSIGHT, "serve", *map(str, arguments), f"--port={port}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **quiet) as process:
        notices = []
        reader = threading.Thread(target=lambda: [notices.append(n) for n in process.stderr])
        reader.start()
        try:
            wait_until(lambda: "Open" in "".join(notices) or process.poll() is not None)
            found = re.search(r"Open (http://.*:(\d+)/.*)", "".join(notices))
            assert found, notices
            base = f"http://{reached_at}:{found[2]}"
            with httpx.Client(base_url=base, timeout=HANG_SECONDS, trust_env=False) as client:
                client.address, client.process = found[1], process
                yield client
            process.terminate()
            assert process.wait(HANG_SECONDS) == 0, notices
        finally:
            process.kill()
            reader.join()
        assert "Traceback" not in "".join(notices), "".join(notices)


@contextmanager
def serving_by_hand(model, **options):
    """A real server in this process, whose camera is the test: `client.show(*pictures)`.

    `show` returns the messages that the outputs would get. With `site`, the model is None.
    """
    from fewsight.runtime.sources.frames import Frame
    from fewsight.runtime.web import serving as web

    options = web.ServeOptions(**options)
    site = web._with_live_sources(web.site_of(model, ["0"] if model else [], options))
    numbers, stop = count(), threading.Event()

    def send(step, place=0):
        monitor = served[place].monitor
        step = monitor.watched.noted(step)
        for output in (journal.output, monitor):
            output.send(step, True)

    def show(*pictures, place=0):
        messages, monitor = [], served[place].monitor
        for pixels, number in zip(pictures, numbers, strict=False):
            send(step := monitor.see(Frame("0", pixels, number, number / RATE)), place)
            monitor.shown = step  # These frames come faster than previews are due.
            messages += [message.to_dict() for message in step.messages]
        journal.output.flush()
        return messages

    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        access, address = web._access(options, *listener.getsockname())
        served = web._open_cameras(site, web._open_editors(site, stack), stop, stack)
        editor, journal, app = (
            served[0].editor,
            served[0].journal,
            web.make_app(served, access, stop),
        )
        with (
            web._serving(app, listener, stop),
            httpx.Client(base_url=address, timeout=HANG_SECONDS, trust_env=False) as client,
        ):
            client.address, client.show = address, show
            client.report, client.editor, client.journal = send, editor, journal
            try:
                yield client
            finally:
                stop.set()


def adapt_and_linger(*arguments):
    """A training whose last step, after the model is stored, never ends."""
    from fewsight.runtime import adapt

    adapt(*arguments)
    threading.Event().wait()


def metric(client, name):
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if s.name == name)


def status_of(client):
    return client.get("/api/status").json()


def png(pixels):
    Image.fromarray(pixels).save(packed := io.BytesIO(), "PNG")
    return packed.getvalue()


def upload(client, pixels):
    """The journalled result for a picture."""
    files = {"picture": ("photo.png", png(pixels))}
    return client.post("/api/recognize", data={"keep": "true"}, files=files).json()


def teach(client, name, pictures):
    files = [("pictures", (f"{number}.png", png(p))) for number, p in enumerate(pictures)]
    return client.post("/api/classes", data={"name": name}, files=files)


def classes_of(client):
    return {entry["name"]: entry for entry in client.get("/api/classes").json()["classes"]}


@contextmanager
def browser_page(device="127.0.0.1"):
    """A script error, or a request to anywhere but the device, fails the test."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * HANG_SECONDS)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"))
        page, errors, requests = browser.new_page(viewport={"width": 1280, "height": 900}), [], []
        page.set_default_timeout(1000 * HANG_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith(f"http://{device}:") for url in requests)
