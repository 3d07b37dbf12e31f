"""Trying settings by cross-validation, within a time budget and with a journal to resume from."""

import hashlib
import itertools
import json
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from comity import __version__
from comity.compiled.threads import thread_count, thread_map
from comity.datasets.dataset import Dataset
from comity.errors import SettingsError
from comity.files.atomic import replacing
from comity.progress import Progress
from comity.text.packing import TextColumn
from comity.training import metrics
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions

Item = TypeVar("Item")
_TIMED_TEXTS = 2000


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`predicted` has a column per label for the held-out `rows`. `value` is the measure being optimised."""

    settings: TrainingOptions | None
    rows: NDArray
    predicted: NDArray
    value: float
    fit_seconds: float
    texts_per_second: float


class Search:
    def __init__(
        self,
        data: Dataset,
        measure: str,
        *,
        budget: float | None,
        journal: Path | None,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.data, self.measure, self.journal, self.progress = (data, metrics.Measure.parse(measure), journal, progress)
        groups = None if data.per_row.group is None else hashlib.sha256(data.units.tobytes()).hexdigest()
        self.decision, self._about_data = data.decision, [data.fingerprint, data.harmless, groups]
        self.decision.column(self.measure.label or data.labels[0])
        self.deadline = time.monotonic() + (math.inf if budget is None else budget)
        self.trials: dict[str, Trial] = {}
        self.ran_out_of_time = False
        # Candidates run side by side, unless the corpus is large enough for their matrices to crowd memory.
        is_small = sum(map(len, data.texts)) < 30_000_000
        self._threads = thread_count(threads) if is_small else 1
        self.fitter = Fitter(data, 1 if is_small else threads, keep_matrices=3 * (self._threads + 1) * is_small)
        self._is_stopping = threading.Event()

    def each(self, step: str, work: Callable[[Item], Trial | None], items: Sequence[Item]) -> list[Trial]:
        """The trials that `work` gives for the items, leaving out those that time did not allow."""
        done = itertools.count(1)

        def counted(item: Item) -> Trial | None:
            trial = work(item)
            self.progress(step, next(done), len(items))
            return trial

        self.progress(step, 0, len(items))
        with threadpool_limits(1, "blas"):
            return list(filter(None, thread_map(counted, items, self._threads, on_failure=self._is_stopping.set)))

    def trial(self, settings: TrainingOptions, in_any_case: bool = False) -> Trial | None:
        """Cross-validate the settings, unless that was done before or the time is up."""
        described = json.dumps([__version__, self._about_data, settings.described()])
        key = hashlib.sha256(described.encode()).hexdigest()[:24]
        entry = self.journal and self.journal / f"{key}.npz"
        if key in self.trials:
            return self.trials[key]
        if entry and entry.exists():
            with np.load(entry) as saved:
                results = dict(saved)
        elif self._is_stopping.is_set() or (time.monotonic() > self.deadline and not in_any_case):
            self.ran_out_of_time = True
            return None
        else:
            results = self._run(settings)
            if entry:
                with replacing(entry) as scratch, scratch.open("wb") as file:
                    np.savez_compressed(file, **results)
        self.trials[key] = self._judged(settings, results["rows"], results["predicted"], *results["timings"].tolist())
        return self.trials[key]

    def climb(self, start: Trial, grid: Mapping[str, Sequence[Any]]) -> Trial:
        """Try each value of one setting at a time, keeping what helps. The last setting, which is the learner's
        main one, goes both first and last."""
        best = start
        for name in [*list(grid)[-1:], *grid]:
            assert best.settings is not None
            trials = [self.trial(best.settings.changed(**{name: value})) for value in grid[name]]
            best = max([best, *filter(None, trials)], key=lambda trial: trial.value)
        return best

    def baseline(self) -> Trial:
        """Always the commonest answer."""
        answer = self.data.commonest_answer()
        return self._judged(None, np.arange(len(self.data)), np.tile(answer, (len(self.data), 1)), 0, 0)

    def cases(self, trial: Trial) -> NDArray:
        return metrics.outcomes(self.data.targets[trial.rows], trial.predicted)

    def _judged(
        self, settings: TrainingOptions | None, rows: NDArray, predicted: NDArray, seconds: float, rate: float
    ) -> Trial:
        counts = metrics.tally(metrics.outcomes(self.data.targets[rows], predicted), self.data.weights[rows])
        return Trial(
            settings=settings,
            rows=rows,
            predicted=predicted,
            value=float(self.measure(counts, self.decision)),
            fit_seconds=seconds,
            texts_per_second=rate,
        )

    def _run(self, settings: TrainingOptions) -> dict[str, Any]:
        held_out = self.fitter.cross_validate(settings)
        predicted = np.empty((len(held_out.rows), len(self.data.labels)), np.bool_)
        # A fold's calibration and thresholds come from the other folds. A single fold is halved for that.
        folds = held_out.folds if held_out.folds.any() else self.data.units[held_out.rows] % 2
        for fold in np.unique(folds):
            inside = folds == fold
            calibration, decision = self.fitter.finish(settings, held_out.rows[~inside], held_out.margins[~inside])
            predicted[inside] = decision.predicted(decision.choose(calibration(held_out.margins[inside])))

        scorer, texts = (
            held_out.fit.export(),
            TextColumn([self.data.texts[row] for row in held_out.rows[-_TIMED_TEXTS:]]),
        )
        scorer.margins(settings.tokeniser(texts.pack(range(1))[0]))  # builds the look-up tables
        started = time.perf_counter()
        for packed in texts.pack(range(len(texts))):
            scorer.margins(settings.tokeniser(packed))
        timings = np.array([held_out.seconds, len(texts) / (time.perf_counter() - started)])
        order = np.argsort(held_out.rows)
        return {"rows": held_out.rows[order].astype(np.int32), "predicted": predicted[order], "timings": timings}


def read_grid(grid: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, list[Any]]:
    """A grid from a mapping, from JSON, or from a file of JSON."""
    try:
        if not isinstance(grid, Mapping):
            grid = json.loads(
                grid if isinstance(grid, str) and grid.lstrip().startswith("{") else Path(grid).read_bytes()
            )
        return {
            name: list(values) if isinstance(values, list | np.ndarray) else [values] for name, values in grid.items()
        }
    except (OSError, ValueError, AttributeError) as error:
        raise SettingsError(f'The grid must be JSON such as {{"C": [0.1, 1]}}, or a file of it: {error}') from None
