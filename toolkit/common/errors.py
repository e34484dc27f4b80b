"""Faults that the user can mend, kept apart from bugs."""

import os

NEEDED_TO_TRAIN = ("torch", "torchvision", "timm", "onnxscript")
_FOR_SERVING = ("fastapi", "prometheus_client", "python_multipart", "starlette", "uvicorn")


class FewsightError(Exception):
    """Something is wrong with the input or the machine; the message names cause and remedy."""


class UnreadableError(FewsightError):
    """One picture or clip cannot be read; work on the others can go on."""


class UsageError(FewsightError, ValueError):
    """An option's value, or a combination of options, makes no sense."""


class UnavailableError(FewsightError):
    """This device lacks an engine or an optional part; where there is a choice, it is no fault."""


def user_message(error: Exception) -> str | None:
    """The message for a fault that the user can mend; None for a bug."""
    if isinstance(error, FewsightError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in NEEDED_TO_TRAIN:
        return f"This needs {error.name}, which a slim install lacks. Do it in a full one."
    if isinstance(error, ModuleNotFoundError) and error.name in _FOR_SERVING:
        return "serve needs the web extra: pip install -r requirements/web.txt, or '.[web]'."
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError):
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return f"{place}{error.strerror or error}"
    return None
