"""What a model concludes about one text, about its passages, or about many texts."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.model.decision import NOT_JUDGED, ClassDecision, Decision, GradedDecision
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
        # This is a third of the time that `check` takes, so it spares itself `strict` and the class's own `__new__`.
        named = dict(zip(decision.labels, scores))  # noqa: B905
        verdict = tuple.__new__(cls, (named, decision.prediction(choice), decision.flag(choice), choice != NOT_JUDGED))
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
    language_codes: tuple[str | None, ...]
    """The model's languages, then None."""
    language_numbers: NDArray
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
    def languages(self) -> NDArray:
        """Of objects: a code, or None."""
        return np.array(self.language_codes, object)[self.language_numbers]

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
        scores, choices, numbers = self.scores[rows], self.choices[rows], self.language_numbers[rows]
        return Verdicts(
            decision=self.decision,
            scores=scores,
            choices=choices,
            language_codes=self.language_codes,
            language_numbers=numbers,
        )

    def columns(self) -> list[tuple[str, Any]]:
        """The results that `comity score` writes, as names and Arrow arrays."""
        import pyarrow as pa

        decision, (cases, codes), judged = self.decision, self.cases, self.judged
        missing = None if judged.all() else ~judged
        if isinstance(decision, ClassDecision):
            kind = pa.array(decision.values or decision.labels).type
        else:
            kind = pa.string() if isinstance(decision, GradedDecision) else pa.list_(pa.string())
        columns = [
            *zip(self.labels, (pa.array(scores, mask=missing) for scores in self.scores.T.copy()), strict=True),
            ("prediction", pa.array(map(decision.prediction, cases), kind).take(codes)),
            ("flagged", pa.array(map(decision.flag, cases), pa.bool_()).take(codes)),
            ("judged", pa.array(judged)),
            (
                "language",
                pa.array(self.language_codes, pa.string()).take(self.language_numbers % len(self.language_codes)),
            ),
        ]
        if self.spans is not None:
            span = pa.struct({"start": pa.int64(), "end": pa.int64(), "weight": pa.float32()})
            columns.append(("spans", pa.array(self.spans, pa.list_(span))))
        if self.flagged_shares is not None:
            columns.append(("flagged_share", pa.array(self.flagged_shares, mask=missing)))
            columns.append(("worst_passage", pa.array(self.worst_passages, pa.string())))
        return columns

    def to_arrow(self) -> Any:
        """A flat table with a row per text: the columns of `comity score`. Unjudged rows hold nulls."""
        import pyarrow as pa

        table = {}
        for name, values in self.columns():
            table[f"comity_{name}" if name in table else name] = values
        return pa.table(table)

    def to_pandas(self, index: Any = None) -> Any:
        """`to_arrow` as a data frame. Give the texts' `index` to join it to theirs."""
        import pandas as pd
        import pyarrow as pa

        # Nullable types, or one unjudged row would turn flags into objects and classes into floats.
        frame = self.to_arrow().to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}.get)
        return frame if index is None else frame.set_axis(index)

    def to_polars(self) -> Any:
        """`to_arrow` as a Polars data frame."""
        import polars as pl

        return pl.from_arrow(self.to_arrow())

    def __len__(self) -> int:
        return len(self.choices)

    def __iter__(self) -> Iterator[Verdict]:
        for scores, choice, language in zip(self.scores.tolist(), self.choices.tolist(), self.languages, strict=True):
            yield Verdict.of(self.decision, scores, choice, language)

    def __repr__(self) -> str:
        return f"<comity.Verdicts on {len(self):,} texts>"
