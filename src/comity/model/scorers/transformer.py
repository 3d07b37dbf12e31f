"""A fine-tuned transformer encoder (extra `transformer`)."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays, require
from comity.errors import SettingsError, needs_extra
from comity.model.scorers.base import Evidence, Scorer
from comity.text.packing import character_offsets
from comity.text.tokens import Tokens, ranges

with needs_extra("transformer"):
    import tokenizers
    import torch
    import transformers

_OVERLAP = 16


class Windows(NamedTuple):
    """Texts cut into overlapping windows of the encoder's ids. Text i has windows `rows[i]:rows[i + 1]`."""

    ids: NDArray
    bounds: NDArray
    rows: NDArray

    @property
    def sizes(self) -> NDArray:
        return np.diff(self.bounds)

    def padded(self, windows: NDArray, padding: int) -> tuple[NDArray, NDArray]:
        """The ids of some windows as a rectangle, and which of them are real."""
        starts = self.bounds[windows]
        sizes = self.bounds[windows + 1] - starts
        mask = np.arange(sizes.max()) < sizes[:, None]
        ids = np.full(mask.shape, padding, np.int64)
        ids[mask] = self.ids[ranges(starts, starts + sizes)[0]]
        return ids, mask


class TransformerScorer(Scorer):
    """Averages the encoder's states over each window, keeps the largest across windows, then a linear head."""

    kind = "transformer"

    def __init__(self, encoder: Any, splitter: Any, outputs: int, window: int, words: list[str]) -> None:
        self.outputs, self.words, self.splitter = outputs, words, splitter
        self.window = min(window, _positions(encoder) or window)
        splitter.no_padding()
        splitter.no_truncation()  # some releases of tokenizers lose part of what overflows
        probe = splitter.encode("a")
        own = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._opening, self._closing = probe.ids[: own[0]], probe.ids[own[-1] + 1 :]
        self._room = self.window - len(self._opening) - len(self._closing)
        self._overlap = min(_OVERLAP, self.window // 4)
        if self._room <= self._overlap:
            raise SettingsError(f"A window of {self.window} tokens leaves no room for text. Make it larger.")
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.uses_bfloat16 = self.device == "cuda"
        head = torch.nn.Linear(encoder.config.hidden_size, outputs)
        self.network = torch.nn.ModuleDict({"encoder": encoder, "head": head}).float().to(self.device).eval()

    def windows(self, texts: list[str]) -> Windows:
        encodings = self.splitter.encode_batch_fast(_encodable(texts), add_special_tokens=False)
        by_text = [self._cut(encoding.ids) for encoding in encodings]
        ids = list(chain.from_iterable(by_text))
        bounds, rows = (np.cumsum([0, *map(len, items)]) for items in (ids, by_text))
        return Windows(np.fromiter(chain.from_iterable(ids), np.int32, bounds[-1]), bounds, rows)

    def _cut(self, ids: list[int]) -> list[list[int]]:
        starts = range(0, max(len(ids) - self._overlap, 1), self._room - self._overlap)
        return [self._opening + ids[start : start + self._room] + self._closing for start in starts]

    def embed(self, windows: Windows, chosen: NDArray) -> Any:
        """One vector for each chosen window."""
        padded = windows.padded(chosen, self.network.encoder.config.pad_token_id or 0)
        ids, mask = (torch.from_numpy(array).to(self.device) for array in padded)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.uses_bfloat16):
            states = self.network.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)

    def combine(self, vectors: Any, rows: NDArray) -> Any:
        """The margins of texts, from the vectors of their windows."""
        offsets = torch.from_numpy(rows).to(self.device)
        return self.network.head(torch.segment_reduce(vectors, "max", offsets=offsets, unsafe=True))

    def margins_of(self, texts: list[str]) -> NDArray:
        if not texts:
            return np.zeros((0, self.outputs), np.float32)
        windows = self.windows(texts)
        order = np.argsort(windows.sizes, kind="stable")
        with torch.inference_mode():
            batches = list(by_length(order, windows.sizes, 2**16 if self.device == "cuda" else 2**9))[::-1]
            vectors = torch.cat([self.embed(windows, batch) for batch in batches])
            return self.combine(vectors[np.argsort(order)], windows.rows).cpu().numpy()

    def margins(self, tokens: Tokens) -> NDArray:
        return self.margins_of([tokens.texts.text(row) for row in range(tokens.texts.count)])

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        """What the margin of a word's neighbourhood loses without the word."""
        text = tokens.texts.text(0)
        places = character_offsets(text, tokens.byte_ranges).tolist()
        variants = []
        for index, (start, end) in enumerate(places):
            left, right = places[max(index - 4, 0)][0], places[min(index + 4, len(places) - 1)][1]
            variants += [text[left:right], text[left:start] + text[end:right]]
        margins = self.margins_of(variants)[:, output]
        return margins[::2] - margins[1::2]

    def evidence(self) -> Evidence:
        margins = self.margins_of(self.words)
        return Evidence(self.words, margins - np.median(margins, axis=0), "margin of the word alone")

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        config = json.loads(self.network.encoder.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        settings = {"config": config, "outputs": self.outputs, "window": self.window, "words": self.words}
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        return settings, arrays | {"splitter": np.frombuffer(self.splitter.to_str().encode(), np.uint8)}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        # Only architectures that ship with transformers: a model file never brings code.
        config = transformers.AutoConfig.for_model(**settings["config"])
        splitter = tokenizers.Tokenizer.from_buffer(arrays.get("splitter", np.uint8, None).tobytes())
        require(splitter.get_vocab_size() <= config.vocab_size, "the encoder lacks some of its tokens")
        encoder = transformers.AutoModel.from_config(config, trust_remote_code=False)
        scorer = cls(encoder, splitter, settings["outputs"], settings["window"], settings["words"])
        scorer.network.load_state_dict(
            {
                name: torch.from_numpy(arrays.get(name, tensor.cpu().numpy().dtype, *tensor.shape))
                for name, tensor in scorer.network.state_dict().items()
            }
        )
        return scorer


def by_length(order: NDArray, sizes: NDArray, budget: int) -> Iterator[NDArray]:
    """Cut items, given shortest first, into batches of at most `budget` ids with their padding."""
    stop = len(order)
    while stop:
        start = max(stop - max(budget // max(sizes[order[stop - 1]], 1), 1), 0)
        yield order[start:stop]
        stop = start


def _positions(encoder: Any) -> int | None:
    """The most tokens that the encoder takes. RoBERTa and its kin count positions from after the padding's."""
    most = getattr(encoder.config, "max_position_embeddings", None) or 0
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return None if most <= 0 else most if padding is None else most - padding - 1


def _encodable(texts: list[str]) -> list[str]:
    return [text if text.isascii() else text.encode(errors="replace").decode() for text in texts]
