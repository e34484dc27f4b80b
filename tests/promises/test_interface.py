"""All that was once offered is still offered. `interface.txt` may gain lines, and never lose one.

`PYTHONPATH=tests python tests/promises/test_interface.py` prints the lines that it lacks.
"""

import dataclasses
import inspect
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin
from unittest.mock import MagicMock

import pytest
from pydantic import TypeAdapter
from typer.main import get_command

from fewsight import export, runtime, toolkit
from fewsight.cli import app
from fewsight.runtime.outputs import modbus, plc_registers
from fewsight.runtime.station import site_keys
from support.clips import save_clip, table
from support.serving import serving

PROMISED = set(Path(__file__).with_name("interface.txt").read_text().splitlines())


def choices(parameter):
    annotation = parameter.type_descriptor.annotation
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def command_lines(command, path):
    yield path
    positional = [p for p in command.params if p.param_type_name == "argument"]
    for parameter in command.params:
        is_positional = parameter in positional
        names = [f"#{positional.index(parameter)}"] if is_positional else parameter.opts
        for name in names + parameter.secondary_opts:
            yield f"{path} {name}" + " required" * parameter.required
            yield from (f"{path} {name} {c}" for c in choices(parameter))
    for name, member in getattr(command, "commands", {}).items():
        yield from command_lines(member, f"{path} {name}")


def parameter_lines(function, path):
    for place, (name, given) in enumerate(inspect.signature(function).parameters.items()):
        position = "" if given.kind == given.KEYWORD_ONLY else f" #{place}"
        yield f"{path}({name}){position}" + " required" * (given.default is given.empty)


def python_lines(package):
    for name in package.__all__:
        thing, path = getattr(package, name), f"{package.__name__}.{name}"
        yield path
        if inspect.isfunction(thing) or name.endswith("Options"):
            yield from parameter_lines(thing, path)
        elif dataclasses.is_dataclass(thing):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(thing))
        for member in (m for m in vars(thing) if not m.startswith("_") and "Options" not in name):
            yield f"{path}.{member}"
            if inspect.isroutine(getattr(thing, member)):
                yield from parameter_lines(getattr(thing, member), f"{path}.{member}")


def route_lines(scratch):
    """Ask a running `serve`, so that a route counts only if it is wired in."""
    shutil.copytree(Path(__file__).with_name("format-2") / "adapted", scratch / "model")
    save_clip(scratch / "clip.mp4", [table()] * 3)
    (site := scratch / "site.toml").write_text("model = 'model'\ncameras.NAME.source = 'clip.mp4'")
    options = [f"--site={site}", f"--journal={scratch / 'journal'}", "--precision=fp32"]
    with serving(*options, "--engine=cpu") as client:
        described = client.get("/openapi.json").json()
        # These are left out of the description. No route takes TRACE, so one that exists gives 405.
        for path in ["/", "/api/login", *(f"/cameras/NAME{p}" for p in described["paths"])]:
            if client.request("TRACE", re.sub(r"{\w+}", "0", path)).status_code == 405:
                yield f"path {path}"
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {p['name']}" for p in route.get("parameters", ()))
    for name, schema in described["components"]["schemas"].items():
        if "ValidationError" not in name:
            # A class that is both sent and received is described as X-Input and X-Output.
            body = name.split("_")[1] if name.startswith("Body_") else name.partition("-")[0]
            yield from (f"body {body}.{field}" for field in schema["properties"])


def key_lines(schema, tables, path):
    """Walk the JSON schema of a key of the site file."""
    if "$ref" in schema:
        schema = tables[schema["$ref"].rpartition("/")[2]]
    yield from (f"site {path} {choice}" for choice in schema.get("enum", ()))
    for alternative in schema.get("anyOf", ()):
        yield from key_lines(alternative, tables, path)
    if isinstance(named := schema.get("additionalProperties"), dict):
        yield from key_lines(named, tables, f"{path}.NAME")
    for name, inner in schema.get("properties", {}).items():
        key = f"{path}.{name}".lstrip(".")
        yield f"site {key}" + " required" * (name in schema.get("required", ()))
        yield from key_lines(inner, tables, key)


def site_lines():
    schema = site_keys._SiteTable.model_json_schema()
    return key_lines(schema, schema["$defs"], "")


def modbus_lines():
    yield f"modbus addresses of a camera {modbus.BLOCK}"
    idle = plc_registers.CameraRegisters(MagicMock()).read()
    yield f"modbus no class {idle[plc_registers.Register.CLASS_ID]}"
    yield from (f"modbus register {r.value} {r.name.lower()}" for r in plc_registers.Register)
    yield from (f"modbus status {s.value} {s.name.lower()}" for s in plc_registers.Status)
    yield from (f"modbus direction {n} {way}" for way, n in plc_registers._DIRECTIONS.items())


def list_interface():
    lines = {*command_lines(get_command(app), "fewsight"), *site_lines(), *modbus_lines()}
    for package in (runtime, export, toolkit):
        lines.update(python_lines(package))
    with TemporaryDirectory() as scratch:
        return lines | set(route_lines(Path(scratch)))


@pytest.fixture(scope="module")
def offered():
    return list_interface()


def test_nothing_is_taken_away(offered):
    assert PROMISED - offered - {f"{line} required" for line in offered} == set()


def test_pydantic_can_write_a_result_as_a_users_own_route_would():
    written = TypeAdapter(runtime.Result).dump_python(runtime.Result(status="unknown"), mode="json")

    assert written["status"] == "unknown"


def test_what_is_new_is_written_down(offered):
    assert offered - PROMISED == set()


if __name__ == "__main__":
    print(*sorted(list_interface() - PROMISED), sep="\n")
