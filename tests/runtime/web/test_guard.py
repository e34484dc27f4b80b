import re
import shutil

import pytest

from fewsight.runtime.web.options import ServeOptions
from fewsight.runtime.web.serving import _access
from support.command import fewsight
from support.drawing import swatch
from support.serving import png, serving

TOKEN = "a-token-for-tests"
OWNER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def client(model, belt, tmp_path_factory):
    copy = shutil.copytree(model, tmp_path_factory.mktemp("guarded") / "model")
    options = ["--token", TOKEN, "--upload-limit=0.1", "--allow-host=scale.example"]
    with serving(copy, belt, *options) as client:
        yield client


@pytest.fixture(scope="module")
def routes(client):
    paths = client.get("/openapi.json", headers=OWNER).json()["paths"]
    found = [(method, re.sub(r"{\w+}", "0", path)) for path in paths for method in paths[path]]
    assert {("get", "/api/frame"), ("get", "/metrics"), ("delete", "/api/classes/0")} < {*found}
    return [*found, ("get", "/openapi.json"), ("post", "/api/login")]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer another-token"}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        (OWNER | {"Origin": "http://other.example"}, 403),
        (OWNER | {"Origin": "http://127.0.0.1:1"}, 403),
        (OWNER | {"Origin": "null"}, 403),
        (OWNER | {"Sec-Fetch-Site": "cross-site"}, 403),
        (OWNER | {"Host": "other.example", "Origin": "http://other.example"}, 403),
        (OWNER | {"Host": "192.0.2.7"}, 403),
        (OWNER | {"Host": "[broken"}, 403),
    ],
)
def test_every_route_refuses_a_stranger(client, routes, headers, status):
    answers = {route: client.request(*route, headers=headers).status_code for route in routes}

    assert answers == dict.fromkeys(routes, status)


@pytest.mark.parametrize("host", ["localhost:1", "[::1]:8000", "Scale.example"])
def test_its_own_names_are_admitted(client, host):
    headers = OWNER | {"Host": host, "Origin": f"http://{host}"}

    assert client.get("/api/classes", headers=headers).status_code == 200


def test_the_page_needs_no_token_and_leads_nowhere_else(client):
    page = client.get("/")

    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert client.get("/static/main.js").status_code == 200
    assert client.get("/static/%2e%2e/guard.py").status_code == 404


def test_a_browser_trades_the_token_for_a_cookie(client):
    cookie = client.post("/api/login", headers=OWNER).headers["set-cookie"]
    admitted = client.get("/api/classes").status_code
    client.cookies.clear()

    assert admitted == 200
    assert TOKEN not in cookie
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_oversized_upload_is_refused(client, is_chunked):
    files = {"picture": ("large.png", png(swatch("red", 0, (400, 400))))}
    request = client.build_request("POST", "/api/recognize", files=files)
    headers = OWNER | {"Content-Type": request.headers["content-type"]}
    body = iter([request.read()]) if is_chunked else request.read()

    answer = client.post("/api/recognize", content=body, headers=headers)

    assert answer.status_code == 413
    assert "0.1 MB" in answer.json()["detail"]


@pytest.mark.parametrize(
    ("bound", "allowed", "has_token"),
    [
        ("127.0.0.1", (), False),
        ("::1", (), False),
        ("0.0.0.0", (), True),
        ("192.0.2.7", (), True),
        ("127.0.0.1", ("proxy.example",), True),
    ],
)
def test_anything_but_loopback_gets_a_token(bound, allowed, has_token):
    access, address = _access(ServeOptions(host=bound, allow_host=allowed), bound, 8000)

    assert (access.token is not None) == has_token
    assert address.endswith(f":8000/#token={access.token}" if has_token else ":8000/")


def test_a_chosen_token_is_never_printed(client):
    assert TOKEN not in client.address


def test_mistakes_at_the_start_are_named(client, model, belt, examples):
    def refusal(*arguments, port=0, status=1):
        return fewsight("serve", *arguments, f"--port={port}", status=status).stderr

    assert "8 or more" in refusal(model, belt, "--token=", status=2)
    assert "already in use" in refusal(model, belt, port=client.base_url.port)
    assert "one camera" in refusal(model, examples, status=2)
    assert "is not a fewsight model" in refusal(examples, belt)
