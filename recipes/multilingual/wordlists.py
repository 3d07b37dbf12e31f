"""The model-written word lists of each language."""

import gzip

import numpy as np
import pandas as pd

from recipes.corpora import HARMLESS, LABELS, SEEDS, seed_lines

_RUDE = dict.fromkeys(LABELS, 0.0) | {"toxicity": 0.95, "profanity": np.nan}
GRADES = {
    "severe": _RUDE | {"toxicity": 1.0, "severe_toxicity": 0.4, "profanity": 0.95, "insult": 0.95},
    "insult": _RUDE | {"insult": 0.9},
    "mild": _RUDE | {"toxicity": 0.35, "profanity": 0.0, "insult": 0.3},
    "swear": _RUDE | {"toxicity": 0.55, "profanity": 0.95, "insult": 0.1},
    "sexual": _RUDE | {"toxicity": 0.75, "profanity": 0.9, "insult": 0.2},
    "threat": _RUDE | {"threat": 0.9},
    "hate": _RUDE | {"insult": 0.8, "identity_attack": 0.9},
    "group": HARMLESS,
}
"""The labels of a listed word that stands alone."""


def listed_words(code: str) -> pd.DataFrame:
    """A row for each form of a rude word or a group's name: `grade`, the nearest `english`, `text`, and its `place`."""
    lines = seed_lines("rude_words", code)
    # Compressed, so that nobody meets them in a search or a diff.
    lines += gzip.decompress((SEEDS / code / "slurs.txt.gz").read_bytes()).decode().splitlines()
    lines += [f"group|{line}" for line in seed_lines("groups", code)]
    rows = [
        (grade, english.lower(), form.strip(), place)
        for grade, english, forms in (line.split("|") for line in lines)
        for place, form in enumerate(forms.split(","))
        if form.strip()
    ]
    return pd.DataFrame(rows, columns=["grade", "english", "text", "place"]).drop_duplicates("text")
