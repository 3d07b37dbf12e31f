"""A trained model: score, check, explain, redact, save."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays, require
from comity.compiled.threads import thread_map
from comity.errors import ModelFileError, SettingsError
from comity.model import storage
from comity.model.calibration import Calibration
from comity.model.decision import NOT_JUDGED, ClassDecision, Decision, GradedDecision, LabelDecision, LabelValue
from comity.model.explanation import FAINTEST_SCORE, Explanation, blame_heaviest, locate
from comity.model.lexicon import Lexicon
from comity.model.scorers import scorer_class
from comity.model.scorers.base import Scorer
from comity.model.verdict import Verdict, Verdicts
from comity.model.wordlists import WordList, distinct_entries
from comity.text.packing import Packed, TextColumn, pack_one
from comity.text.tokens import Tokeniser

BUNDLED = Path(__file__).with_name("default.comity")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Never changes, so it is safe to share between threads and processes. Get one from `load` or `train`."""

    tokeniser: Tokeniser
    scorer: Scorer
    calibration: Calibration
    decision: Decision
    language: Lexicon
    provenance: dict[str, Any] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.block and not self.decision.can_flag:
            raise SettingsError("Blocked words need a model that knows its harmless class. Train with --harmless.")
        _ = self._allowed, self._blocked  # a bad entry fails now, not at the first text

    @property
    def labels(self) -> list[str]:
        """Names, in column order."""
        return list(self.decision.labels)

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(self.decision.thresholds)

    def with_rules(
        self, *, thresholds: Mapping[Any, float] | None = None, allow: Iterable[str] = (), block: Iterable[str] = ()
    ) -> "Model":
        """This model under an operator's rules, which `save` keeps.

        Allowed words and phrases are left out before scoring. A text with a blocked one is flagged, with a
        score of 1, unless that is part of an allowed phrase.
        """
        return replace(
            self,
            decision=self.decision.with_thresholds(thresholds or {}),
            allow=self.allow + distinct_entries(allow),
            block=self.block + distinct_entries(block),
        )

    def score(self, texts: Any, threads: int | None = None) -> NDArray:
        """Probabilities as float32, of shape (len(texts), len(labels)). A missing text gets NaN.

        `texts` is a list, or a NumPy, pandas, Polars or Arrow column. By default all cores are used.
        """
        return self._run(texts, threads, judge=False)[0]

    def check(self, text: str | None) -> Verdict:
        """The verdict on one text."""
        packed = pack_one(text)
        scores, judged = self._score(packed, judge=True)
        is_judged = bool(judged[0])
        choice = self.decision.choose(scores).item()
        named = dict(zip(self.decision.labels, scores.tolist()[0], strict=True))
        return Verdict(named, *self._outcome(choice, is_judged), is_judged)

    def check_many(self, texts: Any, threads: int | None = None) -> Verdicts:
        """The verdicts on a list or column of texts, nearly as fast as `score`."""
        scores, judged = self._run(texts, threads, judge=True)
        choices = self.decision.choose(scores)
        cases, codes = np.unique(2 * choices + judged, return_inverse=True)
        outcomes = [self._outcome(case >> 1, bool(case & 1)) for case in cases.tolist()]
        return Verdicts(self.decision.labels, scores, choices, judged, codes, outcomes)

    def explain(self, text: str, label: Any = None) -> Explanation:
        """Each word's weight for a label (by default the predicted one), and the spans to blame.

        By default nothing is blamed in a text that is not flagged. For a label that you name, the words that
        speak most for it are blamed even if the text stays under the threshold.
        """
        if not isinstance(text, str):
            raise TypeError(f"Expected one text as a string; got {type(text).__name__}.")
        decision, tokens = self.decision, self.tokeniser(pack_one(text))
        allowed = self._allowed.match(tokens)
        scored, kept = (tokens.without(allowed), ~allowed) if self.allow else (tokens, slice(None))
        margins = self.scorer.margins(scored)
        scores, blamed = self.calibration(margins), np.zeros(len(allowed), np.bool_)
        choice = by_model = decision.choose(scores).item()
        if self.block and (blocked := self._blocked.match(scored)).any():
            decision.force_flag(scores, np.array([0]))
            blamed[kept], choice = blocked, decision.choose(scores).item()
        column = decision.explained(scores[0], choice) if label is None else decision.column(label)

        output, sign = self.calibration.output_for(column)
        weights = np.zeros(len(allowed))
        weights[kept] = sign * self.scorer.attribute(scored, output)
        has_cause = decision.is_harmful(by_model) if label is None else scores[0, column] >= FAINTEST_SCORE
        if has_cause and decision.labels[column] != decision.harmless_label and self.language.judge(tokens)[0]:
            blame_heaviest(tokens, weights, blamed)
        margin = sign * float(margins[0, output])
        words, spans = locate(text, tokens, weights, blamed)
        return Explanation(text, decision.labels[column], words, spans, margin, margin - float(weights.sum()))

    def redact(self, text: str, mask: str = "*") -> str:
        """The text with each character of the spans to blame replaced by `mask`."""
        return text if self.check(text).flagged is False else self.explain(text).redacted(mask)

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

    @cached_property
    def _allowed(self) -> WordList:
        return WordList(self.allow, self.tokeniser)

    @cached_property
    def _blocked(self) -> WordList:
        return WordList(self.block, self.tokeniser)

    def _outcome(self, choice: int, judged: bool) -> tuple[Any, bool | None]:
        if not judged and isinstance(self.decision, GradedDecision):
            choice = NOT_JUDGED
        return self.decision.prediction(choice), self.decision.flag(choice) if judged else None

    def _run(self, texts: Any, threads: int | None, judge: bool) -> tuple[NDArray, NDArray]:
        column = TextColumn(texts)
        scores = np.empty((len(column), len(self.decision.labels)), np.float32)
        judged = np.empty(len(column), np.bool_)

        def work(chunk: range) -> None:
            row = chunk.start
            for packed in column.pack(chunk):
                rows = slice(row, row + packed.count)
                scores[rows], judged[rows] = self._score(packed, judge)
                row = rows.stop

        thread_map(work, column.chunks, threads)
        return scores, judged

    def _score(self, packed: Packed, judge: bool) -> tuple[NDArray, NDArray]:
        tokens = self.tokeniser(packed)
        judged = self.language.judge(tokens) if judge else np.ones(packed.count, np.bool_)
        if self.allow:
            tokens = tokens.without(self._allowed.match(tokens))
        scores = self.calibration(self.scorer.margins(tokens))
        if self.block:
            rows = np.searchsorted(tokens.rows, np.flatnonzero(self._blocked.match(tokens)), side="right") - 1
            self.decision.force_flag(scores, rows)
            judged[rows] = True
        if packed.missing is not None:
            scores[packed.missing], judged[packed.missing] = np.nan, False
        return scores, judged

    def _contents(self) -> storage.Contents:
        settings, arrays = self.scorer.state()
        description = _Description(
            self.tokeniser,
            self.scorer.kind,
            settings,
            self.calibration,
            _StoredDecision.of(self.decision),
            self.language.code,
            self.provenance,
            self.allow,
            self.block,
        )
        return storage.Contents(asdict(description), arrays | self.language.arrays())


@dataclass(frozen=True)
class _StoredDecision:
    """A decision of any kind, as format 1 holds it."""

    labels: tuple[str, ...]
    exclusive: bool
    thresholds: dict[str, float] = field(default_factory=dict)
    values: tuple[LabelValue, ...] = ()
    harmless: str | None = None
    verdicts: tuple[tuple[str, str], ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, decision: Decision) -> "_StoredDecision":
        stored = {name: value for name, value in asdict(decision).items() if name != "advisory"}
        return cls(exclusive=isinstance(decision, ClassDecision), **stored)

    def restored(self) -> Decision:
        shared: dict[str, Any] = {"labels": self.labels, "thresholds": self.thresholds, "aliases": self.aliases}
        if self.exclusive:
            return ClassDecision(values=self.values, harmless=self.harmless, **shared)
        if self.verdicts:
            return GradedDecision(verdicts=self.verdicts, advisory=("profanity",), **shared)
        return LabelDecision(**shared)


@dataclass(frozen=True)
class _Description:
    """The JSON part of a model file."""

    tokeniser: Tokeniser
    scorer: str
    settings: dict[str, Any]
    calibration: Calibration
    decision: _StoredDecision
    language: str | None
    provenance: dict[str, Any]
    allow: tuple[str, ...]
    block: tuple[str, ...]


def _restore(contents: storage.Contents) -> Model:
    about, arrays = msgspec.convert(contents.description, _Description), Arrays(contents.arrays)
    scorer = scorer_class(about.scorer).restore(about.settings, arrays)
    calibration, columns = about.calibration, range(len(about.decision.labels))
    require(len(calibration.scale) == len(calibration.shift) == scorer.outputs, "the calibration does not fit")
    require(calibration.columns == len(columns), "the labels do not fit the scorer")
    require(calibration.exclusive == about.decision.exclusive, "the calibration does not fit the labels")
    require(np.isfinite([calibration.scale, calibration.shift]).all(), "the calibration is not finite")
    require(all(column in columns for pair in calibration.implications for column in pair), "a label is unknown")
    language = Lexicon.restore(about.language, arrays)
    decision = about.decision.restored()
    return Model(about.tokeniser, scorer, calibration, decision, language, about.provenance, about.allow, about.block)


def load(
    model: "str | os.PathLike[str] | Model" = "default",
    *,
    thresholds: Mapping[Any, float] | None = None,
    allow: Iterable[str] = (),
    block: Iterable[str] = (),
) -> Model:
    """Open a model file, or the bundled model. The options are those of `Model.with_rules`.

    Raises ModelFileError if the file is missing, damaged or from a newer release.

    >>> load(block=["pineapple"]).check("P1neapple on pizza").flagged
    True
    """
    if not isinstance(model, Model):
        path = BUNDLED if model == "default" else Path(model)
        contents = storage.read(path)
        try:
            model = _restore(contents)
        except (ValueError, KeyError, TypeError, OverflowError, msgspec.ValidationError) as error:
            raise ModelFileError(f"{path} is not a valid comity model: {error}. Train it again.") from error
    return model.with_rules(thresholds=thresholds, allow=allow, block=block)


@cache
def english() -> Lexicon:
    """What the bundled model knows of English, without the rest of it."""
    return Lexicon.restore("en", Arrays(storage.read(BUNDLED).arrays))
