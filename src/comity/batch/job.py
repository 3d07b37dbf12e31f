"""What a scoring job does to each table of input."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.files.columns import column, find_column, text_column, unused_name
from comity.files.formats import ReadOptions
from comity.files.rendering import as_decimals
from comity.model.decision import ClassDecision, GradedDecision
from comity.model.explanation import redacted
from comity.model.model import Model
from comity.model.verdict import Verdicts

KEPT = ("flagged", "clean", "unjudged")
_SPANS = pa.list_(pa.struct({"start": pa.int64(), "end": pa.int64(), "weight": pa.float32()}))


@dataclass(frozen=True, kw_only=True)
class Job:
    """`keep` is one of KEPT. `columns` are those of the input to carry over; by default all."""

    model: Model
    text: str | None = None
    reading: ReadOptions = ReadOptions()
    format: str | None = None
    keep: str | None = None
    columns: tuple[str, ...] = ()
    spans: bool = False
    redact: bool = False
    passages: bool = False
    raw: bool = False

    def __post_init__(self) -> None:
        if self.keep not in (None, *KEPT):
            raise SettingsError(f"keep must be flagged, clean or unjudged; got {self.keep!r}.")
        if (self.passages or self.keep in ("flagged", "clean")) and not self.model.decision.can_flag:
            raise SettingsError(
                "This model does not know which class is harmless, so it flags nothing. Train it with --harmless."
            )

    def output_names(self, table: pa.Table) -> list[str]:
        """Names of the added columns. One that the input has too gets a prefix."""
        added = [
            *self.model.labels,
            "prediction",
            "flagged",
            "judged",
            *["spans"] * self.spans,
            *["flagged_share", "worst_passage"] * self.passages,
            *["redacted"] * self.redact,
        ]
        taken = list(table.schema.names)
        for name in added:
            is_taken = name.casefold() in map(str.casefold, taken)
            taken.append(unused_name(f"comity_{name}", taken) if is_taken else name)
        return taken[table.num_columns :]

    def apply(self, table: pa.Table, text: str, source: str) -> tuple[pa.Table, Verdicts]:
        """The table with its results. For plain text, the texts alone."""
        texts = text_column(table, text, source)
        # Nothing is to blame in the rows that the other filters keep.
        blames = (self.spans or self.redact) and self.keep in (None, "flagged")
        verdicts = self.model.check_many(texts, threads=1, spans=blames, passages=self.passages)
        added = self._results(verdicts, texts)
        if self.format == "txt":
            table = pa.table({"text": added[-1] if self.redact else texts})
        else:
            if self.columns:
                table = pa.table(
                    {
                        find_column(table.schema.names, name) or name: _carried(table, name, source)
                        for name in self.columns
                    }
                )
            table = pa.table([*table.columns, *added], [*table.schema.names, *self.output_names(table)])
        return table.filter(self._is_kept(verdicts)) if self.keep else table, verdicts

    def _results(self, verdicts: Verdicts, texts: Any) -> list[Any]:
        decision, (cases, codes), judged = verdicts.decision, verdicts.cases, verdicts.judged

        def shares(values: NDArray) -> Any:
            array = pa.array(values, mask=None if judged.all() else ~judged)
            return as_decimals(array) if self.format in ("csv", "tsv") else array

        added = [
            *map(shares, verdicts.scores.T.copy()),
            pa.array(map(decision.prediction, cases), self._prediction_type()).take(codes),
            pa.array(map(decision.flag, cases), pa.bool_()).take(codes),
            pa.array(judged),
        ]
        spans = verdicts.spans or [[]] * len(verdicts)
        if self.spans:
            added.append(pa.array([list(map(tuple, own)) for own in spans], _SPANS))
        if verdicts.flagged_shares is not None:
            added += [shares(verdicts.flagged_shares), pa.array(verdicts.worst_passages, pa.string())]
        if self.redact:
            pairs = zip(texts.to_pylist(), spans, strict=True)
            added.append(pa.array([redacted(text, own) if own else text for text, own in pairs], pa.string()))
        return added

    def _is_kept(self, verdicts: Verdicts) -> NDArray:
        if self.keep == "unjudged":
            return ~verdicts.judged
        return verdicts.judged & (verdicts.decision.is_harmful(verdicts.choices) == (self.keep == "flagged"))

    def _prediction_type(self) -> pa.DataType:
        decision = self.model.decision
        if isinstance(decision, ClassDecision):
            return pa.array(decision.values or decision.labels).type
        return pa.string() if isinstance(decision, GradedDecision) else pa.list_(pa.string())


def _carried(table: pa.Table, name: str, source: str) -> Any:
    found = find_column(table.schema.names, name)
    return column(table, name, source) if found is None else table[found]
