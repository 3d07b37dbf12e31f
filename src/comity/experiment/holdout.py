"""From a dataset to a model, with figures from rows that it did not see."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from comity.datasets.dataset import Dataset
from comity.errors import DataError
from comity.experiment.comparison import Comparison, compare
from comity.experiment.evaluation import Evaluation, evaluate
from comity.model.model import Model, load
from comity.progress import Progress, silent
from comity.training.adaptation import shared_labels
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions

_FEWEST_TO_TEST = 20


@dataclass(frozen=True, repr=False)
class Training:
    """`evaluation` is of a fit that held the test rows out. `model` has since learnt from those too, unless
    they are the file's own test split. Adapting on a handful of rows gives no evaluation."""

    model: Model
    evaluation: Evaluation | None
    comparison: Comparison | None
    data_summary: list[str]

    def __repr__(self) -> str:
        parts = [*self.data_summary, self.comparison and self.comparison.leaderboard, self.evaluation]
        return "\n\n".join(map(str, filter(None, parts)))

    def _repr_html_(self) -> str:
        parts = [part._repr_html_() for part in (self.comparison, self.evaluation) if part]
        return "".join([*(f"<p>{html.escape(line)}</p>" for line in self.data_summary), *parts])


def train(
    data: Dataset,
    options: Mapping[str, Any],
    *,
    search: Mapping[str, Any] | None = None,
    test_share: float = 0.2,
    threads: int | None = None,
    progress: Progress = silent,
) -> Training:
    """Fit with `options`, or with the best settings that `compare` finds given the arguments in `search`."""
    seed, options = options.get("seed", 0), dict(options)
    if "start_from" in options:
        options["start_from"] = load(options["start_from"])
    training, test = data.split(seed, test_share)
    if search is not None or "start_from" not in options or not shared_labels(options["start_from"], data):
        data.require_examples(options.get("folds", 3) + 2)
        training.require_examples(options.get("folds", 3))
    elif len(data) < _FEWEST_TO_TEST or not len(test) or not len(training):
        rows = training if data.has_own_split else data
        if not len(rows):
            raise DataError(f"{data.source} has only test rows to learn from. Pass --split none to use them.")
        return Training(Fitter(rows, threads, progress).fit(TrainingOptions.of(**options)), None, None, data.summary())

    comparison = None if search is None else compare(training, options, **search, threads=threads, progress=progress)
    settings = comparison.best if comparison else TrainingOptions.of(**options)
    model = Fitter(training, threads, progress).fit(settings)
    evaluation = evaluate(model, test, seed=seed, threads=threads)
    if not data.has_own_split:
        model = Fitter(data, threads, lambda step, *amounts: progress(f"{step} on all rows", *amounts)).fit(settings)
    held_out = {"rows": len(test)} | {name: round(estimate.value, 4) for name, estimate in evaluation.summary.items()}
    return Training(
        replace(model, provenance=model.provenance | {"held_out": held_out}), evaluation, comparison, data.summary()
    )
