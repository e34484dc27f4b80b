import os
import subprocess
import sys
from pathlib import Path

import pytest
import uvicorn

import support
from support.command import fewsight
from support.needs import lacking
from support.servers import program
from support.serving import browser_page, serving

ADDRESS = "192.0.2.7"  # It exists only in the test's own network namespace.


@pytest.mark.parametrize("fault", [MemoryError, SystemExit])
def test_the_run_ends_when_the_server_thread_does(model, belt, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(uvicorn.Server, "run", fail)

    ended = fewsight("serve", model, belt, "--port=0", status=1)

    assert f"The web server failed: {fault.__name__}" in ended.stderr


@pytest.mark.slow
def test_on_another_address_than_loopback_the_printed_token_opens_the_page(own_model, belt):
    isolated, ip = [program("unshare"), "--map-root-user", "--net"], program("ip")
    program("chromium")
    if subprocess.run([*isolated, "true"]).returncode:
        lacking("this system allows no network namespace")
    wired = f'{ip} link set lo up && {ip} address add {ADDRESS}/32 dev lo && exec "$@"'
    environment = os.environ | {"PYTHONPATH": str(Path(support.__file__).parents[1])}

    command = [*isolated, "sh", "-c", wired, "-", sys.executable, __file__, own_model, belt]
    inside = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert inside.stdout.split() == ["401", "200", "403", "Live"], inside.stderr


def visit(model, clip):
    """Inside the namespace. A browser trusts a page on plain HTTP less there than on loopback."""
    with (
        serving(model, clip, f"--host={ADDRESS}", reached_at=ADDRESS) as client,
        browser_page(ADDRESS) as page,
    ):
        owner = {"Authorization": f"Bearer {client.address.partition('#token=')[2]}"}
        for headers in ({}, owner, owner | {"Host": "other.example"}):
            print(client.get("/api/classes", headers=headers).status_code)
        page.goto(client.address)
        page.locator(".mark span").wait_for()
        page.locator("#camera.good").wait_for()
        print(page.locator("#camera").text_content())


if __name__ == "__main__":
    visit(*sys.argv[1:])
