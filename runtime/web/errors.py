"""The faults that the routes themselves find."""

from ...toolkit.common.errors import FewsightError


class RequestError(FewsightError):
    """Its message is written for the page, and is shown as it is."""


class GoneError(RequestError):
    """What a request names is not there; someone else may just have removed it."""


class NotNowError(RequestError):
    """The request is sound, and may succeed later."""
