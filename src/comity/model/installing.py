"""Putting a model in another's place, and back again."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from comity.errors import ModelFileError
from comity.files.atomic import replacing
from comity.files.locations import open_binary, size_of
from comity.model.model import Model, load
from comity.model.rules import Rules

PathLike = str | os.PathLike[str]


def ruled_as(model: Model, current: Model) -> Model:
    """A model under another's word lists and hint, and the thresholds that an operator may have set."""
    rules = model.pipeline.rules if current.pipeline.rules == Rules() else current.pipeline.rules
    hint = tuple(code for code in rules.languages if code in model.languages)
    rules = replace(rules, block=rules.block if model.decision.can_flag else (), languages=hint)
    decisions = [language.decision for language in model.pipeline.languages]
    if (tuned := current.provenance.get("tuned_thresholds")) is not None:
        chosen = {label: value for label, value in current.thresholds.items() if value != tuned.get(label)}
        chosen = {label: value for label, value in chosen.items() if label in model.labels}
        decisions = [decision.with_thresholds(chosen) for decision in decisions]
    elif _task_of(model) == _task_of(current):
        by_code = {language.code: language.decision for language in current.pipeline.languages}
        decisions = [by_code.get(language.code, current.decision) for language in model.pipeline.languages]
    return replace(model, pipeline=model.pipeline.ruled(rules, decisions))


def _task_of(model: Model) -> tuple[object, ...]:
    return model.decision.kind, model.labels, model.decision.label_values, model.decision.harmless_label


def installed(path: PathLike) -> Model | None:
    """The model in a file, if there is one."""
    try:
        return load(Path(path))
    except ModelFileError:
        return None


def previous_path(path: PathLike) -> str:
    """Where `install` keeps the model that it replaced."""
    return f"{os.fspath(path)}.previous"


def has_previous(path: PathLike) -> bool:
    return size_of(previous_path(path)) is not None


def install(model: Model, path: PathLike) -> Model:
    """Save a model under the rules of the one in that file, which is kept. Returns what was saved."""
    if (current := installed(path)) is None:
        model.save(path)
        return model
    model = ruled_as(model, current)
    # Both are on the disk before either takes its name, so a full disk loses neither.
    with replacing(path) as new, replacing(previous_path(path)) as old:
        model.save(new)
        with open_binary(path) as file:
            old.write_bytes(file.read())
        if Path(path).is_file():
            shutil.copymode(path, old)
    return model


def roll_back(path: PathLike) -> Model:
    """Swap a model with the one that it replaced, keeping today's rules. Doing it again swaps them back."""
    if not has_previous(path):
        raise ModelFileError(
            f"{path} has no previous model. `comity train --start-from` keeps one when it replaces a file."
        )
    return install(load(previous_path(path)), path)
