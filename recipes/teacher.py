"""Fine-tuned transformers that label text for the small network to learn from."""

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


# The first knows Wikipedia's toxicity already. The second knows what sentences mean, and has more to learn.
ENCODERS = (Encoder("unitary/toxic-bert", 5), Encoder("sentence-transformers/all-mpnet-base-v2", 3))
ASSISTANT = Encoder("sentence-transformers/all-MiniLM-L6-v2", 1, 2.5e-4)
"""Learns from the teachers, and labels seven times as fast. The network needs far more examples than it does."""
SECOND_OPINION = "unitary/toxic-bert"
"""As published it saw three times our Wikipedia rows, some of which fine-tuning makes it forget."""
STAGES = (1.0, 0.3)
"""The share of _ROWS in each pass. The seeds join in the last."""
_PARAMS = {"epochs": 1, "batch_tokens": 1536, "window": 192, "precision": "bfloat16"}
# As many short rows as one core can learn from in half an hour. Smaller corpora are taken whole.
_ROWS = {
    "dynahate": 11_000, "wikipedia": 6000, "hatemoji": 3000, "measuring_hate_speech": 2500, "sbic": 2200,
    "edos": 2000, "toxic_spans": 2000, "github_incivility": 1800, "toxichat": 1200, "davidson": 1000,
    "paradetox": 1000, "hatexplain": 800, "uli": 700, "civil_comments": 600, "politeness": 500,
    "identity_sentences": 400, "span": 0,
}  # fmt: skip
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


def train(rows: pd.DataFrame, encoder: Encoder, number: int, progress: Progress) -> TransformerScorer:
    """Each teacher, by its `number`, draws other rows."""
    scorer = None
    for stage, share in enumerate(STAGES):
        seed = len(STAGES) * number + stage
        scorer = tuned(scorer, _drawn(rows, share, seed, with_seeds=stage == len(STAGES) - 1), encoder, progress, seed)
    assert scorer is not None
    return scorer


def train_assistant(
    rows: pd.DataFrame, labelled: pd.DataFrame, encoder: Encoder, progress: Progress
) -> TransformerScorer:
    return tuned(None, pd.concat([_drawn(rows, 1.0, 9, with_seeds=True), labelled]), encoder, progress, 9)


def tuned(
    scorer: TransformerScorer | None, rows: pd.DataFrame, encoder: Encoder, progress: Progress, seed: int = 0
) -> TransformerScorer:
    """After one more pass over some rows; or, without a `scorer`, after the encoder's first."""
    task = _task(rows, encoder, seed, progress)
    scorer = scorer or transformer.pretrained(task)
    transformer.fine_tune(scorer, task)
    return scorer


def _drawn(rows: pd.DataFrame, share: float, seed: int, *, with_seeds: bool) -> pd.DataFrame:
    short = rows[(rows.split == "train") & (rows.text.str.len() < 350) & rows[LABELS].notna().any(axis=1)]
    return pd.concat(
        own.sample(min(int(_ROWS[source] * share), len(own)) if source in _ROWS else len(own), random_state=seed)
        for source, own in short.groupby("source")
        if with_seeds or not source.startswith("seed")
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
