"""A trained model: score, check, explain, redact, save."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from comity.compiled.threads import thread_map
from comity.errors import ModelFileError
from comity.model import blame, formats, storage, views
from comity.model.calibration import Calibration
from comity.model.decision import Decision
from comity.model.explanation import Explanation, Span, redacted
from comity.model.lexicon import Lexicon
from comity.model.pipeline import Pipeline, Reading
from comity.model.rules import Hint, settled
from comity.model.scorers.base import Scorer
from comity.model.verdict import Passage, Verdict, Verdicts
from comity.text.packing import Packed, TextColumn, pack_one
from comity.text.tokens import Tokeniser

BUNDLED = Path(__file__).with_name("default.comity")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Never changes, so it is safe to share between threads and processes. Get one from `load` or `train`."""

    pipeline: Pipeline
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """Names, in column order."""
        return list(self.decision.labels)

    @property
    def languages(self) -> list[str]:
        """ISO 639-1 codes. Empty for a model that was trained on a language which comity cannot name."""
        return [language.code for language in self.pipeline.languages if language.code]

    @property
    def thresholds(self) -> dict[str, float]:
        """Those of the first language."""
        return dict(self.decision.thresholds)

    @property
    def decision(self) -> Decision:
        return self.pipeline.decision

    @property
    def tokeniser(self) -> Tokeniser:
        return self.pipeline.tokeniser

    @property
    def scorer(self) -> Scorer:
        return self.pipeline.languages[0].scorer

    @property
    def calibration(self) -> Calibration:
        return self.pipeline.languages[0].calibration

    def with_rules(
        self,
        *,
        thresholds: Mapping[Any, float] | None = None,
        allow: Iterable[str] = (),
        block: Iterable[str] = (),
        ignore_quotes: bool | None = None,
        language: Hint = None,
    ) -> "Model":
        """This model under an operator's rules, which `save` keeps.

        Allowed words and phrases are left out before scoring. A text with a blocked one is flagged, with a
        score of 1, unless that is part of an allowed phrase. `ignore_quotes` leaves out quotations and code blocks.
        `language` names the likely languages, here or in any call. They take text that could be in several.
        """
        rules = self.pipeline.rules.extended(allow=allow, block=block, ignore_quotes=ignore_quotes, language=language)
        decisions = [own.decision.with_thresholds(thresholds or {}) for own in self.pipeline.languages]
        return replace(self, pipeline=self.pipeline.ruled(rules, decisions))

    def score(self, texts: Any, threads: int | None = None, *, language: Hint = None) -> NDArray:
        """Probabilities as float32, of shape (len(texts), len(labels)). A text that is not judged gets NaN.

        `texts` is a list, or a NumPy, pandas, Polars or Arrow column. By default all cores are used.
        """
        column = TextColumn(texts)
        scores = np.empty((len(column), len(self.decision.labels)), np.float32)
        read = partial(self.pipeline.results, language=settled(language))
        _for_each_piece(column, threads, lambda rows, piece: np.copyto(scores[rows], read(piece).scores))
        return scores

    def check(self, text: str | None, *, language: Hint = None) -> Verdict:
        """The verdict on one text."""
        pipeline, hint = self.pipeline, settled(language)
        if isinstance(text, str) and (chain := pipeline.chain(hint)) and (result := chain.one(text)):
            scores, choice, number = result
            return Verdict.of(pipeline.decision, scores, choice, pipeline.languages[number].code)
        return views.verdict(pipeline, pipeline.read(pack_one(text), language=hint))

    def check_with_spans(self, text: str | None, *, language: Hint = None) -> tuple[Verdict, list[Span]]:
        """The verdict on one text, and the spans of `explain`: quicker than asking for each."""
        reading = self.pipeline.read(pack_one(text), language=language)
        return views.verdict(self.pipeline, reading), blame.spans(self.pipeline, reading)[0]

    def check_many(
        self,
        texts: Any,
        threads: int | None = None,
        *,
        spans: bool = False,
        passages: bool = False,
        judge: bool = True,
        language: Hint = None,
    ) -> Verdicts:
        """The verdicts on a list or column of texts, as fast as `score`.

        `spans` adds the spans to blame, and `passages` each text's flagged share and worst passage. Without
        `judge`, what the model cannot read is scored as if it were in its first language.
        """
        column = TextColumn(texts)
        size = len(column)
        scores, choices = np.empty((size, len(self.decision.labels)), np.float32), np.empty(size, np.int64)
        languages, shares = np.empty(size, np.int8), np.empty(size * passages, np.float32)
        blamed: list[list[Span]] = [[]] * (size * spans)
        worst: list[str | None] = [None] * (size * passages)

        hint = settled(language)

        def work(rows: slice, piece: Packed) -> None:
            if judge and not (spans or passages):
                results = self.pipeline.results(piece, language=hint)
            else:
                results = reading = self.pipeline.read(piece, judge=judge, language=hint)
                if passages:
                    shares[rows], worst[rows] = views.summarise_passages(self.pipeline, reading)
                if spans:
                    blamed[rows] = blame.spans(self.pipeline, reading)
            scores[rows], choices[rows], languages[rows] = results.scores, results.choices, results.languages

        _for_each_piece(column, threads, work)
        return Verdicts(
            decision=self.decision,
            scores=scores,
            choices=choices,
            language_codes=(*(own.code for own in self.pipeline.languages), None),
            language_numbers=languages,
            spans=blamed if spans else None,
            flagged_shares=shares if passages else None,
            worst_passages=worst if passages else None,
        )

    def passages(self, text: str, *, language: Hint = None) -> list[Passage]:
        """The range of each sentence or line, with its own verdict. Text that runs on gives overlapping windows.

        >>> [(each.start, each.end, each.flagged) for each in load().passages("Thanks for the fix. You are a moron.")]
        [(0, 19, False), (20, 36, True)]
        """
        return views.passages(self.pipeline, self._read_one(text, language), text)

    def explain(self, text: str, label: Any = None, *, language: Hint = None) -> Explanation:
        """Each word's weight for a label (by default the predicted one), and the spans to blame.

        By default only flagged passages have words to blame. For a label that you name, the words that
        speak most for it are blamed even if the text stays under the threshold.
        """
        return blame.explain(self.pipeline, self._read_one(text, language), text, label)

    def redact(self, text: str, mask: str = "*", *, language: Hint = None) -> str:
        """The text with each character of the spans to blame replaced by `mask`."""
        return redacted(text, blame.spans(self.pipeline, self._read_one(text, language))[0], mask)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(path, self._contents())

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of everything that bears on this model's answers."""
        return self._contents().checksum()

    def __repr__(self) -> str:
        return f"<comity.Model: {self.provenance.get('learner', self.scorer.kind)}, labels {self.labels}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._contents(),)

    def _read_one(self, text: str, language: Hint) -> Reading:
        if not isinstance(text, str):
            raise TypeError(f"Expected one text as a string; got {type(text).__name__}.")
        return self.pipeline.read(pack_one(text), language=language)

    def _contents(self) -> storage.Contents:
        return formats.contents_of(self.pipeline, self.provenance)


def _for_each_piece(column: TextColumn, threads: int | None, work: Callable[[slice, Packed], None]) -> None:
    def work_on(chunk: range) -> None:
        row = chunk.start
        for piece in column.pack(chunk):
            work(slice(row, row + piece.count), piece)
            row += piece.count

    thread_map(work_on, column.chunks, threads)


def _restore(contents: storage.Contents) -> Model:
    return Model(*formats.restore(contents))


def load(
    model: "str | os.PathLike[str] | Model" = "default",
    *,
    thresholds: Mapping[Any, float] | None = None,
    allow: Iterable[str] = (),
    block: Iterable[str] = (),
    ignore_quotes: bool | None = None,
    language: Hint = None,
) -> Model:
    """Open a model file, or the bundled model. The options are those of `Model.with_rules`.

    Raises ModelFileError if the file is missing, damaged or from a newer release.

    >>> load(block=["pineapple"]).check("P1neapple on pizza").flagged
    True
    """
    if not isinstance(model, Model):
        path = BUNDLED if model == "default" else model
        contents = storage.mapped(BUNDLED) if model == "default" else storage.read(path)
        try:
            model = _restore(contents)
        except (ValueError, KeyError, TypeError, OverflowError, msgspec.ValidationError) as error:
            raise ModelFileError(f"{path} is not a valid comity model: {error}. Train it again.") from error
    return model.with_rules(
        thresholds=thresholds, allow=allow, block=block, ignore_quotes=ignore_quotes, language=language
    )


@cache
def bundled() -> Model:
    """One copy, for the parts of comity that consult it."""
    return load()


def english() -> Lexicon:
    """What the bundled model knows of English."""
    return bundled().pipeline.lexicon
