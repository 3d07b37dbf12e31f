"""What a model concludes about one text, about its passages, or about many texts."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.model.decision import NOT_JUDGED, Decision
from comity.model.explanation import Span


class _VerdictFields(NamedTuple):
    scores: dict[str, float]
    prediction: Any
    flagged: bool | None
    judged: bool


class Verdict(_VerdictFields):
    """`flagged` is None when the text was not `judged`, or when no class is known to be harmless.

    A text that is not judged has NaN for every score. `language` is an attribute, and no part of the tuple.
    """

    language: str | None = None

    @classmethod
    def of(cls, decision: Decision, scores: list[float], choice: int, language: str | None) -> Self:
        named = dict(zip(decision.labels, scores, strict=True))
        verdict = cls(named, decision.prediction(choice), decision.flag(choice), choice != NOT_JUDGED)
        verdict.language = language
        return verdict

    def to_json(self) -> dict[str, Any]:
        """The fields by name, with None for NaN, which JSON lacks."""
        scores = self.scores if self.judged else dict.fromkeys(self.scores)
        return self._asdict() | {"scores": scores, "language": self.language}

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, language={self.language!r})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{html.escape(label)}</th><td><meter value="{score}"></meter> {score:.3f}</td></tr>'
            for label, score in self.scores.items()
        )
        title = html.escape(str(self.prediction)) if self.judged else "not judged"
        return f"<table><caption><b>{title}</b></caption>{rows * self.judged}</table>"


class Passage(NamedTuple):
    """The verdict on `text[start:end]`."""

    start: int
    end: int
    scores: dict[str, float]
    prediction: Any
    flagged: bool | None
    judged: bool
    language: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdicts:
    """Verdicts by column. The last three are there if `check_many` was asked for them."""

    decision: Decision
    scores: NDArray
    choices: NDArray
    languages: NDArray
    """Of objects: a code, or None."""
    spans: list[list[Span]] | None = None
    flagged_shares: NDArray | None = None
    worst_passages: list[str | None] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.decision.labels

    @property
    def judged(self) -> NDArray:
        return self.choices != NOT_JUDGED

    @property
    def predictions(self) -> list[Any]:
        cases, codes = self.cases
        outcomes = [self.decision.prediction(choice) for choice in cases]
        return [outcomes[code] for code in codes.tolist()]

    @property
    def flagged(self) -> list[bool | None]:
        cases, codes = self.cases
        return np.array([self.decision.flag(choice) for choice in cases], object)[codes].tolist()

    @cached_property
    def cases(self) -> tuple[list[int], NDArray]:
        """The few distinct choices, and each row's position among them."""
        cases, codes = np.unique(self.choices, return_inverse=True)
        return cases.tolist(), codes

    def take(self, rows: NDArray) -> "Verdicts":
        """Some rows' verdicts, without spans and passages."""
        scores, choices, languages = self.scores[rows], self.choices[rows], self.languages[rows]
        return Verdicts(decision=self.decision, scores=scores, choices=choices, languages=languages)

    def __len__(self) -> int:
        return len(self.choices)

    def __iter__(self) -> Iterator[Verdict]:
        for scores, choice, language in zip(self.scores.tolist(), self.choices.tolist(), self.languages, strict=True):
            yield Verdict.of(self.decision, scores, choice, language)

    def __repr__(self) -> str:
        return f"<comity.Verdicts on {len(self):,} texts>"
