"""Whether an adapted model should take another's place."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from comity.datasets.dataset import Dataset
from comity.experiment import holdout
from comity.experiment.checkup import Figures, Marks, Ordinary, figures, losses
from comity.experiment.tables import Table
from comity.model.installing import ruled_as
from comity.model.model import Model
from comity.progress import Progress, silent
from comity.training.options import Overrides

_ON_MISTAKES = "Most of these labels are the parent's mistakes, so figures on them are far below those on other text."
_TITLES = {
    "right": "held-out labels right",
    "auc": "ROC AUC on them",
    "ordinary_flagged": "ordinary sentences flagged",
    "abuse_flagged": "abusive sentences flagged",
    "unlabelled_flagged": "your unlabelled texts flagged",
}


@dataclass(frozen=True, kw_only=True)
class Succession:
    """An adapted `model` beside its parent. All are measured under the rules of the model that it would replace.

    `current` is that model's figures, where they are not the parent's. `held_out` counts the labels behind them.
    """

    model: Model
    before: Figures
    current: Figures | None
    after: Figures
    held_out: int
    objections: list[str]
    notes: list[str]

    @classmethod
    def of(
        cls, training: holdout.Training, data: Dataset, *, parent: Model, current: Model | None, threads: int | None
    ) -> "Succession":
        rows, trial, model = (
            training.held_out,
            training.evaluation.model if training.evaluation else None,
            training.model,
        )
        if current:
            parent, trial, model = (
                ruled_as(parent, current),
                trial and ruled_as(trial, current),
                ruled_as(model, current),
            )
        ordinary, rival = Ordinary.of(model, data), current or parent
        parents_flags, rivals_flags, flags = (ordinary.flags(each, threads) for each in (parent, rival, model))
        parents_marks, marks = Marks.of(parent, rows, threads), Marks.of(trial, rows, threads) if trial else None
        # A model that was trained on this file has seen the held-out rows, unlike the trial fit.
        has_seen = rival.provenance.get("data", {}).get("source") == data.source
        rivals_marks = None if has_seen else Marks.of(rival, rows, threads)
        objections = [*(losses(model, current) if current else ()), *flags.objections(rivals_flags)]
        if marks and (earlier := rivals_marks or parents_marks):
            objections += marks.objections(earlier)
        is_parent = figures(None, rivals_flags) == figures(None, parents_flags)
        are_mistakes = bool(parents_marks and parents_marks.is_right.mean() < 0.5)
        return cls(
            model=model,
            before=figures(parents_marks, parents_flags),
            current=None if is_parent else figures(rivals_marks, rivals_flags),
            after=figures(marks, flags),
            held_out=len(rows or ()),
            objections=objections,
            notes=training.notes + [_ON_MISTAKES] * are_mistakes,
        )

    @property
    def is_worse(self) -> bool:
        return bool(self.objections)

    def table(self) -> Table:
        models = {"parent": self.before, "current model": self.current, "new model": self.after}
        columns = {name: asdict(own) for name, own in models.items() if own}
        rows = [
            {"": title} | {name: own[figure] for name, own in columns.items()}
            for figure, title in _TITLES.items()
            if getattr(self.after, figure) is not None
        ]
        note = f"{self.held_out:,} labels were held out. " * bool(self.held_out)
        note += "The sentences are model-written." * (self.after.ordinary_flagged is not None)
        return Table("Before and after", rows, note.strip())

    def sentences(self) -> list[str]:
        """The same in plain words, with the notes and the objections."""
        phrases = {
            "right": f"It gets {{:.0%}} of {self.held_out:,} held-out labels right",
            "ordinary_flagged": "It flags {:.1%} of ordinary sentences",
            "abuse_flagged": "It catches {:.0%} of abusive sentences",
            "unlabelled_flagged": "It flags {:.1%} of your unlabelled texts",
        }
        lines = [] if self.held_out else ["There are too few labels to hold any out."]
        for figure, phrase in phrases.items():
            before, after = getattr(self.current or self.before, figure), getattr(self.after, figure)
            if after is not None:
                earlier = "" if before is None else f" (before: {before:.{int('.1' in phrase)}%})"
                lines.append(f"{phrase.format(after)}{earlier}.")
        return [*self.notes, *lines, *self.objections]


def retrain(
    data: Dataset,
    parent: Model,
    *,
    unlabelled: Sequence[str] = (),
    rules: Mapping[str, Any] | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Succession:
    """Adapt a model with the default settings, to take its own place. `unlabelled` is a fair sample of texts.

    Both are measured under a server's `rules`, the arguments of `with_rules`, which the new model does not keep.
    """
    data = replace(data, unlabelled=(*data.unlabelled, *unlabelled))
    training = holdout.train(data, Overrides.of(start_from=parent), threads=threads, progress=progress)
    served = parent.with_rules(**(rules or {}))
    return replace(Succession.of(training, data, parent=parent, current=served, threads=threads), model=training.model)
