"""What an operator lays over a model: words to allow, words to block, and whether quotations count."""

import os
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Rules:
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    ignore_quotes: bool = False

    def extended(self, *, allow: Iterable[str], block: Iterable[str], ignore_quotes: bool | None) -> "Rules":
        return Rules(
            allow=_joined(self.allow, allow),
            block=_joined(self.block, block),
            ignore_quotes=self.ignore_quotes if ignore_quotes is None else bool(ignore_quotes),
        )


def _joined(entries: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    if isinstance(more, str | os.PathLike):
        raise TypeError("Expected a list of words or phrases, not one string.")
    return tuple(dict.fromkeys([*entries, *more]))
