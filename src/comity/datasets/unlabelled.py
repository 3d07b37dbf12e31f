"""Texts without labels, beside a dataset's own."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from comity.datasets.dataset import Dataset
from comity.errors import DataError
from comity.files.columns import guess_text, text_column
from comity.files.formats import ReadOptions
from comity.files.locations import Source, find_files
from comity.files.reading import Reader
from comity.text.packing import TextColumn

_MOST_READ = 100_000


def with_unlabelled(data: Dataset, given: Any) -> Dataset:
    """`given` is a column of texts, or a file, of which only the start is read."""
    sources = find_files([given])[0] if isinstance(given, str | os.PathLike) else []
    cells = islice(_texts_in(sources), _MOST_READ) if sources else TextColumn(given).to_list()
    if not (texts := [cell for cell in cells if cell and not cell.isspace()]):
        raise DataError(f"{given if sources else 'unlabelled'} holds no texts.")
    files = (*data.files, *(source.path for source in sources))
    return replace(data, unlabelled=(*data.unlabelled, *texts), files=files)


def _texts_in(sources: list[Source]) -> Iterator[str | None]:
    for source in sources:
        reader, name = Reader(source, ReadOptions()), None
        for table in filter(len, reader):
            name = name or guess_text(table, reader.name)
            yield from text_column(table, [name], reader.name).to_pylist()
