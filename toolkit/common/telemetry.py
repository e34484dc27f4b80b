"""Switching off the usage statistics of the libraries that fewsight loads."""

import os
import sys


def disable_telemetry() -> None:
    """Set the libraries' own switches, for this process and for those that it starts.

    They read them when they are imported, so this runs when any part of fewsight is.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # OpenVINO has no such variable. Without this package it uses a stand-in that sends nothing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
