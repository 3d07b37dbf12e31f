"""What an operator lays over a model: words to allow, words to block, whether quotations count, and a hint."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

Hint = str | Iterable[str] | None
"""A language's code, or several."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    ignore_quotes: bool = False
    languages: tuple[str, ...] = ()
    """The likely ones, which take any text that could be in several."""

    def extended(
        self, *, allow: Iterable[str], block: Iterable[str], ignore_quotes: bool | None, language: Hint
    ) -> "Rules":
        return Rules(
            allow=_joined(self.allow, allow),
            block=_joined(self.block, block),
            ignore_quotes=self.ignore_quotes if ignore_quotes is None else bool(ignore_quotes),
            languages=self.languages if language is None else codes(language),
        )


def codes(hint: str | Iterable[str]) -> tuple[str, ...]:
    """Without script or region: "pt-BR" is "pt"."""
    tags = hint.split(",") if isinstance(hint, str) else hint
    return tuple(
        dict.fromkeys([tag.strip().lower().replace("_", "-").partition("-")[0] for tag in tags if tag.strip()])
    )


def settled(hint: Hint) -> tuple[str, ...] | None:
    return None if hint is None else codes(hint)


def _joined(entries: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    if isinstance(more, str | os.PathLike):
        raise TypeError("Expected a list of words or phrases, not one string.")
    return tuple(dict.fromkeys([*entries, *more]))
