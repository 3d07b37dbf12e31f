"""Sample the seed sentences that adapting rehearses and is checked on: `python -m recipes.rehearsal`."""

import json
import lzma

import numpy as np

from comity.model.model import load
from comity.training.adaptation.rehearsal import SENTENCES
from recipes.corpora import seed_rows, split_by_text

_WORD_LISTS = ["seed names", "seed slang"]


def sample(code: str) -> dict[str, list[str]]:
    """The checks take in the recipe's development rows, which in English are enough by themselves."""
    rehearsed, checked_percent = (6000, 7) if code == "en" else (700, 20)
    rows = seed_rows(code).drop_duplicates("text")
    rows = rows[~rows.source.isin(_WORD_LISTS)]
    is_checked = split_by_text(rows.text, dev=checked_percent, test=0) == "dev"
    checked, rest = rows[is_checked], rows[~is_checked]
    # Most of what people write is harmless.
    chances = np.where(rest.toxicity < 0.5, 2.0, 1.0)
    chosen = np.random.default_rng(0).choice(len(rest), rehearsed, replace=False, p=chances / chances.sum())
    return {
        "rehearsed": sorted(rest.text.iloc[chosen]),
        "harmless": sorted(checked.text[checked.toxicity < 0.1]),
        "abusive": sorted(checked.text[checked.toxicity > 0.5]),
    }


if __name__ == "__main__":
    samples = {code: sample(code) for code in load().languages}
    SENTENCES.write_bytes(lzma.compress(json.dumps(samples, ensure_ascii=False).encode()))
