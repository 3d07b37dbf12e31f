"""A large fine-tuned transformer that labels text for the small network to learn from."""

import html
import re
import unicodedata

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from comity.compiled.threads import thread_map
from comity.learners import learner_named
from comity.learners.base import Task, Texts
from recipes.corpora import LABELS

PARAMS = {"epochs": 2, "learning_rate": 2e-5, "batch_tokens": 8192, "window": 192}
_WEIGHTS = {"seed": 3.0, "hatemoji": 2.0, "dynahate": 1.5, "davidson": 0.5, "hatexplain": 0.5, "paradetox": 0.4}
_MAX_CHARACTERS = 1500
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")


def readable(text: str) -> str:
    """Without what differs between corpora by accident, and with emoji named: the encoder knows few."""
    text = html.unescape(text[:_MAX_CHARACTERS])
    text = re.sub(r"https?://\S+|\bRT\b|\ufe0f|\u200d", "", re.sub(r"@\w+|<user>", "@user", text))
    text = _EMOJI.sub(lambda emoji: f" :{unicodedata.name(emoji[0], 'emoji').lower()}: ", text)
    return " ".join(text.replace("EMOJI MODIFIER".lower(), "skin").split())


def train(corpora: pd.DataFrame, encoder: str, progress):
    rows = corpora[(corpora.split == "train") & corpora[LABELS].notna().any(axis=1)]
    targets = rows[LABELS].to_numpy(np.float32)
    weights = rows.source.str.split().str[0].map(_WEIGHTS).fillna(1).to_numpy(np.float32)[:, None] * ~np.isnan(targets)
    # Casing and a final full stop differ by corpus, and must not stand in for its labels.
    random = np.random.default_rng(0).random((len(rows), 2))
    texts = [readable(text) for text in rows.text]
    texts = [text.lower() if chance < 0.25 else text for text, chance in zip(texts, random[:, 0], strict=True)]
    texts = [text.rstrip(". ") if chance < 0.3 else text for text, chance in zip(texts, random[:, 1], strict=True)]
    everything, params = np.arange(len(rows)), PARAMS | {"encoder": encoder}
    task = Task(
        Texts(texts), everything, everything[:0], np.nan_to_num(targets), weights, False, params, progress=progress
    )
    return learner_named("transformer").fit(task).export()


def label(teacher, texts: list[str]) -> np.ndarray:
    """Logits, a column per label."""
    order = np.argsort([len(text) for text in texts])
    parts = np.array_split(order, len(texts) // 10_000 + 1)
    logits = thread_map(lambda part: teacher.margins_of([readable(texts[row]) for row in part]), parts, 3)
    return np.concatenate(logits)[np.argsort(order)]


def report(development: pd.DataFrame, logits: np.ndarray) -> None:
    for source, rows in development.reset_index(drop=True).groupby("source"):
        for column, name in enumerate(LABELS):
            known = rows[name].dropna()
            if known.nunique() == 2:
                scores = logits[known.index, column]
                print(f"{source} {name}: AUC {roc_auc_score(known, scores):.3f}")
