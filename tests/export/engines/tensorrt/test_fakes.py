"""Every call that the fakes accept, the real bindings accept too."""

import enum
import inspect
import re

import pytest

from support import fake_gpu
from support.needs import module

RUN_TIME = {"Runtime", "ICudaEngine", "IExecutionContext", "Refitter", "ILogger", "DataType"}


def overloads(function):
    """The parameters of each signature in a pybind11 docstring: all, and those without default."""
    for text in re.findall(rf"{function.__name__}\((self: .*)\) -> ", function.__doc__):
        names = re.findall(r"(?:^|, )(\w+): ", text)
        yield names, names[: len(names) - text.count(" = ")]


@pytest.mark.parametrize("bindings", ["tensorrt_rtx", "tensorrt_lean"])
def test_tensorrt(bindings):
    real, checked = module(bindings), 0
    classes = {n: c for n, c in vars(fake_gpu.tensorrt(None)).items() if isinstance(c, type)}
    for name, fake in classes.items():
        if bindings == "tensorrt_lean" and name not in RUN_TIME:
            continue
        is_enum = issubclass(fake, enum.Enum)
        for member, value in (fake.__members__ if is_enum else vars(fake)).items():
            if member.startswith("_") and member != "__init__":
                continue
            if member == "__init__" and name.startswith("I"):
                continue  # Only TensorRT makes these.
            found, checked = getattr(getattr(real, name), member), checked + 1
            if inspect.isfunction(value):
                ours = list(inspect.signature(value).parameters)
                fits = [n[: len(ours)] == ours and len(ours) >= len(r) for n, r in overloads(found)]
                assert any(fits), (name, member, found.__doc__)
    assert checked >= 15


def test_cuda():
    real = module("cuda.bindings.runtime")
    members = {name: value for name, value in vars(fake_gpu.Cuda).items() if name[:4] == "cuda"}

    for name, fake in members.items():
        if inspect.isfunction(fake):
            expected = list(inspect.signature(getattr(real, name)).parameters)
            assert list(inspect.signature(fake).parameters)[1:] == expected
        elif isinstance(fake, int):
            assert getattr(real, name) == fake
        else:
            assert all(hasattr(getattr(real, name), member) for member in fake.__members__)
    assert len(members) >= 15
