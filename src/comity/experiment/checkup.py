"""The same texts put to a model and to the one that it may replace, and what their answers say against it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from comity.datasets.dataset import Dataset
from comity.errors import DataError
from comity.experiment.alignment import aligned
from comity.experiment.ranking import roc_auc
from comity.model.model import Model
from comity.training.adaptation.rehearsal import Sentences, halves, sentences_for
from comity.training.adaptation.routes import Routes

_MORE_ALARMS, _MORE_MISSES, _LESS_AUC = 0.02, 0.1, 0.005
_FEWEST_OF_THE_USERS = 100


@dataclass(frozen=True, kw_only=True)
class Figures:
    """One model's. Each runs from 0 to 1, or is None where it cannot be had."""

    right: float | None
    auc: float | None
    ordinary_flagged: float | None
    abuse_flagged: float | None
    unlabelled_flagged: float | None


class Marks(NamedTuple):
    """A model's answers to held-out labels. The last two are None if no class is known to be harmless."""

    is_right: NDArray
    is_harmful: NDArray | None
    scores: NDArray | None

    @classmethod
    def of(cls, model: Model, rows: Dataset | None, threads: int | None) -> "Marks | None":
        """None if the model has other labels, or reads none of the rows."""
        if rows is None or not (verdicts := model.check_many(rows.texts, threads)).judged.any():
            return None
        try:
            answers = aligned(rows, verdicts)
        except DataError:
            return None
        is_right, harm = np.asarray(~answers.wrong_cells.any(axis=1)), answers.harm()
        return cls(is_right, harm.truth, np.nan_to_num(harm.scores)) if harm else cls(is_right, None, None)

    @property
    def auc(self) -> float | None:
        return None if self.is_harmful is None or self.scores is None else roc_auc(self.is_harmful, self.scores)

    def objections(self, before: "Marks") -> Iterator[str]:
        if _is_beyond_chance(lost=before.is_right & ~self.is_right, won=self.is_right & ~before.is_right):
            new, old = self.is_right.mean(), before.is_right.mean()
            yield f"It gets fewer held-out labels right: {new:.0%} against {old:.0%}."
        elif self.auc is not None and before.auc is not None:
            # DeLong's standard error, for the difference of two areas on the same rows.
            changes = [new - old for new, old in zip(self._placements(), before._placements(), strict=True)]
            error = sum(side.var() / len(side) for side in changes) ** 0.5
            if before.auc - self.auc > max(_LESS_AUC, 2 * error):
                yield f"It ranks the held-out labels worse: ROC AUC {self.auc:.3f} against {before.auc:.3f}."

    def _placements(self) -> list[NDArray]:
        """For each row of either side, the share of the other side that scores lower."""
        assert self.is_harmful is not None and self.scores is not None
        sides = self.scores[self.is_harmful], self.scores[~self.is_harmful]
        return [np.sort(other).searchsorted(own) / len(other) for own, other in (sides, sides[::-1])]


class Flags(NamedTuple):
    """Which texts a model flags. The first two have an entry for each language."""

    harmless: dict[str | None, NDArray]
    abusive: dict[str | None, NDArray]
    unlabelled: NDArray

    def objections(self, before: "Flags") -> Iterator[str]:
        for code in [code for code in self.harmless if code in before.harmless]:
            where = f" in {code}" * (code is not None and len(self.harmless) > 1)
            new, old = self.harmless[code], before.harmless[code]
            if _exceeds(new, old, _MORE_ALARMS):
                yield f"It flags more ordinary text{where}: {new.mean():.1%} against {old.mean():.1%}."
            new, old = self.abusive[code], before.abusive[code]
            if _exceeds(old, new, _MORE_MISSES):
                yield f"It catches less plain abuse{where}: {new.mean():.0%} against {old.mean():.0%}."
        new, old = self.unlabelled, before.unlabelled
        # Some of these are abusive, and a better model finds more of those.
        if len(new) and len(old) and _exceeds(new, old, _MORE_ALARMS + old.mean() / 4):
            yield f"It flags more of your unlabelled text: {new.mean():.1%} against {old.mean():.1%}."


@dataclass(frozen=True)
class Ordinary:
    """Texts that adapting did not rehearse: comity's, in each language that had rows, and the user's."""

    sentences: dict[str | None, Sentences]
    unlabelled: list[str]

    @classmethod
    def of(cls, child: Model, data: Dataset) -> "Ordinary":
        found = {child.pipeline.languages[at].code: sentences_for(child, at) for at in Routes.of(child, data).used}
        unlabelled = halves(data.unlabelled).checked
        sentences = {code: own for code, own in found.items() if own}
        return cls(sentences, unlabelled if len(unlabelled) >= _FEWEST_OF_THE_USERS else [])

    def flags(self, model: Model, threads: int | None) -> Flags:
        def flagged(texts: list[str]) -> NDArray:
            return model.decision.is_harmful(model.check_many(texts, threads).choices)

        if not model.decision.can_flag:
            return Flags({}, {}, np.empty(0, np.bool_))
        codes = [language.code for language in model.pipeline.languages]
        read = {code: own for code, own in self.sentences.items() if code in codes}
        return Flags(
            harmless={code: flagged(own.harmless) for code, own in read.items()},
            abusive={code: flagged(own.abusive) for code, own in read.items()},
            unlabelled=flagged(self.unlabelled),
        )


def figures(marks: Marks | None, flags: Flags) -> Figures:
    return Figures(
        right=_share(marks.is_right) if marks else None,
        auc=marks.auc if marks else None,
        ordinary_flagged=_share(*flags.harmless.values()),
        abuse_flagged=_share(*flags.abusive.values()),
        unlabelled_flagged=_share(flags.unlabelled),
    )


def losses(model: Model, current: Model) -> Iterator[str]:
    """What the current model's clients would have to do without."""
    if labels := [label for label in current.labels if label not in model.labels]:
        yield f"It lacks labels that the current model has: {', '.join(labels)}."
    if codes := [code for code in current.languages if code not in model.languages]:
        yield f"It does not read languages that the current model does: {', '.join(codes)}."
    if current.decision.can_flag and not model.decision.can_flag:
        yield "It does not know its harmless class, so it flags nothing."


def _share(*parts: NDArray) -> float | None:
    return float(np.concatenate(parts).mean()) if sum(map(len, parts)) else None


def _exceeds(more: NDArray, fewer: NDArray, margin: float) -> bool:
    return more.mean() - fewer.mean() > margin and _is_beyond_chance(lost=more & ~fewer, won=fewer & ~more)


def _is_beyond_chance(*, lost: NDArray, won: NDArray) -> bool:
    """The sign test, on the rows where two models differ."""
    return bool(binom.cdf(won.sum(), won.sum() + lost.sum(), 0.5) < 0.05)
