"""A labelled file or table as a Dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from comity.datasets import hub
from comity.datasets import ratings as per_rater
from comity.datasets.dataset import Dataset, PerRow
from comity.datasets.labels import numbers, tidy
from comity.datasets.splits import DEVELOPMENT, TEST, TRAINING, group_numbers, moments
from comity.errors import DataError, SettingsError
from comity.files.columns import column, find_column, guess_label, guess_text, listed, plain, text_column, workable
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole
from comity.wording import counted

Names = str | Sequence[str]


class DataOptions(TypedDict, total=False):
    """The keywords of `read_dataset`, for callers that pass them on."""

    text: Names | None
    label: Names
    names: Mapping[Any, str] | None
    harmless: Any
    split: str | None
    where: Mapping[str, Any] | None
    ratings: Any
    on: Names
    aggregate: str | None
    votes: Names
    weight: str | None
    by: str | None
    group: str | None
    split_by_time: str | None
    format: str | None
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    skip_bad_rows: bool


def read_dataset(
    data: Any,
    *,
    text: Names | None = None,
    label: Names = (),
    names: Mapping[Any, str] | None = None,
    harmless: Any = None,
    split: str | None = None,
    where: Mapping[str, Any] | None = None,
    ratings: Any = None,
    on: Names = (),
    aggregate: str | None = None,
    votes: Names = (),
    weight: str | None = None,
    by: str | None = None,
    group: str | None = None,
    split_by_time: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
) -> Dataset:
    """Read a file, glob, folder, data frame or Hugging Face dataset.

    Columns that are not named are found if only one fits. Several `text` columns are joined.
    Several `label` columns make a multi-label task. `split` names a column of train, dev and test (by
    default one called "split"; "none" ignores it). `where` keeps the rows with these values. Rows are per
    rater if `ratings` (a second file), `on` (the columns that identify a text) or `aggregate` is given.
    `votes` are columns of vote counts, `weight` one of row weights, and `by` one to break results down by.
    Rows with the same `group`, such as an author, stay on one side of every split. `split_by_time` names a column
    of dates or numbers, and the latest rows are then the test rows.
    """
    if split_by_time and split not in (None, "none"):
        raise SettingsError("Choose the test rows either by --split or by --split-by-time.")
    text, label, on, votes = (
        [given] if isinstance(given, str) else list(given or ()) for given in (text, label, on, votes)
    )
    options = ReadOptions(format, encoding, delimiter, sheet, skip_bad_rows, columns=(*text, *label))
    notes: list[str] = []
    rows = _read(data, options, notes)
    if not text:
        text = [guess_text(rows.table, rows.source)]
        notes.append(f"Reading texts from column {text[0]!r}.")
    for name, value in (where or {}).items():
        rows = rows.where(name, value)

    rated = (
        rows
        if ratings is None
        else _read(ratings, ReadOptions(skip_bad_rows=skip_bad_rows, columns=tuple(label)), notes)
    )
    if not label:
        taken = [*text, *on, *votes, *filter(None, [split, "split", weight, by, group, split_by_time])]
        label = _feedback_labels(rows) if rows.is_feedback else [_guess_label(rated, taken, notes)]
    columns = {name: rated.cells(name) for name in label}
    if ratings is not None or on or aggregate:
        on = on or (text if ratings is None else [name for name in rows.names if find_column(rated.names, name)])
        rows, columns = _combine_ratings(rows, rated, columns, on=on, method=aggregate, notes=notes)

    if len(label) == 1 and not names and aggregate != "share" and (classes := hub.class_names(rated.table, label[0])):
        columns = {label[0]: tidy([classes.get(cell) for cell in columns[label[0]]])}
        harmless = classes.get(tidy([harmless])[0], harmless)

    rows = rows.with_details(votes=votes, weight=weight, by=by, group=group, time=split_by_time)
    if split_by_time:
        notes.append(f"The test rows are the latest by column {split_by_time!r}.")
    else:
        rows = _with_own_split(rows, split, columns, notes)
    labels: Any = columns[label[0]]
    if len(label) > 1 or (rows.is_feedback and label != ["label"]):
        labels = {name: numbers(cells, name, within_unit=True) for name, cells in columns.items()}
        if len(label) == 1:
            rows = replace(rows, per_row=replace(rows.per_row, shares=None))  # those of classes
    dataset = Dataset.of(
        text_column(rows.table, text, rows.source),
        labels,
        names=names,
        harmless=harmless,
        label_name=label[0],
        source=rows.source,
        notes=notes,
        per_row=rows.per_row,
    )
    return replace(dataset, files=rows.files + rated.files * (ratings is not None))


@dataclass(frozen=True, kw_only=True)
class _Rows:
    """A table, where it came from, and what has been worked out about each row."""

    table: pa.Table
    source: str
    per_row: PerRow
    is_feedback: bool = False
    files: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return self.table.schema.names

    def raw(self, name: str) -> list[Any]:
        return column(self.table, name, self.source).to_pylist()

    def cells(self, name: str) -> list[Any]:
        return tidy(self.raw(name))

    def amounts(self, name: str) -> NDArray:
        return np.nan_to_num(numbers(self.cells(name), name))

    def keys(self, on: list[str]) -> list[tuple[str, ...]]:
        # Detox writes one id as 2232 and as 2232.0.
        return list(
            zip(*([str(cell).strip().removesuffix(".0") for cell in self.raw(name)] for name in on), strict=True)
        )

    def where(self, name: str, value: Any) -> Self:
        *cells, wanted = tidy([*self.raw(name), value])
        kept = np.array([cell == wanted for cell in cells], np.bool_)
        return replace(self, table=self.table.filter(kept), per_row=self.per_row.take(kept))

    def with_details(
        self, *, votes: list[str], weight: str | None, by: str | None, group: str | None, time: str | None
    ) -> Self:
        per_row = self.per_row
        if votes:
            counts = np.array([self.amounts(name) for name in votes])
            totals = np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
            per_row = replace(per_row, agreement=counts.max(axis=0) / totals)
        if weight:
            per_row = replace(per_row, weight=self.amounts(weight))
        if by:
            names = ["(empty)" if cell is None else str(cell) for cell in self.cells(by)]
            per_row = replace(per_row, by=np.array(names, object))
        if group:
            per_row = replace(
                per_row, group=group_numbers([None if cell is None else str(cell) for cell in self.raw(group)])
            )
        if time:
            per_row = replace(per_row, time=moments(self.raw(time), time, per_row.number))
        return replace(self, per_row=per_row)


def _read(data: Any, options: ReadOptions, notes: list[str]) -> _Rows:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple):
        whole = read_whole(paths, options)
        table = hub.with_split(whole.table, [(source.name, size) for source, size in whole.sizes.items()])
        notes += whole.notes + ["The files' names give the column 'split'."] * (table is not whole.table)
        return _Rows(
            table=table,
            source=Path(paths[0]).name + (" and others" if len(paths) > 1 else ""),
            per_row=PerRow.numbered(len(table)),
            is_feedback=whole.format == "feedback",
            files=tuple(source.path for source in whole.sizes),
        )
    try:
        table = workable(hub.as_table(data))
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"Expected a file name or a table with one type in each column: {error}") from None
    return _Rows(table=table, source="the table", per_row=PerRow.numbered(len(table)))


def _feedback_labels(rows: _Rows) -> list[str]:
    labels = rows.names[2:3] if "label" in rows.names else rows.names[2:]
    if not labels:
        raise DataError(f"{rows.source} holds no feedback yet.")
    return labels


def _guess_label(rated: _Rows, taken: list[str], notes: list[str]) -> str:
    label = guess_label(rated.table, [find_column(rated.names, name) or name for name in taken], rated.source)
    notes.append(f"Reading labels from column {label!r}.")
    return label


def _combine_ratings(
    rows: _Rows, rated: _Rows, columns: dict[str, list[Any]], *, on: list[str], method: str | None, notes: list[str]
) -> tuple[_Rows, dict[str, list[Any]]]:
    """One row for each text, and its raters' consensus in each of the columns. Agreement is about the first."""
    firsts, items = _items(rows, rated, on)
    results = {name: per_rater.aggregate(cells, items, len(firsts), method, name) for name, cells in columns.items()}
    ratings, texts = counted((items >= 0).sum(), "rating"), counted(len(firsts), "text")
    notes.append(f"Combined {ratings} of {texts}, matched on {listed(on)}.")
    if unmatched := (items < 0).sum():
        notes.append(f"Left out {counted(unmatched, 'rating')} of texts that are not in {rows.source}.")
    first, shares = next(iter(results.values())), None
    if method == "share":
        shares = first.shares if len(columns) == 1 else _mean_ratings(columns, items, len(firsts))
    per_row = replace(rows.per_row.take(firsts), agreement=first.agreement, summed=first.summed, shares=shares)
    labels = {name: result.labels for name, result in results.items()}
    return replace(rows, table=rows.table.take(firsts), per_row=per_row), labels


def _mean_ratings(columns: dict[str, list[Any]], items: NDArray, count: int) -> NDArray:
    """For independent labels, the share of each item's raters who gave each; NaN where none said."""
    ratings = np.column_stack([numbers(cells, name, within_unit=True) for name, cells in columns.items()])[items >= 0]
    sums, raters = np.zeros((2, count, len(columns)), np.float32)
    np.add.at(sums, items[items >= 0], np.nan_to_num(ratings))
    np.add.at(raters, items[items >= 0], ~np.isnan(ratings))
    return sums / np.where(raters, raters, np.nan)


def _items(rows: _Rows, rated: _Rows, on: list[str]) -> tuple[NDArray, NDArray]:
    """The first row of each distinct text in `rows`, and which of them each row of `rated` is about."""
    if not on:
        raise DataError(
            f"{rows.source} and {rated.source} share no column. Name the one that identifies a text with --on."
        )
    firsts: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(rows.keys(on)):
        firsts.setdefault(key, row)
    numbering = {key: number for number, key in enumerate(firsts)}
    items = np.array([numbering.get(key, -1) for key in rated.keys(on)], np.int64)
    return np.array(list(firsts.values()), np.int64), items


def _with_own_split(rows: _Rows, split: str | None, labels: dict[str, list[Any]], notes: list[str]) -> _Rows:
    name = split or find_column(rows.names, "split")
    if name is None or name == "none":
        return rows
    cells = [plain(str(cell or "")) for cell in rows.raw(name)]
    found = set(cells)
    if strays := found - TRAINING - DEVELOPMENT - TEST - {""}:
        raise DataError(
            f"{rows.source}: column {name!r} holds {listed(sorted(strays), 5)}, not train, dev or test. "
            "Pass --split none to ignore it."
        )
    # Competitions withhold their test rows' labels.
    found = {cell for cell, *own in zip(cells, *labels.values(), strict=True) if own.count(None) < len(own)}
    held_out = found & TEST or found & DEVELOPMENT
    if not held_out or found <= held_out:
        return rows
    is_test = np.isin(cells, list(held_out))
    is_dev = np.isin(cells, list(DEVELOPMENT)) & ~is_test
    notes.append(f"Using the file's own split: column {name!r} keeps {counted(is_test.sum(), 'row')} for testing.")
    return replace(rows, per_row=replace(rows.per_row, is_test=is_test, is_dev=is_dev))
