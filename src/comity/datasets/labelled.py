"""A labelled file or table as a Dataset."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from comity.datasets import ratings as per_rater
from comity.datasets.dataset import Dataset
from comity.datasets.labels import numbers, tidy
from comity.errors import DataError
from comity.files.columns import column, find_column, guess_label, guess_text, listed, plain, text_column
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole

_TRAINING, _DEVELOPMENT, _TEST = ({"train", "training"}, {"dev", "val", "valid", "validation"}, {"test", "testing"})
Names = str | Sequence[str]


def read_dataset(
    data: Any,
    *,
    text: str | None = None,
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
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read a file, glob, folder or data frame. Columns that are not named are found if only one fits.

    Several `label` columns make a multi-label task. `split` names a column of train, dev and test (by
    default one called "split"; "none" ignores it). `where` keeps the rows with these values. Rows are per
    rater if `ratings` (a second file), `on` (the columns that identify a text) or `aggregate` is given.
    `votes` are columns of vote counts, `weight` one of row weights, and `by` one to break results down by.
    """
    label, on, votes = ([given] if isinstance(given, str) else list(given) for given in (label, on, votes))
    table, source, kind = _table(
        data, ReadOptions(format, encoding, delimiter, sheet, tuple(filter(None, [text, *label])))
    )
    notes, extras = [], {"row": np.arange(len(table)) + 1}
    if text is None:
        text = guess_text(table, source)
        notes.append(f"Reading texts from column {text!r}.")
    for name, value in (where or {}).items():
        *cells, wanted = tidy([*column(table, name, source).to_pylist(), value])
        kept = np.array([cell == wanted for cell in cells], np.bool_)
        table, extras["row"] = table.filter(kept), extras["row"][kept]
    rated, rated_source = (
        _table(ratings, ReadOptions(columns=tuple(label)))[:2] if ratings is not None else (table, source)
    )
    if kind == "feedback" and not label:
        label = table.schema.names[2:3] if "label" in table.schema.names else table.schema.names[2:]
        if not label:
            raise DataError(f"{source} holds no feedback yet.")
    if not label:
        label = [guess_label(rated, [text, *on, *votes, find_column(table.schema.names, "split") or ""], rated_source)]
        notes.append(f"Reading labels from column {label[0]!r}.")
    columns = {name: tidy(column(rated, name, rated_source).to_pylist()) for name in label}

    if ratings is not None or on or aggregate:
        on = on or (
            [text]
            if ratings is None
            else [name for name in table.schema.names if find_column(rated.schema.names, name)]
        )
        firsts, items = _items(table, source, rated, rated_source, on)
        table, extras["row"] = table.take(firsts), extras["row"][firsts]
        results = {
            name: per_rater.aggregate(cells, items, len(firsts), aggregate, name) for name, cells in columns.items()
        }
        columns = {name: result.labels for name, result in results.items()}
        _, extras["agreement"], summed = results[label[0]]
        extras |= {} if summed is None else {"summed": summed}
        notes.append(f"Combined {(items >= 0).sum():,} ratings of {len(firsts):,} texts, matched on {listed(on)}.")
        if unmatched := (items < 0).sum():
            notes.append(f"Left out {unmatched:,} ratings of texts that are not in {source}.")

    def numeric(name: str) -> NDArray:
        return np.nan_to_num(numbers(tidy(column(table, name, source).to_pylist()), name))

    if votes:
        counts = np.array([numeric(name) for name in votes])
        extras["agreement"] = counts.max(axis=0) / np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
    if weight:
        extras["weight"] = numeric(weight)
    if by:
        extras["group"] = np.array(
            ["(empty)" if cell is None else str(cell) for cell in tidy(column(table, by, source).to_pylist())]
        )
    extras |= _own_split(table, split, source, notes)

    labels: Any = columns[label[0]]
    if len(label) > 1 or (kind == "feedback" and label != ["label"]):
        labels = {name: numbers(cells, name, within_unit=True) for name, cells in columns.items()}
    elif any(isinstance(cell, float) for cell in labels) and all(0 <= cell <= 1 for cell in labels if cell is not None):
        shares = numbers(labels, label[0])
        labels, extras["agreement"] = (
            [None if cell is None else int(cell >= 0.5) for cell in labels],
            np.maximum(shares, 1 - shares),
        )
        notes.append(f"Column {label[0]!r} holds shares: 0.5 or more counts as 1.")
    details: dict[str, Any] = {"extras": extras, "source": source, "notes": tuple(notes), "label_name": label[0]}
    return Dataset.of(text_column(table, text, source), labels, names=names, harmless=harmless, **details)


def _table(data: Any, options: ReadOptions) -> tuple[pa.Table, str, str | None]:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple):
        table, kind = read_whole(paths, options)
        return table, Path(paths[0]).name + (" and others" if len(paths) > 1 else ""), kind
    try:
        return pa.table(data), "the table", None
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"Expected a file name or a table with one type in each column: {error}") from None


def _items(table: pa.Table, source: str, rated: pa.Table, rated_source: str, on: list[str]) -> tuple[NDArray, NDArray]:
    """The first row of each distinct text in `table`, and which of them each row of `rated` is about."""
    if not on:
        raise DataError(f"{source} and {rated_source} share no column. Name the one that identifies a text with --on.")

    def keys(rows: pa.Table, name: str) -> list[tuple[str, ...]]:
        # Detox writes one id as 2232 and as 2232.0.
        cells = ([str(cell).strip().removesuffix(".0") for cell in column(rows, part, name).to_pylist()] for part in on)
        return list(zip(*cells, strict=True))

    firsts: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(keys(table, source)):
        firsts.setdefault(key, row)
    numbering = {key: number for number, key in enumerate(firsts)}
    items = np.array([numbering.get(key, -1) for key in keys(rated, rated_source)], np.int64)
    return np.array(list(firsts.values()), np.int64), items


def _own_split(table: pa.Table, split: str | None, source: str, notes: list[str]) -> dict[str, NDArray]:
    name = split or find_column(table.schema.names, "split")
    if name is None or name == "none":
        return {}
    cells = [plain(str(cell or "")) for cell in column(table, name, source).to_pylist()]
    found = set(cells)
    if strays := found - _TRAINING - _DEVELOPMENT - _TEST - {""}:
        raise DataError(
            f"{source}: column {name!r} holds {listed(sorted(strays), 5)}, not train, dev or test. "
            "Pass --split none to ignore it."
        )
    held_out = found & _TEST or found & _DEVELOPMENT
    if not held_out or found <= held_out:
        return {}
    is_test = np.isin(cells, list(held_out))
    notes.append(f"Using the file's own split: {is_test.sum():,} rows of column {name!r} are for testing.")
    return {"is_test": is_test, "is_dev": np.isin(cells, list(_DEVELOPMENT)) & ~is_test}
