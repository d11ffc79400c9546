"""Failures that the user can fix. Each message names the cause and the fix."""


class TmanomError(Exception):
    """Base of the errors that are shown without a traceback."""


class InputError(TmanomError):
    """A file, a server's reply or stored state cannot be used (exit status 1)."""


class UsageError(TmanomError):
    """An option has a value that makes no sense (exit status 2)."""


class ArrayError(InputError, ValueError):
    """An estimator cannot use the data. scikit-learn's tools expect a ValueError."""


class ParameterError(UsageError, ValueError):
    """Likewise, for an estimator's parameter."""


class NotFittedError(UsageError, ValueError, AttributeError):
    """An estimator was used before its `fit`."""


class TooLittleHistoryError(InputError):
    """More traffic would make a fit possible."""
