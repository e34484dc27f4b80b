"""Faults that the user can mend, kept apart from bugs."""

import os

NEEDED_TO_TRAIN = ("torch", "torchvision", "timm", "onnxscript")
_FOR_SERVING = ("fastapi", "prometheus_client", "python_multipart", "starlette", "uvicorn")


class FewsightError(Exception):
    """Something is wrong with the input or the machine. `str(error)` is the terminal's text.

    Attributes:
        cause: What is wrong, in words that are as true on a page as in a terminal.
        remedy: What to do about it in a terminal. It may name flags and commands.
        option: The field of an options class that is at fault. The terminal shows its flag before
            the cause, and a site file its key. A cause in lower case continues that name.
    """

    def __init__(self, cause: str, remedy: str = "", *, option: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.option = option

    def __str__(self) -> str:
        text = f"{self.cause} {self.remedy}" if self.remedy else str(self.cause)
        if self.option is None:
            return text
        flag = "--" + self.option.replace("_", "-")
        return f"{flag} {text}" if text[:1].islower() else f"{flag}: {text}"

    def __reduce__(self) -> tuple[object, ...]:
        # A subclass may take other arguments, so unpickling must not call its `__init__`.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class UnreadableError(FewsightError):
    """One picture or clip cannot be read; work on the others can go on."""


class UsageError(FewsightError, ValueError):
    """An option's value, or a combination of options, makes no sense."""


class UnavailableError(FewsightError):
    """This device lacks an engine or an optional part; where there is a choice, it is no fault."""


class SlimInstallError(FewsightError, ModuleNotFoundError):
    """A slim install lacks the module `name`, but `remedy` gives another way."""

    def __init__(self, work: str, name: str, remedy: str) -> None:
        super().__init__(f"{work} needs {name}, which a slim install lacks.", remedy)
        self.name = name


def cause_of(error: Exception) -> str:
    """Return what a page may show of any error: its cause, without flag or remedy."""
    return error.cause if isinstance(error, FewsightError) else user_message(error) or repr(error)


def user_message(error: Exception) -> str | None:
    """Return the message for a fault that the user can mend, or None for a bug."""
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
