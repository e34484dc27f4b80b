"""All that was once offered is still offered. `interface.txt` may gain lines, and never lose one.

`python tests/promises/test_interface.py` prints the lines that it lacks.
"""

import dataclasses
import inspect
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, get_args, get_origin

from fastapi import FastAPI
from typer.main import get_command

from fewsight import export, runtime, toolkit
from fewsight.cli import app
from fewsight.runtime.web.journal_routes import journal_routes
from fewsight.runtime.web.model_routes import model_routes
from fewsight.runtime.web.stream_routes import stream_routes
from fewsight.runtime.web.version_routes import version_routes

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


def route_lines():
    web, nothing = FastAPI(), SimpleNamespace(history=None)
    web.include_router(model_routes(None, None, None))
    web.include_router(stream_routes(nothing, None, None, None, threading.Event()))
    web.include_router(version_routes(None))
    web.include_router(journal_routes(None, None))
    described = web.openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {p['name']}" for p in route.get("parameters", ()))
    for name, schema in described["components"]["schemas"].items():
        if "ValidationError" not in name:
            body = name.split("_")[1] if name.startswith("Body_") else name
            yield from (f"body {body}.{field}" for field in schema["properties"])


def offered():
    python = (line for package in (runtime, export, toolkit) for line in python_lines(package))
    return {*command_lines(get_command(app), "fewsight"), *python, *route_lines()}


def test_nothing_is_taken_away():
    now = offered()

    assert PROMISED - now - {f"{line} required" for line in now} == set()


def test_what_is_new_is_written_down():
    assert offered() - PROMISED == set()


if __name__ == "__main__":
    print(*sorted(offered() - PROMISED), sep="\n")
