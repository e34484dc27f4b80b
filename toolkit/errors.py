"""Faults that the user can mend, kept apart from bugs."""


class FewsightError(Exception):
    """Something is wrong with the input or the machine; the message names cause and remedy."""


class UnreadableError(FewsightError):
    """One picture or clip cannot be read; work on the others can go on."""


class UsageError(FewsightError, ValueError):
    """An option's value, or a combination of options, makes no sense."""


class UnavailableError(FewsightError):
    """This device lacks an engine or an optional part; where there is a choice, it is no fault."""
