"""The one way a model is fitted: cross-validate, calibrate, set thresholds, then fit on all rows."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from comity import __version__
from comity.compiled.threads import thread_count, thread_map
from comity.datasets.dataset import ClassDataset, Dataset
from comity.datasets.splits import strata_of
from comity.errors import SettingsError
from comity.model.calibration import Calibration
from comity.model.decision import Decision
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.model import Model, english
from comity.model.pipeline import Pipeline
from comity.progress import Progress, silent
from comity.training.adaptation import adapted, starting_network
from comity.training.adaptation.outputs import shared_targets
from comity.training.learners import learner_named
from comity.training.metrics import Measure
from comity.training.options import CLASS_WEIGHTS, TrainingOptions
from comity.training.task import Fit, LruCache, Task, Texts
from comity.training.tuning import calibrate, tune_thresholds

_MOST_CALIBRATION_ROWS = 100_000
_SAME_LANGUAGE = 0.97
_PRIOR_SCALES = {"logits": 1.0, "distances": 3.0, "probabilities": 5.0}


class HeldOut(NamedTuple):
    """Margins of `rows`, each from a fit that did not see its fold. `fit` is the last of those fits."""

    rows: NDArray
    folds: NDArray
    margins: NDArray
    seconds: float
    fit: Fit


@dataclass
class Fitter:
    """Fits models on one dataset, sharing tokens and matrices between them."""

    data: Dataset
    threads: int | None = None
    progress: Progress = silent
    keep_matrices: int = 0

    def __post_init__(self) -> None:
        self.texts = Texts(self.data.texts, self.keep_matrices)
        self._starts = LruCache(1)

    def fit(self, settings: TrainingOptions) -> Model:
        """A model of all the rows."""
        if parent := settings.start_from:
            pipeline = adapted(
                parent,
                self.data,
                settings,
                cross_validated=lambda rows: replace(self, data=rows)._language(settings),
                progress=self.progress,
            )
            return Model(pipeline, self._provenance(settings, pipeline))
        # Texts in a language that is known already borrow what is known of it.
        corpus = self.texts.corpus(settings.tokeniser)
        is_english = english().share_read(corpus) >= _SAME_LANGUAGE
        code, lexicon = ("en", english().with_jargon(corpus)) if is_english else (None, Lexicon.learn(corpus))
        language = replace(self._language(settings), code=code, lexicon=lexicon)
        pipeline = Pipeline(tokeniser=settings.tokeniser, languages=(language,))
        return Model(pipeline, self._provenance(settings, pipeline))

    def _language(self, settings: TrainingOptions) -> Language:
        """With no name or lexicon yet."""
        if learner_named(settings.learner).fits_once:
            held_out = self.cross_validate(settings)
            final = held_out.fit
        else:
            folds, everything = self._folds(settings), np.arange(len(self.data))
            (*fits, final), seconds = self._fit_all(settings, [*folds, (everything, everything[:0])])
            held_out = _gathered(folds, fits, seconds)
        calibration, decision = self.finish(settings, held_out.rows, held_out.margins)
        return Language(code=None, scorer=final.export(), calibration=calibration, decision=decision)

    def cross_validate(self, settings: TrainingOptions) -> HeldOut:
        folds = self._folds(settings)
        return _gathered(folds, *self._fit_all(settings, folds))

    def finish(self, settings: TrainingOptions, rows: NDArray, margins: NDArray) -> tuple[Calibration, Decision]:
        """The calibration and the thresholds that these held-out margins call for."""
        data, gives = self.data, learner_named(settings.learner).gives
        # Rows are drawn evenly by weight, so that the probabilities are for the weighted mix.
        ends, count = np.cumsum(data.weights[rows]), min(len(rows), _MOST_CALIBRATION_ROWS)
        drawn = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        rows, margins = rows[drawn], margins[drawn]
        decision, exclusive = data.decision, isinstance(data, ClassDataset)
        if settings.textbook and gives != "distances":
            calibration = Calibration.plain(exclusive, margins.shape[1], squash=gives == "logits")
        else:
            calibration = calibrate(
                margins, data.outputs[rows], exclusive, prior_scale=_PRIOR_SCALES[gives], keep_order=settings.textbook
            )
        if not settings.textbook:
            decision = tune_thresholds(
                calibration(margins), data.targets[rows], decision, Measure.parse(settings.measure)
            )
        return calibration, decision

    def _provenance(self, settings: TrainingOptions, pipeline: Pipeline) -> dict[str, Any]:
        parent = settings.start_from
        is_inherited = parent is not None and shared_targets(parent.decision, self.data) is not None
        tuned = parent.provenance.get("tuned_thresholds") if parent and is_inherited else pipeline.decision.thresholds
        return {
            "learner": settings.learner,
            "settings": settings.described(),
            "data": {
                "source": self.data.source,
                "rows": len(self.data),
                "last_row": int(self.data.per_row.number.max()) if parent else None,
                "counts": self.data.counts,
                "sha256": self.data.fingerprint,
            },
            # Any threshold that differs from these is an operator's, which a model that replaces this one keeps.
            "tuned_thresholds": tuned,
            "trained": datetime.now(UTC).date().isoformat(),
            "comity": __version__,
        }

    def _folds(self, settings: TrainingOptions) -> list[tuple[NDArray, NDArray]]:
        if self._rarest < 2 or len(self.data.labels) < 2:
            self.data.require_examples(2)
        positions = self.data.positions(settings.seed + 2)
        if learner_named(settings.learner).fits_once:
            held_out = [positions < max(0.1, 0.51 / self._rarest)]
        else:
            count = min(settings.folds, max(self._rarest, 2))
            held_out = [(positions * count).astype(int) == fold for fold in range(count)]
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]

    @cached_property
    def _rarest(self) -> int:
        return self.data.rarest()[1]

    def _fit_all(self, settings: TrainingOptions, splits: list[tuple[NDArray, NDArray]]) -> tuple[list[Fit], float]:
        """The fits, and the mean seconds that one took."""
        learner, threads, shares = (learner_named(settings.learner), thread_count(self.threads), [0.0] * len(splits))
        # Each fit at once holds its own matrices, so a large corpus takes its folds in turn.
        at_once = min(threads, len(splits)) if len(self.texts.corpus(settings.tokeniser).ids) < 5_000_000 else 1

        def run(index: int) -> tuple[Fit, float]:
            def report(step: str, done: float, total: float | None) -> None:
                shares[index] = done / (total or 1)
                self.progress(f"Fitting {settings.learner}", sum(shares), len(splits))

            started = time.perf_counter()
            report("", 0, 1)
            fit = learner.fit(self._task(settings, *splits[index], threads=threads // at_once, progress=report))
            report("", 1, 1)
            return fit, time.perf_counter() - started

        # One BLAS thread per fit is quicker at these sizes, and gives the same sums on any machine's core count.
        with threadpool_limits(1, "blas"):
            fits, seconds = zip(*thread_map(run, range(len(splits)), at_once), strict=True)
        return list(fits), float(np.mean(seconds))

    def _task(
        self, settings: TrainingOptions, train: NDArray, held_out: NDArray, *, threads: int, progress: Progress
    ) -> Task:
        data = self.data
        if settings.undersample:
            train = train[_undersampled(data.targets[train], settings.undersample, settings.seed)]
        targets = data.outputs[train]
        weights = _class_weights(data, train, settings.class_weight) * ~np.isnan(targets)
        weights = weights * data.weights[train, None]
        # A few dozen texts share too few words for a minimum to leave any.
        features = settings.features if len(data) >= 100 else replace(settings.features, min_df=1)
        parent = settings.start_from
        return Task(
            texts=self.texts,
            train=train,
            held_out=held_out,
            targets=np.nan_to_num(targets),
            weights=weights.astype(np.float32),
            softmax=isinstance(data, ClassDataset) and targets.shape[1] > 1,
            params=settings.params,
            tokeniser=settings.tokeniser,
            feature_settings=features,
            start_from=self._starts.get(parent, lambda: starting_network(parent, data)) if parent else None,
            passages_by=data.decision if _reads_passages(settings, data.decision) else None,
            seed=settings.seed,
            threads=threads,
            progress=progress,
        )


def _reads_passages(settings: TrainingOptions, decision: Decision) -> bool:
    """A child does if its parent does, so long as it knows which passage is the worst."""
    return settings.start_from is not None and settings.start_from.pipeline.by_passage and decision.can_flag


def _gathered(splits: list[tuple[NDArray, NDArray]], fits: list[Fit], seconds: float) -> HeldOut:
    parts = [rows for _, rows in splits]
    folds = np.repeat(np.arange(len(parts)), [len(rows) for rows in parts])
    margins = np.concatenate([fit.margins for fit in fits])
    return HeldOut(rows=np.concatenate(parts), folds=folds, margins=margins, seconds=seconds, fit=fits[-1])


def _class_weights(data: Dataset, rows: NDArray, choice: str | dict[str, float]) -> NDArray:
    """A weight for each row (and, for independent labels, each column). By rarity, they average one."""
    if isinstance(choice, dict):
        given = {data.aliases.get(label, label): weight for label, weight in choice.items()}
        if strays := set(given) - set(data.labels):
            raise SettingsError(f"class_weight names {sorted(strays)}, but the labels are {list(data.labels)}.")
        for_yes = np.array([given.get(label, 1.0) for label in data.labels])
        return data.weigh(rows, for_yes, np.ones_like(for_yes))
    yes, no = data.targets[rows] >= 0.5, data.targets[rows] < 0.5
    for_yes, for_no = (side.sum(axis=0).clip(1) ** -CLASS_WEIGHTS[choice] for side in (yes, no))
    weights = data.weigh(rows, for_yes, for_no)
    return weights * (weights > 0).sum(axis=0) / weights.sum(axis=0).clip(1e-12)


def _undersampled(targets: NDArray, ratio: float, seed: int) -> NDArray:
    strata, order = strata_of(targets), np.random.default_rng(seed).permutation(len(targets))
    kinds, sizes = np.unique(strata, return_counts=True)
    return np.sort(np.concatenate([order[strata[order] == kind][: int(ratio * sizes.min())] for kind in kinds]))
