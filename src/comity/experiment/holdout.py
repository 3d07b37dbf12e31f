"""From a dataset to a model, with figures from rows that it did not see."""

import html
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from comity.datasets.dataset import Dataset
from comity.errors import DataError
from comity.experiment.comparison import Comparison, SearchOptions, compare
from comity.experiment.evaluation import Evaluation, evaluate
from comity.model.model import Model
from comity.progress import Progress, silent
from comity.training.adaptation.outputs import network_of, shared_targets
from comity.training.adaptation.routes import readable
from comity.training.fitter import Fitter
from comity.training.options import Overrides

if TYPE_CHECKING:
    from comity.experiment.succession import Succession

_FEWEST_TO_TEST = 20


@dataclass(frozen=True, repr=False, kw_only=True)
class Training:
    """`evaluation` is of a fit that left the `held_out` rows out. `model` has since learnt from those too, unless
    they are the file's own test split. Adapting on a handful of rows gives no evaluation.
    `succession` sets an adapted model beside its parent."""

    model: Model
    evaluation: Evaluation | None
    comparison: Comparison | None
    data_summary: list[str]
    held_out: Dataset | None = None
    notes: list[str] = field(default_factory=list)
    succession: "Succession | None" = None

    def __repr__(self) -> str:
        parts = [*self.data_summary, *self.notes, self.comparison and self.comparison.leaderboard, self.evaluation]
        parts += [self.succession.table(), *self.succession.objections] if self.succession else []
        return "\n\n".join(map(str, filter(None, parts)))

    def _repr_html_(self) -> str:
        tables = self.comparison, self.evaluation, self.succession and self.succession.table()
        lines = [*self.data_summary, *self.notes, *(self.succession.objections if self.succession else ())]
        parts = [part._repr_html_() for part in tables if part]
        return "".join([*(f"<p>{html.escape(line)}</p>" for line in lines), *parts])


def train(
    data: Dataset,
    overrides: Overrides,
    *,
    learner: str | None = None,
    search: SearchOptions | None = None,
    test_share: float = 0.2,
    threads: int | None = None,
    progress: Progress = silent,
) -> Training:
    """Fit the `learner`, or else the best settings that a `search` finds."""
    seed, parent, summary, notes = overrides.seed, overrides.start_from, data.summary(), list[str]()
    if parent:
        network_of(parent.pipeline.languages[0])
        data, notes = readable(parent, data)
    training, test = data.split(seed, test_share)
    if search or not parent or shared_targets(parent.decision, data) is None:
        data.require_examples(overrides.folds + 2)
        training.require_examples(overrides.folds)
    elif len(data) < _FEWEST_TO_TEST or not len(test) or not len(training):
        rows = training if data.has_own_split else data
        if not len(rows):
            raise DataError(f"{data.source} has only test rows to learn from. Pass --split none to use them.")
        model = Fitter(rows, threads, progress).fit(overrides.applied_to(learner))
        return Training(model=model, evaluation=None, comparison=None, data_summary=summary, notes=notes)

    comparison = compare(training, overrides, search, threads=threads, progress=progress) if search else None
    settings = comparison.best if comparison else overrides.applied_to(learner)
    model = Fitter(training, threads, progress).fit(settings)
    # A lexicon learnt from a few rows may know hardly a word of the rest, which is no reason to lose the model.
    evaluation = evaluate(model, test, seed=seed, threads=threads, judge=None)
    if not data.has_own_split:
        model = Fitter(data, threads, lambda step, *amounts: progress(f"{step} on all rows", *amounts)).fit(settings)
    figures = {name: round(estimate.value, 4) for name, estimate in evaluation.summary.items()}
    model = replace(model, provenance=model.provenance | {"held_out": {"rows": evaluation.rows} | figures})
    return Training(
        model=model, evaluation=evaluation, comparison=comparison, data_summary=summary, held_out=test, notes=notes
    )
