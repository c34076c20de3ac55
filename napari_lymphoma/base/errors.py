"""Errors whose text is written for the user."""

from pydantic import ValidationError


class LymphomaError(Exception):
    """A fault in the input or the surroundings, told in one sentence.

    Any other exception from this package is a bug.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> try:
    ...     nl.open_slide("missing.svs")
    ... except nl.LymphomaError as error:
    ...     print(error)
    Cannot open missing.svs: there is no such file.
    """


class ScaleUnknownError(LymphomaError):
    """The slide has no pixel size, so the user has to give one."""


class DeviceError(LymphomaError):
    """A GPU cannot do the work, so another device should be given it."""


class CancelledError(Exception):
    """Raised by a progress callback to stop the job that called it."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    return f"{place}: {problem['msg']}" if place else problem["msg"]


def describe(error: BaseException) -> str:
    """One line for a dock or a terminal."""
    if isinstance(error, LymphomaError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Unexpected {type(error).__name__}: {error}"
