"""comity train, comity rollback, comity compare, comity evaluate."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from comity.cli import options
from comity.cli.options import Json, Labelling, ModelName, Settings, Threads, listing, pairs, ruled_model, with_groups
from comity.cli.terminal import progress_bar, say, show
from comity.errors import WorseModelError
from comity.training.learners import NAMES

if TYPE_CHECKING:
    from comity.datasets.dataset import Dataset
    from comity.experiment.holdout import Training
    from comity.report.censor import Censor

Files = Annotated[
    list[str], Argument(metavar="FILE...", help="Labelled files, globs or folders; '-' is standard input.")
]
_GROUPS: dict[str, Any] = {"labelling": Labelling, "reading": options.reading}


def _dataset(files: list[str], labelling: Labelling, reading: dict[str, Any], seed: int) -> "Dataset":
    from comity.datasets.labelled import read_dataset

    data = read_dataset(files, **labelling.keywords(), **reading)
    if labelling.sample is not None:
        data = data.sample(labelling.sample, seed)
    for line in data.summary():
        say(line)
    return data


def _show_training(result: "Training") -> None:
    for note in result.notes:
        say(note)
    if result.comparison:
        for table in result.comparison.tables():
            show(table)
        for note in result.comparison.notes:
            say(note)
    for table in result.evaluation.overview() if result.evaluation else ():
        if table.title != "Scores":
            show(table)
    for note in (
        result.evaluation.notes if result.evaluation else ["Too few rows to hold any out, so there are no figures."]
    ):
        say(note)
    if result.succession and (table := result.succession.table()).rows:
        show(table)
    if not result.model.decision.can_flag:
        say(
            "No class is plainly harmless, so this model flags nothing. To have `flagged`, train with --harmless CLASS."
        )


def _command() -> str:
    return shlex.join(["comity", *sys.argv[1:]])


@with_groups(**_GROUPS, settings=Settings)
def train(
    files: Files,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="Where to save the model.")],
    labelling: Labelling,
    reading: dict[str, Any],
    settings: Settings,
    learner: Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(NAMES)}. Default: svm.")] = None,
    unlabelled: Annotated[
        str | None,
        Option(metavar="FILE", help="With --start-from: ordinary texts of yours, to keep false alarms down."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="With --start-from: replace --output even with a worse model.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Train a model, print its figures on held-out rows, then refit it and save it.

    \b
    Examples:
      comity train comments.csv --output forum.comity
      comity train tweets.csv --text tweet --label class --names 0=hate,1=offensive,2=neither --tune -o m.comity
      comity train feedback.db --start-from default --output live.comity
    """
    from comity import api
    from comity.model.installing import has_previous

    options.refuse_data_name(output)
    keywords = settings.keywords()
    data = _dataset(files, labelling, reading, settings.seed or 0)
    keywords |= {"learner": learner, "unlabelled": unlabelled, "force": force, "threads": threads}
    try:
        with progress_bar() as progress:
            result = api.train(data, output=output, progress=progress, **keywords)
    except WorseModelError as refusal:
        _show_training(refusal.training)
        raise
    _show_training(result)
    for objection in result.succession.objections if result.succession else ():
        say(f"Warning: {objection}")
    say(f"Saved {output}.")
    if result.succession and has_previous(output):
        say(f"To go back to the model before: {shlex.join(['comity', 'rollback', output])}")


def rollback(
    file: Annotated[str, Argument(metavar="FILE", help="A model that `train --start-from` replaced.")],
) -> None:
    """Put back the model that a file held before, under the file's current rules. Run it again to undo that.

    \b
    Example:
      comity rollback live.comity
    """
    from comity.model.installing import previous_path, roll_back

    roll_back(file)
    say(f"Rolled back {file}. The model that it held is now {previous_path(file)}.")


@with_groups(**_GROUPS, settings=Settings, masking=options.censoring)
def compare(
    files: Files,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the report and the best model.")
    ],
    labelling: Labelling,
    reading: dict[str, Any],
    settings: Settings,
    masking: "Censor",
    learner: Annotated[
        list[str] | None, Option(metavar="NAME", help="The learners to compare. Default: all but transformer.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Compare learners and vectorisers, save the best model, and write a report.

    An interrupted search resumes when run again with the same --output.

    \b
    Examples:
      comity compare comments.csv --output out
      comity compare tweets.csv --text tweet --label class --tune --budget 120 --output out
    """
    from comity import api

    keywords = settings.keywords()
    data = _dataset(files, labelling, reading, settings.seed or 0)
    with progress_bar() as progress:
        result = api.compare(
            data,
            learners=listing(learner),
            output=output,
            censor=masking,
            command=_command(),
            threads=threads,
            progress=progress,
            **keywords,
        )
    _show_training(result)
    say(f"Saved {output / 'best.comity'}. The report is {output / 'report.html'}.")


@with_groups(**_GROUPS, rules=options.rules, masking=options.censoring)
def evaluate(
    files: Files,
    labelling: Labelling,
    reading: dict[str, Any],
    rules: dict[str, Any],
    masking: "Censor",
    model: ModelName = "default",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write a report into this folder.")
    ] = None,
    as_json: Json = False,
    precision: Annotated[
        list[str] | None, Option(metavar="LABEL=P", help="Find the threshold with this precision.")
    ] = None,
    recall: Annotated[list[str] | None, Option(metavar="LABEL=R", help="Find the threshold with this recall.")] = None,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Save the model with those thresholds.")] = None,
    terms: Annotated[list[str] | None, Option(metavar="WORD", help="Your own identity terms.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="For the bootstrap and --sample.")] = 0,
    threads: Threads = None,
) -> None:
    """Measure a model on labelled texts: the test rows if there is a split, or else all.

    \b
    Examples:
      comity evaluate comments.csv --output report
      comity evaluate new.csv --model forum.comity --precision rude=0.9 --save-model forum.comity
    """
    from comity import api
    from comity.files.locations import refuse_overwriting
    from comity.report.numbers import censored_audit, evaluation_numbers

    if save_model:
        options.refuse_data_name(save_model)
    loaded = ruled_model(model, rules)
    goals = {"precision": pairs(precision, "--precision", float), "recall": pairs(recall, "--recall", float)}
    data, chosen = _dataset(files, labelling, reading, seed), options.given(terms=listing(terms), **goals)
    if save_model:
        refuse_overwriting([save_model], data.files)
    with progress_bar() as progress:
        result = api.evaluate(
            loaded,
            data,
            output=output,
            censor=masking,
            command=_command(),
            seed=seed,
            threads=threads,
            progress=progress,
            **chosen,
        )
    if as_json:
        print(json.dumps(evaluation_numbers(result, masking)))
    else:
        groups, findings = censored_audit(result, masking)
        for table in replace(result, groups=groups).tables():
            show(table)
        for finding in findings:
            say(finding)
    for note in result.notes:
        say(note)
    if save_model:
        result.model.save(save_model)
        say(f"Saved {save_model}.")
    if output:
        say(f"The report is {output / 'report.html'}.")
