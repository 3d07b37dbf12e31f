"""How long work tells its caller where it stands. Only the command line draws anything."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Called with the name of a step, the amount done, and the total if it is known."""


def silent(step: str, done: float, total: float | None) -> None:
    """The default: report to nobody."""
