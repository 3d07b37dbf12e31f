"""Everything that decides how a model is trained, as one flat set of options."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from comity.errors import SettingsError
from comity.features.options import FeatureOptions
from comity.model.model import Model, load
from comity.text.tokens import Tokeniser
from comity.training.learners import learner_named
from comity.training.metrics import Measure

CLASS_WEIGHTS = {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}
"""The power of a class's rarity by which its rows are weighted."""
FEATURE_OPTIONS = tuple(option.name for option in fields(FeatureOptions))
_MEANINGFUL = frozenset("you your yours yourself yourselves no not nor never".split())  # noqa: SIM905


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Build one with `TrainingOptions.of`. docs/training.md explains each option."""

    learner: str = "svm"
    params: dict[str, Any] = field(default_factory=dict)
    tokeniser: Tokeniser = Tokeniser()
    features: FeatureOptions = FeatureOptions()
    class_weight: str | dict[str, float] = "sqrt"
    undersample: float | None = None
    textbook: bool = False
    measure: str = "macro-f1"
    folds: int = 3
    seed: int = 0
    start_from: Model | None = None

    @classmethod
    def of(cls, learner: str | None = None, start_from: Any = None, **options: Any) -> "TrainingOptions":
        """A learner's defaults, changed by any options: settings, or the learner's own parameters."""
        if start_from is not None and learner not in (None, "network"):
            raise SettingsError(f"start_from adapts a network, so it cannot go with the learner {learner!r}.")
        name = learner or ("svm" if start_from is None else "network")
        parent = None if start_from is None else load(start_from)
        tokeniser = parent.tokeniser if parent else Tokeniser()
        base = cls(learner=name, params=dict(learner_named(name).params), tokeniser=tokeniser, start_from=parent)
        defaults = learner_named(name).defaults | (learner_named(name).adapting if parent else {})
        if options.get("textbook"):
            defaults |= {"class_weight": "none"} | ({"bayes_prior": 0} if "bayes_prior" in base.params else {})
        return base.changed(**defaults | options)

    def changed(self, params: Mapping[str, Any] | None = None, **options: Any) -> "TrainingOptions":
        options |= params or {}
        learner, own = learner_named(self.learner), {}
        for name, value in options.items():
            if name in self.params:
                own[name] = _like(learner.params[name], value, name)
            elif name in FEATURE_OPTIONS and not learner.uses_features:
                raise SettingsError(f"The {self.learner} learner reads whole texts, so it takes no {name}.")
            elif name not in (*FEATURE_OPTIONS, *_TOKENISER_OPTIONS, *_PLAIN_OPTIONS):
                raise SettingsError(
                    f"{name!r} is no setting, and no parameter of {self.learner}: {', '.join(self.params)}."
                )
        tokeniser = replace(
            self.tokeniser,
            **{_TOKENISER_OPTIONS[name]: options[name] for name in _TOKENISER_OPTIONS if name in options},
        )
        if self.start_from and tokeniser != self.tokeniser:
            raise SettingsError("An adapted model keeps its parent's tokeniser: drop token_pattern and keep_accents.")
        features = {name: _feature_value(name, options[name], tokeniser) for name in FEATURE_OPTIONS if name in options}
        plain = {name: options[name] for name in _PLAIN_OPTIONS if name in options}
        return replace(
            self, params=self.params | own, tokeniser=tokeniser, features=replace(self.features, **features), **plain
        )

    def __post_init__(self) -> None:
        Measure.parse(self.measure)
        if isinstance(self.class_weight, Mapping):
            object.__setattr__(
                self, "class_weight", {str(label): float(weight) for label, weight in self.class_weight.items()}
            )
        elif self.class_weight is None:
            object.__setattr__(self, "class_weight", "none")
        elif self.class_weight not in CLASS_WEIGHTS:
            raise SettingsError(
                f"class_weight must be {', '.join(CLASS_WEIGHTS)} or a weight per class; got {self.class_weight!r}."
            )
        if self.undersample is not None and self.undersample < 1:
            raise SettingsError(
                f"undersample is the most rows per row of the rarest class: 1 or more, not {self.undersample}."
            )
        if self.folds < 2 or self.seed < 0:
            raise SettingsError("folds must be 2 or more, and seed 0 or more.")

    def described(self) -> dict[str, Any]:
        """The options in force, fit for JSON."""
        features = {
            name: getattr(self.features, name) for name in FEATURE_OPTIONS if learner_named(self.learner).uses_features
        }
        text = {name: getattr(self.tokeniser, attribute) for name, attribute in _TOKENISER_OPTIONS.items()}
        parent = {"start_from": self.start_from.fingerprint[:16]} if self.start_from else {}
        return {
            "learner": self.learner,
            **features,
            **text,
            **self.params,
            **{name: getattr(self, name) for name in _PLAIN_OPTIONS},
            **parent,
        }


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the user set, before any learner's defaults fill in the rest. A search varies only the rest."""

    start_from: Model | None
    settings: Mapping[str, Any]
    params: Mapping[str, Any]

    @classmethod
    def of(cls, *, start_from: Any = None, params: Mapping[str, Any] | None = None, **settings: Any) -> "Overrides":
        return cls(start_from=None if start_from is None else load(start_from), settings=settings, params=params or {})

    @property
    def seed(self) -> int:
        return self.settings.get("seed", TrainingOptions.seed)

    @property
    def folds(self) -> int:
        return self.settings.get("folds", TrainingOptions.folds)

    def applied_to(self, learner: str | None) -> TrainingOptions:
        return TrainingOptions.of(learner, self.start_from, params=self.params, **self.settings)


_TOKENISER_OPTIONS = {"token_pattern": "pattern", "keep_accents": "keep_accents"}
_SHARES = {"max_samples": 1, "subsample": 1, "colsample_bytree": 1, "dropout": 0.9}
_PLAIN_OPTIONS = ("class_weight", "undersample", "textbook", "measure", "folds", "seed")


def _like(default: Any, value: Any, name: str) -> Any:
    """A parameter's value as a plain Python value of its default's kind."""
    if isinstance(default, str) or (value is None and default is None):
        return value if value is None else str(value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = -1
    is_count = not isinstance(default, float)
    can_be_zero = name in ("alpha", "bayes_prior", "dropout", "word_dropout", "max_columns")
    if not (0 < number < float("inf") or (number == 0 and can_be_zero)) or (is_count and number % 1):
        raise SettingsError(f"{name} must be a positive {'whole ' * is_count}number; got {value!r}.")
    if name in _SHARES and number > _SHARES[name]:
        raise SettingsError(f"{name} is a share, so at most {_SHARES[name]}; got {value!r}.")
    return int(number) if is_count else number


def _feature_value(name: str, value: Any, tokeniser: Tokeniser) -> Any:
    if name == "lemmas":
        return "en" if value is True else None if value in (False, "none") else value
    if name == "stop_words":
        return tuple(sorted({token for word in _stop_words(value) for token in tokeniser.split(word)}))
    if name == "char_ngrams" and value in (None, "none", 0):
        return None
    if name in ("ngrams", "char_ngrams"):
        parts = value.split("-") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
        try:
            sizes = [int(size) for size in parts]
            return (1, *sizes) if len(sizes) == 1 else (sizes[0], *sizes[1:2])
        except (TypeError, ValueError, IndexError):
            raise SettingsError(f"{name} must be a range such as 1-2; got {value!r}.") from None
    return _like(1, value, name) if name == "min_df" else value


def _stop_words(choice: Any) -> Iterable[str]:
    if choice in (None, "none"):
        return ()
    if choice == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS - _MEANINGFUL
    if not isinstance(choice, str | os.PathLike):
        return choice
    if not Path(choice).is_file():
        raise SettingsError(f"stop_words must be none, english, or a file of words; there is no file {choice}.")
    from comity.files.reading import read_lines

    return read_lines(choice)
