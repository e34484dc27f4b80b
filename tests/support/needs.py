"""What a test may lack on a developer's machine."""

import importlib
import os
from pathlib import Path

import pytest


def lacking(reason):
    """Skip, except where everything is meant to be installed."""
    if os.environ.get("FEWSIGHT_TEST_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def data_folder():
    folder = os.environ.get("FEWSIGHT_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("FEWSIGHT_TEST_DATA does not name the folder of real pictures and clips")
    return Path(folder).resolve()


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        lacking(f"{name} is not installed; it exists for x86-64 Linux")
