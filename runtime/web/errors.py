"""The faults that have an HTTP status of their own."""

from ...toolkit.common.errors import FewsightError


class GoneError(FewsightError):
    """What a request names is not there; someone else may just have removed it."""


class NotNowError(FewsightError):
    """The request is sound, and may succeed later."""
