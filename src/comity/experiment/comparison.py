"""Which learner and settings suit a dataset best."""

import html
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from comity.datasets.dataset import Dataset
from comity.errors import SettingsError
from comity.experiment.evaluation import Confusion
from comity.experiment.search import Search, Trial, read_grid
from comity.experiment.tables import Table
from comity.experiment.uncertainty import Bootstrap, estimate
from comity.model.model import english
from comity.progress import Progress, silent
from comity.training import metrics
from comity.training.learners import NAMES, learner_named
from comity.training.options import FEATURE_OPTIONS, Overrides, TrainingOptions
from comity.wording import counted

DEFAULT_LEARNERS = tuple(name for name in NAMES if name != "transformer")
DEFAULT_BUDGET = 600.0
_WEIGHTINGS = ("log-tfidf", "counts")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """With `tune`, each learner and vectoriser climbs its own grid. A user's `grid` is tried in full."""

    learners: Sequence[str] = ()
    tune: bool = False
    grid: Any = None
    budget: float | None = None
    """In seconds."""
    journal: Path | None = None
    """A folder of finished trials, from which an interrupted search resumes."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    """All figures come from cross-validation on the training rows. `best` heads the leaderboard."""

    best: TrainingOptions
    measure: str
    leaderboard: Table
    tuning: Table | None
    confusions: dict[str, list[Confusion]]
    """Of each learner's best entry."""
    notes: list[str]
    is_complete: bool

    def tables(self) -> list[Table]:
        return [self.leaderboard, *filter(None, [self.tuning])]

    def _repr_html_(self) -> str:
        return "".join(
            [*(f"<p>{html.escape(note)}</p>" for note in self.notes), *(table._repr_html_() for table in self.tables())]
        )


def compare(
    data: Dataset, overrides: Overrides, plan: SearchOptions, *, threads: int | None = None, progress: Progress = silent
) -> Comparison:
    """Cross-validate learners × vectorisers × lemmas, then tune as planned. Whatever `overrides` sets is not varied."""
    options, parent = {**overrides.settings, **overrides.params}, overrides.start_from
    grid = None if plan.grid is None else read_grid(plan.grid)
    learners = plan.learners or (("network",) if parent else DEFAULT_LEARNERS)
    bases = [TrainingOptions.of(learner, parent, **_for_learner(options, learner, learners)) for learner in learners]
    budget = DEFAULT_BUDGET if plan.budget is None and plan.tune and grid is None else plan.budget
    search = Search(data, bases[0].measure, budget=budget, journal=plan.journal, threads=threads, progress=progress)

    is_english = english().share_read(search.fitter.texts.corpus(bases[0].tokeniser)) > 0.9
    axes = {"lemmas": (None, "en") if is_english else (None,), "weighting": _WEIGHTINGS}
    axes = {name: values for name, values in axes.items() if name not in options and name not in (grid or {})}
    # Candidates that share matrices stand together.
    candidates = [
        base.changed(**_for_learner(choice, base.learner))
        for index, choice in enumerate(_combinations(axes))
        for base in bases
        if index == 0 or learner_named(base.learner).uses_features
    ]
    defaults = search.each("Comparing", lambda settings: search.trial(settings, settings is candidates[0]), candidates)
    starts = _best_of_each(defaults, lambda trial: _name(trial, lemmas=False))

    tuned: list[Trial] = []
    if grid is not None:
        points = [
            _settings(start).changed(**point)
            for start in starts
            for point in _combinations(_for_learner(grid, _settings(start).learner, learners))
        ]
        points.sort(
            key=lambda settings: (
                repr(settings.features.char_ngrams),
                settings.features.ngrams[::-1],
                repr(settings.features),
            )
        )
        tuned = _best_of_each(
            search.each("Searching the grid", search.trial, points), lambda trial: _name(trial, lemmas=False)
        )
    elif plan.tune:

        def climb(start: Trial) -> Trial:
            own = learner_named(_settings(start).learner).grid
            return search.climb(start, {name: values for name, values in own.items() if name not in options})

        tuned = search.each("Tuning", climb, starts)
    return _summarised(search, defaults, starts, tuned, bases[0].seed)


def _for_learner(options: Mapping[str, Any], learner: str, rivals: Sequence[str] = ()) -> dict[str, Any]:
    """The options less those that are plainly meant for other learners."""

    def takes(name: str, option: str) -> bool:
        return option in learner_named(name).params or (option in FEATURE_OPTIONS and learner_named(name).uses_features)

    def is_for_others(option: str) -> bool:
        return any(takes(rival, option) for rival in rivals) if rivals else option in FEATURE_OPTIONS

    return {option: value for option, value in options.items() if takes(learner, option) or not is_for_others(option)}


def _combinations(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if empty := [name for name, values in axes.items() if not values]:
        raise SettingsError(f"The grid has no values for {', '.join(empty)}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _settings(trial: Trial) -> TrainingOptions:
    assert trial.settings is not None
    return trial.settings


def _name(trial: Trial, lemmas: bool = True, is_tuned: bool = False) -> str:
    if (settings := trial.settings) is None:
        return "majority class"
    features = [settings.features.weighting] + ["lemmas"] * bool(lemmas and settings.features.lemmas)
    details = features * learner_named(settings.learner).uses_features + ["tuned"] * is_tuned
    return settings.learner + f" ({', '.join(details)})" * bool(details)


def _best_of_each(trials: list[Trial], group: Any) -> list[Trial]:
    """Best first."""
    best: dict[str, Trial] = {}
    for trial in sorted(trials, key=lambda trial: -trial.value):
        best.setdefault(group(trial), trial)
    return list(best.values())


def _summarised(
    search: Search, defaults: list[Trial], starts: list[Trial], tuned: list[Trial], seed: int
) -> Comparison:
    data, decision, measure = search.data, search.decision, search.measure
    title = {"macro-f1": "macro-F1", "balanced-accuracy": "balanced accuracy"}.get(measure.name, measure.name)
    entries = {_name(trial): trial for trial in defaults}
    entries |= {_name(trial, is_tuned=True): trial for trial in tuned if all(trial is not other for other in defaults)}
    entries = dict(sorted(entries.items(), key=lambda entry: -entry[1].value))
    best_name, best = next(iter(entries.items()))
    rarest = min(data.counts, key=data.counts.__getitem__)

    rows: list[dict[str, Any]] = []
    bootstrap = Bootstrap(data, seed)
    for name, trial in (entries | {"majority class": search.baseline()}).items():
        cases = search.cases(trial)
        counts, draws = metrics.tally(cases, data.weights[trial.rows]), bootstrap.tallies(cases, trial.rows)
        # The same draws judge both models, so what they get right together cancels out.
        shared, own, its = np.intersect1d(trial.rows, best.rows, return_indices=True)
        ours, theirs = (bootstrap.tallies(each, shared) for each in (cases[own], search.cases(best)[its]))
        rows.append(
            {
                "model": name,
                title: estimate(trial.value, measure(bootstrap.for_all_labels(draws), decision)),
                "ties best": bool(np.quantile(measure(theirs, decision) - measure(ours, decision), 0.025) <= 0),
            }
            | ({} if title == "accuracy" else {"accuracy": float(metrics.Measure("accuracy")(counts, decision))})
            | {
                f"precision {rarest}": float(metrics.precision(counts)[decision.column(rarest)]),
                f"recall {rarest}": float(metrics.recall(counts)[decision.column(rarest)]),
                "fit seconds": trial.fit_seconds if trial.settings else None,
                "texts a second": int(float(f"{trial.texts_per_second:.2g}")) if trial.settings else None,
            }
        )

    candidates = counted(len(search.trials), "candidate")
    notes = [f"Best of {candidates} by cross-validated {title}: {best_name}, at {best.value:.3f}."]
    if ties := [row["model"] for row in rows[1:] if row["ties best"]]:
        more = f" and {len(ties) - 3} more" if len(ties) > 3 else ""
        notes.append(f"These rows cannot tell it apart from: {'; '.join(ties[:3])}{more}.")
    if search.ran_out_of_time:
        notes.append("The time budget ran out before the search ended. The same command goes on from here.")
    by_learner = _best_of_each(list(entries.values()), lambda trial: _settings(trial).learner)
    names = {id(trial): name for name, trial in entries.items()}
    weights = data.per_row.weight
    confusions = {
        names[id(trial)]: Confusion.all_of(
            data.targets[trial.rows], trial.predicted, decision, None if weights is None else weights[trial.rows]
        )
        for trial in by_learner
    }
    note = f"Cross-validated on {len(data):,} training rows, with 95% intervals. Speed is on one core."
    return Comparison(
        best=_settings(best),
        measure=title,
        leaderboard=Table("Leaderboard", rows, note),
        tuning=_tuning(starts, tuned),
        confusions=confusions,
        notes=notes,
        is_complete=not search.ran_out_of_time,
    )


def _tuning(starts: list[Trial], tuned: list[Trial]) -> Table | None:
    rows = []
    for trial in sorted(tuned, key=lambda trial: -trial.value):
        same_learner = [start for start in starts if _settings(start).learner == _settings(trial).learner]
        start = next((start for start in same_learner if _name(start, False) == _name(trial, False)), same_learner[0])
        before, after = _settings(start).described(), _settings(trial).described()
        changes = ", ".join(f"{name} {written(value)}" for name, value in after.items() if before[name] != value)
        rows.append({"model": _name(trial), "default": start.value, "tuned": trial.value, "changes": changes or "none"})
    return Table("Default against tuned", rows) if rows else None


def written(value: Any) -> str:
    """A setting's value as it is typed on the command line."""
    if isinstance(value, tuple | list):
        return (
            "-".join(map(str, value))
            if value and isinstance(value[0], int)
            else f"{len(value)} words"
            if value
            else "none"
        )
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
