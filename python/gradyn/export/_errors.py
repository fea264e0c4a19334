"""The exporters' exception."""

from .._errors import Error


class ExportError(Error):
    """The model cannot be written as a graph that gives the model's own results."""


def root_cause(error: BaseException) -> str:
    """Return the opening of the innermost error. Tracers bury theirs under pages of advice."""
    while error.__cause__:
        error = error.__cause__
    opening = str(error).strip().split("\n\n")[0]
    return f"{type(error).__name__}: {opening[:600]}"
