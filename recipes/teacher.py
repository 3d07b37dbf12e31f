"""A fine-tuned transformer that labels text for the small network to learn from."""

import html
import re
import unicodedata

import numpy as np
import pandas as pd
import torch
import transformers

from comity.model.scorers.transformer import by_length
from comity.training.learners import learner_named
from comity.training.task import Task, Texts
from recipes.corpora import JIGSAW, LABELS

PARAMS = {
    "encoder": "unitary/toxic-bert",
    "epochs": 1,
    "learning_rate": 6e-5,
    "batch_tokens": 1536,
    "window": 192,
    "precision": "bfloat16",
}
# The encoder knows toxicity already, but little of hate. To fit in an hour on one core, it gets all of
# Dynahate, Hatemoji and the seeds, and this many short rows of the rest.
_SAMPLES = {
    "wikipedia": 9000,
    "measuring_hate_speech": 5000,
    "hatexplain": 1500,
    "davidson": 1500,
    "paradetox": 2000,
    "toxic_spans": 2500,
    "identity_sentences": 600,
}
_WEIGHTS = {"seed": 3.0, "hatemoji": 2.0, "dynahate": 1.5, "davidson": 0.5, "hatexplain": 0.5, "paradetox": 0.4}
_MAX_CHARACTERS = 1500
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")


def readable(text: str) -> str:
    """Without what differs between corpora by accident, and with emoji named: the encoder knows few."""
    text = html.unescape(text[:_MAX_CHARACTERS])
    text = re.sub(r"https?://\S+|\bRT\b|\ufe0f|\u200d", "", re.sub(r"@\w+|<user>", "@user", text))
    text = _EMOJI.sub(lambda emoji: f" :{unicodedata.name(emoji[0], 'emoji').lower()}: ", text)
    return " ".join(text.replace("emoji modifier", "skin").split())


def train(corpora: pd.DataFrame, progress):
    short = corpora[(corpora.split == "train") & (corpora.text.str.len() < 350)]
    rows = pd.concat(
        rows.sample(_SAMPLES.get(source, len(rows)), random_state=0) for source, rows in short.groupby("source")
    )
    rows = rows[rows[LABELS].notna().any(axis=1)]
    targets = rows[LABELS].to_numpy(np.float32)
    weights = rows.source.str.split().str[0].map(_WEIGHTS).fillna(1).to_numpy(np.float32)[:, None] * ~np.isnan(targets)
    # Casing and a final full stop differ by corpus, and must not stand in for its labels.
    random = np.random.default_rng(0).random((len(rows), 2))
    texts = [readable(text) for text in rows.text]
    texts = [text.lower() if chance < 0.25 else text for text, chance in zip(texts, random[:, 0], strict=True)]
    texts = [text.rstrip(". ") if chance < 0.3 else text for text, chance in zip(texts, random[:, 1], strict=True)]
    everything = np.arange(len(rows))
    task = Task(
        Texts(texts), everything, everything[:0], np.nan_to_num(targets), weights, False, PARAMS, progress=progress
    )
    return learner_named("transformer").fit(task).export()


def label(logits_of, texts: list[str]) -> np.ndarray:
    """A teacher's logits in eighths, as int8, with a column per label."""
    return np.rint(8 * logits_of([readable(text) for text in texts])).clip(-127, 127).astype(np.int8)


def second_opinion():
    """A function from texts to the logits of toxic-bert as published, which saw three times our Wikipedia rows."""
    splitter = transformers.AutoTokenizer.from_pretrained(PARAMS["encoder"])
    network = transformers.AutoModelForSequenceClassification.from_pretrained(PARAMS["encoder"], dtype=torch.bfloat16)
    columns = [network.config.label2id[name] for name in JIGSAW]

    @torch.inference_mode()
    def logits(texts: list[str]) -> np.ndarray:
        sizes = np.array([len(ids) for ids in splitter(texts, truncation=True).input_ids])
        result = np.empty((len(texts), len(LABELS)), np.float32)
        for batch in by_length(np.argsort(sizes), sizes, 2048):
            inputs = splitter([texts[row] for row in batch], truncation=True, padding=True, return_tensors="pt")
            result[batch] = network(**inputs).logits[:, columns].float().numpy()
        return result

    return logits
