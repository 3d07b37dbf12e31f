"""Hugging Face's conventions: classes named in a table's metadata, and splits named by their files."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from comity.datasets.splits import DEVELOPMENT, TEST, TRAINING
from comity.errors import DataError
from comity.files.columns import find_column


def as_table(data: Any) -> pa.Table:
    """A data frame, a Dataset, or a DatasetDict with its split."""
    if not hasattr(data, "with_format"):
        return pa.table(data)
    if isinstance(data, dict):
        parts = {name: as_table(part) for name, part in data.items()}
        table = pa.concat_tables(parts.values(), promote_options="permissive")
        return with_split(table, [(str(name), len(part)) for name, part in parts.items()])
    if not hasattr(data, "__len__"):
        raise DataError("Training holds its rows in memory. Load the dataset without streaming=True.")
    # Slicing applies `filter`, `select` and `shuffle`, which the table underneath does not show.
    return data.with_format("arrow")[:].replace_schema_metadata(data.features.arrow_schema.metadata)


def with_split(table: pa.Table, parts: Sequence[tuple[str, int]]) -> pa.Table:
    """Add a column `split` if each part's name, such as data/train-00000.parquet, holds one."""
    named = [set(re.split("[^a-z]+", name.lower())) & (TRAINING | DEVELOPMENT | TEST) for name, _ in parts]
    is_split = all(len(own) == 1 for own in named) and len(set().union(*named)) > 1 and TRAINING & set().union(*named)
    if not is_split or find_column(table.schema.names, "split"):
        return table
    return table.append_column("split", pa.array(np.repeat([min(own) for own in named], [size for _, size in parts])))


def class_names(table: pa.Table, label: str) -> dict[int, str]:
    """The names of a ClassLabel's codes. Its code for "no label", -1, has none."""
    try:
        features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(features[find_column(table.schema.names, label)]["names"]))
    except (KeyError, TypeError, ValueError):
        return {}
