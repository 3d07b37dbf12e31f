"""The errors that comity raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class ComityError(Exception):
    """Base class: the command line prints these without a traceback."""


class DataError(ComityError, ValueError):
    """Texts, labels or a data file cannot be used as they are."""


class SettingsError(ComityError, ValueError):
    """An option has a value that cannot work."""


class ModelFileError(ComityError, ValueError):
    """A model file is missing, damaged, or from a newer release."""


class WorseModelError(ComityError):
    """An adapted model was not saved, because it is worse than the one that it would replace."""

    def __init__(self, message: str, training: Any = None) -> None:
        """`training` is what `train` would have returned."""
        super().__init__(message)
        self.training = training


class MissingExtraError(ComityError, ImportError):
    """A feature needs an optional dependency."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}. Install it from comity's folder with: pip install '.[{extra}]'"
        ) from error
