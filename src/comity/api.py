"""`train`, `compare` and `evaluate`: from whatever holds the data to results and their files."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from comity.datasets.dataset import Dataset
from comity.datasets.labelled import DataOptions, read_dataset
from comity.datasets.unlabelled import with_unlabelled
from comity.errors import SettingsError, WorseModelError
from comity.experiment import evaluation, holdout
from comity.experiment.comparison import SearchOptions
from comity.experiment.evaluation import Evaluation
from comity.experiment.holdout import Training
from comity.experiment.succession import Succession
from comity.experiment.thresholds import with_goals
from comity.files.locations import in_store, refuse_overwriting
from comity.model.installing import install, installed, ruled_as
from comity.model.model import Model, load
from comity.progress import Progress, silent
from comity.report.censor import Censor
from comity.training.options import Overrides

PathLike = str | os.PathLike[str]


def train(
    data: Any,
    labels: Any = None,
    *,
    learner: str | None = None,
    tune: bool = False,
    grid: Any = None,
    budget: float | None = None,
    output: PathLike | None = None,
    unlabelled: Any = None,
    force: bool = False,
    test_share: float = 0.2,
    sample: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Training:
    """Train a model, measure it on held-out rows, refit it, and save it as `output` if that is given.

    `data` is a file, a data frame, or a Dataset of ours or of Hugging Face's; or texts, with their `labels`.
    `options` are those of `read_dataset`, and the settings of `TextClassifier`. `sample` is a number of rows to use.
    With `tune` or a `grid` it first searches as `compare` does, among all learners unless one is named.

    With `start_from`, `unlabelled` is a file or a column of ordinary texts to rehearse. The model in `output` is kept
    for rolling back, and so are its rules. If the new one is worse, this raises WorseModelError unless `force` is set.

    >>> train("examples/comments.csv", learner="bayes").model.check("Nobody asked you, fool.").prediction
    'rude'
    """
    if output is not None and Path(output).is_dir():
        raise SettingsError(f"{output} is a folder. Give a file name for the model, such as forum.comity.")
    reading, settings = _divided(options)
    dataset = _dataset(data, labels, reading, sample=sample, seed=settings.get("seed", 0))
    overrides = Overrides.of(**settings)
    current = installed(output) if overrides.start_from and output is not None else None
    if overrides.start_from and current:
        overrides = replace(overrides, start_from=ruled_as(overrides.start_from, current))
    if unlabelled is not None:
        if not overrides.start_from:
            raise SettingsError("Unlabelled texts are only for adapting a model: pass --start-from too.")
        dataset = with_unlabelled(dataset, unlabelled)
    refuse_overwriting([] if output is None else [output], dataset.files)
    journal = None if output is None or in_store(output) else Path(output).with_name(f".{Path(output).name}.search")
    search = SearchOptions(learners=[learner] if learner else (), tune=True, grid=grid, budget=budget, journal=journal)
    result = holdout.train(
        dataset,
        overrides,
        learner=learner,
        search=search if tune or grid is not None else None,
        test_share=test_share,
        threads=threads,
        progress=progress,
    )
    if overrides.start_from:
        succession = Succession.of(result, dataset, parent=overrides.start_from, current=current, threads=threads)
        result = replace(result, model=succession.model, notes=succession.notes, succession=succession)
        if current and succession.is_worse and not force:
            raise WorseModelError(
                f"{output} is unchanged, because the new model is worse. {' '.join(succession.objections)} "
                "Save it under another name to try it, or pass --force.",
                result,
            )
    if output is not None:
        (install if overrides.start_from else Model.save)(result.model, output)
    if journal and result.comparison and result.comparison.is_complete:
        shutil.rmtree(journal)
    return result


def compare(
    data: Any,
    labels: Any = None,
    *,
    learners: Sequence[str] = (),
    tune: bool = False,
    grid: Any = None,
    budget: float | None = None,
    output: PathLike | None = None,
    censor: bool | Censor = True,
    command: str | None = None,
    test_share: float = 0.2,
    sample: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Training:
    """Cross-validate learners and vectorisers, then test and refit the best. Arguments are as for `train`.

    `budget` is in seconds. The `output` folder gets best.comity, leaderboard.csv, report.html, its figures and
    report.json; and a journal, from which an interrupted search resumes.
    """
    journal = None if output is None else _folder(output) / ".search"
    learners = [learners] if isinstance(learners, str) else learners
    search = SearchOptions(learners=learners, tune=tune, grid=grid, budget=budget, journal=journal)
    reading, settings = _divided(options)
    dataset = _dataset(data, labels, reading, sample=sample, seed=settings.get("seed", 0))
    _protect(dataset, output)
    result = holdout.train(
        dataset, Overrides.of(**settings), search=search, test_share=test_share, threads=threads, progress=progress
    )
    if output is not None:
        from comity.report.page import write_report

        assert result.evaluation is not None
        result.model.save(Path(output, "best.comity"))
        write_report(
            Path(output),
            result.evaluation,
            comparison=result.comparison,
            saved=result.model,
            data_summary=result.data_summary,
            censor=Censor.of(censor),
            command=command,
            progress=progress,
        )
    return result


def evaluate(
    model: "Model | PathLike",
    data: Any,
    labels: Any = None,
    *,
    precision: Mapping[Any, float] | None = None,
    recall: Mapping[Any, float] | None = None,
    terms: Sequence[str] | None = None,
    output: PathLike | None = None,
    censor: bool | Censor = True,
    command: str | None = None,
    seed: int = 0,
    sample: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Measure a model on labelled texts (the test rows, if there is a split), with a report in `output`.

    `precision` and `recall` map labels to wanted values. The thresholds that reach them are set on the
    file's dev rows, or else on the same rows, and are in the result's `.model`.
    """
    model = load(getattr(model, "model_", model))
    folder = None if output is None else _folder(output)
    reading, unknown = _divided(options)
    everything = _dataset(data, labels, reading, sample=sample, seed=seed)
    _protect(everything, folder)
    if unknown:
        raise SettingsError(f"evaluate has no option {', '.join(unknown)}.")
    rows = everything.split(seed)[1] if everything.has_own_split or everything.per_row.time is not None else everything
    notes = []
    if precision or recall:
        is_dev = everything.per_row.is_dev
        development = np.flatnonzero(() if is_dev is None else is_dev)
        model = with_goals(
            model, everything.take(development) if len(development) else rows, precision or {}, recall or {}
        )
        notes = [
            "Thresholds were set on "
            + ("the dev rows." if len(development) else "these same rows, so expect a little less on new texts.")
        ]
    result = evaluation.evaluate(
        model, rows, terms=[terms] if isinstance(terms, str) else terms, seed=seed, threads=threads
    )
    result = replace(result, notes=result.notes + notes)
    if folder:
        from comity.report.page import write_report

        write_report(
            folder,
            result,
            data_summary=everything.summary(),
            censor=Censor.of(censor),
            command=command,
            progress=progress,
        )
    return result


def _dataset(data: Any, labels: Any, reading: DataOptions, *, sample: int | None, seed: int) -> Dataset:
    if isinstance(data, Dataset):
        if reading or labels is not None:
            raise SettingsError("A Dataset has been read already: give labels and reading options to read_dataset.")
    elif labels is None:
        data = read_dataset(data, **reading)
    else:
        data = Dataset.of(data, labels, **cast(dict[str, Any], reading))  # it refuses the options about files
    return data if sample is None else data.sample(sample, seed)


def _divided(options: dict[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """The options about the data, and the rest."""
    reading = {name: value for name, value in options.items() if name in DataOptions.__optional_keys__}
    return cast(DataOptions, reading), {name: value for name, value in options.items() if name not in reading}


def _protect(dataset: Dataset, folder: PathLike | None) -> None:
    if folder is not None:
        names = ("best.comity", "leaderboard.csv", "report.json", "report.html")
        refuse_overwriting([Path(folder, name) for name in names], dataset.files)


def _folder(path: PathLike) -> Path:
    if in_store(path):
        raise SettingsError("A report needs a folder on this machine. Copy it to the store afterwards.")
    if Path(path).exists() and not Path(path).is_dir():
        raise SettingsError(f"{path} is a file. Give a folder for the report.")
    return Path(path)
