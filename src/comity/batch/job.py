"""What a scoring job does to each table of input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.files.columns import column, find_column, text_column, unused_name
from comity.files.formats import ReadOptions
from comity.files.rendering import as_decimals
from comity.model.explanation import redacted
from comity.model.model import Model
from comity.model.verdict import Verdicts

KEPT = ("flagged", "clean", "unjudged")


@dataclass(frozen=True, kw_only=True)
class Job:
    """The `text` columns are scored together. `keep` is one of KEPT.

    `columns` are those of the input to carry over; by default all.
    """

    model: Model
    text: tuple[str, ...] = ()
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

    def apply(self, table: pa.Table, text: Sequence[str], source: str) -> tuple[pa.Table, Verdicts]:
        """The table with its results. For plain text, the texts alone."""
        texts = text_column(table, text, source, may_lack=True)
        # Nothing is to blame in the rows that the other filters keep.
        blames = (self.spans or self.redact) and self.keep in (None, "flagged")
        verdicts = self.model.check_many(texts, threads=1, spans=blames, passages=self.passages)
        spans = verdicts.spans or [[]] * len(verdicts) if self.spans or self.redact else []
        added = replace(verdicts, spans=spans if self.spans else None).columns()
        if self.format in ("csv", "tsv", "jsonl", "json"):
            added = [(name, as_decimals(values) if values.type == pa.float32() else values) for name, values in added]
        if self.redact:
            pairs = zip(texts.to_pylist(), spans, strict=True)
            masked = [redacted(text, own) if own else text for text, own in pairs]
            added.append(("redacted", pa.array(masked, pa.string())))
        if self.format == "txt":
            table = pa.table({"text": added[-1][1] if self.redact else texts})
        else:
            table = _with_results(self._carried(table, source), added)
        return table.filter(self._is_kept(verdicts)) if self.keep else table, verdicts

    def _carried(self, table: pa.Table, source: str) -> pa.Table:
        if not self.columns:
            return table
        chosen = {}
        for name in self.columns:
            found = find_column(table.schema.names, name)
            chosen[found or name] = column(table, name, source, may_lack=True) if found is None else table[found]
        return pa.table(chosen, metadata=table.schema.metadata)

    def _is_kept(self, verdicts: Verdicts) -> NDArray:
        if self.keep == "unjudged":
            return ~verdicts.judged
        return verdicts.judged & (verdicts.decision.is_harmful(verdicts.choices) == (self.keep == "flagged"))


def _with_results(table: pa.Table, results: list[tuple[str, pa.Array]]) -> pa.Table:
    """A result whose name the input has too gets a prefix."""
    fields, taken = list(table.schema), {name.casefold() for name in table.schema.names}
    for name, values in results:
        fields.append(pa.field(unused_name(f"comity_{name}", taken) if name.casefold() in taken else name, values.type))
        taken.add(fields[-1].name.casefold())
    columns = [*table.columns, *(values for _, values in results)]
    return pa.table(columns, schema=pa.schema(fields, table.schema.metadata))
