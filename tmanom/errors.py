"""Failures that the user can fix. Each message names the cause and the fix."""


class TmanomError(Exception):
    """Base of the errors that are shown without a traceback."""


class InputError(TmanomError):
    """A file, a server's reply or stored state cannot be used (exit status 1)."""


class UsageError(TmanomError):
    """An option has a value that makes no sense (exit status 2)."""


class TooLittleHistoryError(InputError):
    """More traffic would make a fit possible."""
