"""Whether an adapted model should take another's place; putting it there, and rolling back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from comity.datasets.dataset import Dataset
from comity.errors import ModelFileError
from comity.experiment.alignment import aligned
from comity.experiment.ranking import roc_auc
from comity.files.atomic import write_file
from comity.model.model import Model, load
from comity.progress import Progress, silent
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions
from comity.training.rehearsal import sentences

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """One model's figures. One that cannot be had is None."""

    right: float | None
    auc: float | None
    ordinary_flagged: float | None
    abuse_flagged: float | None


@dataclass(frozen=True, kw_only=True)
class Succession:
    model: Model
    before: Figures
    after: Figures
    held_out: int
    objections: list[str]

    @property
    def is_worse(self) -> bool:
        return bool(self.objections)

    def sentences(self) -> list[str]:
        before, after, lines = self.before, self.after, []
        if self.held_out:
            lines.append(
                f"Of {self.held_out:,} held-out labels it gets {after.right:.0%} right; before, {before.right:.0%}."
            )
        if before.ordinary_flagged is not None:
            lines.append(
                f"It flags {after.ordinary_flagged:.1%} of ordinary text; before, {before.ordinary_flagged:.1%}."
            )
        return lines + self.objections


def _figures(trial: Model, model: Model, test: Dataset) -> Figures:
    right = auc = ordinary = abuse = None
    if len(test):
        answers = aligned(test, trial.check_many(test.texts))
        right = float(((answers.predicted == (answers.targets >= 0.5)) | np.isnan(answers.targets)).all(axis=1).mean())
        auc = (harm := answers.harm()) and roc_auc(harm[0], np.nan_to_num(harm[1]))
    if model.decision.can_flag and "en" in model.languages:
        ordinary, abuse = (
            float(np.mean(np.equal(model.check_many(own).flagged, True))) for own in sentences()["en"][1:]
        )
    return Figures(right=right, auc=auc, ordinary_flagged=ordinary, abuse_flagged=abuse)


def retrain(
    data: Dataset,
    parent: Model,
    *,
    unlabelled: Sequence[str] = (),
    threads: int | None = None,
    progress: Progress = silent,
) -> Succession:
    settings = TrainingOptions.of(start_from=parent)
    training, test = data.split(0) if len(data) >= 20 else (data, data.take(np.arange(0)))
    model = Fitter(data, threads, progress).fit(settings)
    trial = Fitter(training, threads, progress).fit(settings) if len(test) else model
    before, after = _figures(parent, parent, test), _figures(trial, model, test)
    is_worse = (after.ordinary_flagged or 0) > (before.ordinary_flagged or 0) + 0.02
    objections = ["It flags too much more ordinary text."] * is_worse
    return Succession(model=model, before=before, after=after, held_out=len(test), objections=objections)


def previous_path(path: PathLike) -> Path:
    """Where `install` keeps the model that it replaced."""
    return Path(f"{path}.previous")


def install(model: Model, path: PathLike) -> Model:
    if Path(path).is_file():
        old = load(path)
        model = replace(model, pipeline=replace(model.pipeline, rules=old.pipeline.rules))
        write_file(previous_path(path), Path(path).read_bytes())
    model.save(path)
    return model


def roll_back(path: PathLike) -> Model:
    if not previous_path(path).is_file():
        raise ModelFileError(f"{path} has no previous model to roll back to.")
    return install(load(previous_path(path)), path)
