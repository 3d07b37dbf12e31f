"""The saved steps of a build, so that a rerun resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd

from comity.compiled.arrays import Arrays
from comity.files.atomic import replacing
from comity.model import storage
from comity.model.scorers.base import Scorer

AnyScorer = TypeVar("AnyScorer", bound=Scorer)


@dataclass(frozen=True)
class Store:
    folder: Path

    def table(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        path = self.folder / f"{name}.parquet"
        if not path.exists():
            table = make()
            with replacing(path) as scratch:
                table.to_parquet(scratch)
        return pd.read_parquet(path)

    def scorer(self, name: str, kind: type[AnyScorer], make: Callable[[], AnyScorer]) -> AnyScorer:
        path = self.folder / name
        if not path.exists():
            storage.write(path, storage.Contents(*make().state()))
        contents = storage.read(path)
        return kind.restore(contents.description, Arrays(contents.arrays))
