"""The transformers that label text for the small network to learn from."""

import html
import re
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
import transformers
from numpy.typing import NDArray

from comity.model.scorers.transformer import TransformerScorer, by_length
from comity.progress import Progress
from comity.training.learners import transformer
from comity.training.task import Task, Texts
from recipes.corpora import JIGSAW, LABELS, WEIGHTS

Labeller = Callable[[list[str]], NDArray]
"""From texts to logits, with a column per label."""


@dataclass(frozen=True)
class Encoder:
    name: str
    frozen_layers: int
    learning_rate: float = 8e-5


TEACHER = Encoder("sentence-transformers/all-MiniLM-L6-v2", 1, 2.5e-4)
"""The network needs millions of examples, and this labels them eight times as fast as a full-sized encoder."""
SECOND_OPINION = "unitary/toxic-bert"
"""As published. It saw three times our Wikipedia rows, and its errors differ."""
_PARAMS = {"epochs": 1, "batch_tokens": 1536, "window": 192, "precision": "bfloat16"}
_MOST_ROWS = {"hatexplain": 8000, "davidson": 7000, "paradetox": 10_000, "measuring_hate_speech": 14_000, "span": 0}
"""Of the corpora whose labels are noisy. The others are taken whole."""
_REHEARSED = 0.25
_MAY_OVERFLOW = not torch.cpu._is_vnni_supported()
"""Without those instructions, sums of 8-bit products saturate unless the inputs give up a bit."""
_MAX_CHARACTERS = 1500
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_NOISE = re.compile(r"https?://\S+|\[URL\]|\|URL\||\bRT\b|\ufe0f|\u200d")


def readable(text: str) -> str:
    """Without what differs between corpora by accident, and with emoji named: the encoders know few."""
    text = _NOISE.sub("", re.sub(r"@\w+|<user>|\[USER\]", "@user", html.unescape(text[:_MAX_CHARACTERS])))
    text = _EMOJI.sub(lambda emoji: f" :{unicodedata.name(emoji[0], 'emoji').lower()}: ", text)
    return " ".join(text.replace("emoji modifier", "skin").split())


def on_corpora(rows: pd.DataFrame, encoder: Encoder, progress: Progress) -> TransformerScorer:
    return tuned(None, _drawn(rows, 0), encoder, progress)


def on_seeds(scorer: TransformerScorer, rows: pd.DataFrame, encoder: Encoder, progress: Progress) -> TransformerScorer:
    """After two passes over the seeds, with some of the corpora again."""
    seeds = rows[(rows.split == "train") & rows.source.str.startswith("seed")]
    again = _drawn(rows, 1).sample(frac=_REHEARSED, random_state=1)
    return tuned(scorer, pd.concat([seeds, seeds, again]), encoder, progress, 1)


def tuned(
    scorer: TransformerScorer | None, rows: pd.DataFrame, encoder: Encoder, progress: Progress, seed: int = 0
) -> TransformerScorer:
    """After one more pass over some rows; or, without a `scorer`, after the encoder's first."""
    task = _task(rows, encoder, seed, progress)
    scorer = scorer or transformer.pretrained(task)
    transformer.fine_tune(scorer, task)
    return scorer


def _drawn(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    short = rows[(rows.split == "train") & (rows.text.str.len() < 350) & rows[LABELS].notna().any(axis=1)]
    return pd.concat(
        own.sample(min(_MOST_ROWS.get(source, len(own)), len(own)), random_state=seed)
        for source, own in short.groupby("source")
        if not source.startswith("seed")
    )


def _task(rows: pd.DataFrame, encoder: Encoder, seed: int, progress: Progress) -> Task:
    targets, everything = rows[LABELS].to_numpy(np.float32), np.arange(len(rows))
    # A final full stop differs by corpus, and must not stand in for its labels.
    is_bare = np.random.default_rng(seed).random(len(rows)) < 0.3
    texts = [readable(text).rstrip(". " * bare) for text, bare in zip(rows.text, is_bare.tolist(), strict=True)]
    return Task(
        texts=Texts(texts),
        train=everything,
        held_out=everything[:0],
        targets=np.nan_to_num(targets),
        weights=rows.source.map(WEIGHTS).fillna(1).to_numpy(np.float32)[:, None] * ~np.isnan(targets),
        softmax=False,
        params=_PARAMS
        | {"encoder": encoder.name, "frozen_layers": encoder.frozen_layers, "learning_rate": encoder.learning_rate},
        seed=seed,
        progress=progress,
    )


def labeller(scorer: TransformerScorer) -> Labeller:
    if scorer.device == "cpu":
        to_eight_bits(scorer.network.encoder)
    return lambda texts: scorer.margins_of([readable(text) for text in texts])


def published(name: str) -> Labeller:
    """A classifier of Jigsaw's labels as its makers trained it."""
    splitter = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    columns = [network.config.label2id[label] for label in JIGSAW]
    to_eight_bits(network)

    @torch.inference_mode()
    def logits(texts: list[str]) -> NDArray:
        ids = splitter([readable(text) for text in texts], truncation=True).input_ids
        sizes, result = np.array(list(map(len, ids))), np.empty((len(texts), len(LABELS)), np.float32)
        for batch in by_length(np.argsort(sizes), sizes, 512):
            inputs = splitter.pad({"input_ids": [ids[row] for row in batch]}, return_tensors="pt")
            result[batch] = network(**inputs).logits[:, columns].numpy()
        return result

    return logits


def to_eight_bits(network: torch.nn.Module) -> None:
    """Which is half as quick again as bfloat16."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(module, name, _EightBitLinear(child))


class _EightBitLinear(torch.nn.Module):
    """Scales each token by itself. With PyTorch's one scale for a whole batch, logits were off by 0.9, not 0.05."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weights, self.shift = layer.weight.detach(), layer.bias.detach()
        scales, zeros = weights.abs().amax(1).double() / 127, torch.zeros(len(weights), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # PyTorch means to move this to another package
            self.packed = torch.ops.quantized.linear_prepack(
                torch.quantize_per_channel(weights, scales, zeros, 0, torch.qint8)
            )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scales = torch.maximum(inputs.amax(-1, keepdim=True), -inputs.amin(-1, keepdim=True))
        return torch.addcmul(
            self.shift, torch.ops.quantized.linear_dynamic(inputs / scales, self.packed, _MAY_OVERFLOW), scales
        )
