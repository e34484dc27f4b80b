"""`fewsight serve` on a free loopback port, and a browser for it."""

import io
import os
import re
import subprocess
import threading
from contextlib import contextmanager

import httpx
from PIL import Image

from support.command import FEWSIGHT
from support.servers import program
from support.waiting import HANG_SECONDS, wait_until


@contextmanager
def serving(*arguments, env=None):
    """A client, with the `address` that was printed. The server must end cleanly when told to."""
    command = [FEWSIGHT, "serve", *map(str, arguments), "--port=0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **quiet) as process:
        notices = []
        reader = threading.Thread(target=lambda: [notices.append(n) for n in process.stderr])
        reader.start()
        try:
            wait_until(lambda: "Open" in "".join(notices) or process.poll() is not None)
            found = re.search(r"Open (http://.*:(\d+)/.*)", "".join(notices))
            assert found, notices
            base = f"http://127.0.0.1:{found[2]}"
            with httpx.Client(base_url=base, timeout=HANG_SECONDS, trust_env=False) as client:
                client.address, client.process = found[1], process
                yield client
            process.terminate()
            assert process.wait(HANG_SECONDS) == 0, notices
        finally:
            process.kill()
            reader.join()
        assert "Traceback" not in "".join(notices), "".join(notices)


def png(pixels):
    Image.fromarray(pixels).save(packed := io.BytesIO(), "PNG")
    return packed.getvalue()


def teach(client, name, pictures):
    files = [("pictures", (f"{number}.png", png(p))) for number, p in enumerate(pictures)]
    return client.post("/api/classes", data={"name": name}, files=files)


def classes_of(client):
    return {entry["name"]: entry for entry in client.get("/api/classes").json()["classes"]}


@contextmanager
def browser_page():
    """A script error, or a request to anywhere but loopback, fails the test."""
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
    assert all(url.startswith("http://127.0.0.1:") for url in requests)
