"""The corpora and seeds of the other languages as one table, laid out as the English one with a column `language`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from recipes.corpora import KINDS, LABELS, read, split_by_text

JIGSAW = "jigsaw_validation"

_COLUMNS = {
    "toxic": "toxicity", "hate": "identity_attack", "insult": "insult", "profanity": "profanity", "threat": "threat",
}  # fmt: skip
_NOISE = re.compile(r"@\w+|\bURL\b|\bUSER\b|<LF>|\|LBR\||\bRT\b|https?://\S+", re.IGNORECASE)
"""What marks one corpus from another."""


def _native(data: Path) -> list[pd.DataFrame]:
    tables = []
    for path in sorted(data.glob("multilingual/train/*/*.csv*")):
        name = path.name.partition(".")[0]
        rows = pd.read_csv(path, keep_default_na=False, na_values=[""]).dropna(subset="text").rename(columns=_COLUMNS)
        # Rewrites follow their originals, and must stay on their side.
        leaders = rows.text.where(rows.toxicity == 1).ffill() if name == "russe_detox" else rows.text
        shares = {"dev": 30, "test": 70} if name == JIGSAW else {"dev": 10, "test": 10}
        tables.append(rows.assign(language=path.parent.name, source=name, split=split_by_text(leaders, **shares)))
    return tables


def _germeval(data: Path) -> pd.DataFrame:
    rows = read(data, "languages/german")
    toxicity = rows.fine.map({"OTHER": 0.0, "PROFANITY": 0.4, "INSULT": 1.0, "ABUSE": 1.0})
    return rows.assign(language="de", source="germeval", toxicity=toxicity, split=split_by_text(rows.text))


def _cold(data: Path) -> pd.DataFrame:
    rows = read(data, "languages/chinese")
    return rows.assign(language="zh", source="cold", text=rows.TEXT, toxicity=rows.label)


def _cleaned(texts: pd.Series) -> list[str]:
    return [" ".join(_NOISE.sub(" ", text).split()) for text in texts]


def parallel(data: Path, code: str) -> pd.DataFrame:
    """Sentences in `en`, and their translations in `text`. A language may have none."""
    if not any(data.glob(f"multilingual/parallel/{code}.*")):
        return pd.DataFrame(columns=["en", "text"], dtype=str)
    return read(data, f"multilingual/parallel/{code}").dropna()


def measuring_texts(data: Path) -> pd.Series:
    """The texts of every set that serves only to measure, cleaned as the corpora are."""
    paths = [*data.glob("multilingual/unseen/*.csv*"), *data.glob("multilingual/identity_templates/*.csv*")]
    texts = [pd.read_csv(path).text for path in paths]
    texts += [pd.read_csv(path, sep="\t", quoting=3).stack() for path in KINDS.rglob("*.tsv")]
    return pd.Series(_cleaned(pd.concat(texts).dropna()))


def corpus_rows(data: Path) -> pd.DataFrame:
    table = pd.concat([*_native(data), _germeval(data), _cold(data)], ignore_index=True)
    table = table.reindex(columns=["text", "language", "source", "split", *LABELS])
    table["text"] = _cleaned(table.text)
    # A text that is not toxic is no kind of toxic.
    for label in LABELS:
        table[label] = table[label].fillna(
            table.toxicity.where(table.toxicity == 0) if label != "profanity" else np.nan
        )
    return table[table.text != ""].reset_index(drop=True)
