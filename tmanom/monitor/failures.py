"""A part of a tick that fails becomes a message, so that the other parts still run."""

from tmanom.errors import TmanomError
from tmanom.monitor.state.store import STATE_ERRORS


def describe(error: Exception, work: str) -> str:
    """The message for `error`. One of the state itself is raised again: no part can go on."""
    if isinstance(error, STATE_ERRORS):
        raise error
    if isinstance(error, TmanomError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{work} ran out of memory. Give a shorter --history or a longer --step."
    if isinstance(error, OSError):
        return f"{work} failed: {error.strerror or error}."
    return f"{work} failed unexpectedly ({type(error).__name__}: {str(error)[:200]})."
