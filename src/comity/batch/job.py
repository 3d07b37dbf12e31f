"""What a scoring job does to each table of input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from comity.errors import SettingsError
from comity.files.columns import column, find_column, text_column, unused_name
from comity.files.formats import ReadOptions
from comity.files.rendering import as_decimals
from comity.model.decision import ClassDecision, GradedDecision
from comity.model.model import Model
from comity.model.verdict import Verdicts

_SPANS = pa.list_(pa.struct({"start": pa.int64(), "end": pa.int64(), "weight": pa.float32()}))


@dataclass(frozen=True)
class Job:
    """`keep` is "flagged" or "clean". `columns` are those of the input to carry over; by default all."""

    model: Model
    text: str | None = None
    reading: ReadOptions = ReadOptions()
    format: str | None = None
    keep: str | None = None
    columns: tuple[str, ...] = ()
    spans: bool = False
    redact: bool = False
    raw: bool = False

    def __post_init__(self) -> None:
        if self.keep not in (None, "flagged", "clean"):
            raise SettingsError(f"keep must be flagged or clean; got {self.keep!r}.")
        if self.keep and not self.model.decision.can_flag:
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
        verdicts = self.model.check_many(texts, threads=1)
        codes, is_missing = pa.array(verdicts.codes), np.isnan(verdicts.scores[:, 0])
        predictions, flags = zip(*verdicts.outcomes, strict=True) if verdicts.outcomes else ((), ())
        scores = [pa.array(row, mask=is_missing if is_missing.any() else None) for row in verdicts.scores.T.copy()]
        added = [
            *(map(as_decimals, scores) if self.format in ("csv", "tsv") else scores),
            pa.array(predictions, self._prediction_type()).take(codes),
            pa.array(flags, pa.bool_()).take(codes),
            pa.array(verdicts.judged),
        ]
        is_kept = np.array([flag is (self.keep == "flagged") for flag in flags], np.bool_)[verdicts.codes]
        if self.spans or self.redact:
            strings = texts.to_pylist()
            wanted = zip(strings, verdicts.flagged, is_kept | (not self.keep), strict=True)
            whys = [
                self.model.explain(text) if text and kept and flagged is not False else None
                for text, flagged, kept in wanted
            ]
            if self.spans:
                added.append(pa.array([list(map(tuple, why.spans)) if why else [] for why in whys], _SPANS))
            if self.redact:
                added.append(
                    pa.array(
                        [why.redacted() if why else text for why, text in zip(whys, strings, strict=True)], pa.string()
                    )
                )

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
        return table.filter(is_kept) if self.keep else table, verdicts

    def _prediction_type(self) -> pa.DataType:
        decision = self.model.decision
        if isinstance(decision, ClassDecision):
            return pa.array(decision.values or decision.labels).type
        return pa.string() if isinstance(decision, GradedDecision) else pa.list_(pa.string())


def _carried(table: pa.Table, name: str, source: str) -> Any:
    found = find_column(table.schema.names, name)
    return column(table, name, source) if found is None else table[found]
