"""A model as the contents of its file, and back again from every released format. See docs/reference.md."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec
import numpy as np

from comity.compiled.arrays import Arrays, require
from comity.model.calibration import Calibration
from comity.model.decision import DECISIONS, ClassDecision
from comity.model.identifier import ONE_LANGUAGE, Identifier
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.pipeline import Pipeline
from comity.model.rules import Rules
from comity.model.scorers import scorer_class
from comity.model.storage import Contents
from comity.text.tokens import Tokeniser


@dataclass(frozen=True, kw_only=True)
class _ScorerEntry:
    kind: str
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _LanguageEntry:
    """`scorer` and `lexicon` name parts, whose arrays are "part/array". Several languages need a part "identifier"."""

    code: str | None
    scorer: str
    lexicon: str | None
    calibration: Calibration
    thresholds: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class _Description:
    """The JSON part of a model file."""

    tokeniser: Tokeniser
    decision: dict[str, Any]
    by_passage: bool
    scorers: dict[str, _ScorerEntry]
    languages: list[_LanguageEntry]
    rules: Rules
    provenance: dict[str, Any]


def contents_of(pipeline: Pipeline, provenance: dict[str, Any]) -> Contents:
    names: dict[int, str] = {}
    scorers, languages, parts = {}, [], {}
    if len(pipeline.languages) > 1:
        parts["identifier"] = pipeline.identifier.arrays()
    for number, language in enumerate(pipeline.languages):
        scorer, lexicon = names.setdefault(id(language.scorer), f"scorer{len(names)}"), None
        if scorer not in scorers:
            settings, parts[scorer] = language.scorer.state()
            scorers[scorer] = _ScorerEntry(kind=language.scorer.kind, settings=settings)
        if language.lexicon:
            parts[lexicon := f"lexicon{number}"] = language.lexicon.arrays()
        languages.append(
            _LanguageEntry(
                code=language.code,
                scorer=scorer,
                lexicon=lexicon,
                calibration=language.calibration,
                thresholds=language.decision.thresholds,
            )
        )
    shared = {name: value for name, value in asdict(pipeline.decision).items() if name != "thresholds"}
    description = _Description(
        tokeniser=pipeline.tokeniser,
        decision={"kind": pipeline.decision.kind, **shared},
        by_passage=pipeline.by_passage,
        scorers=scorers,
        languages=languages,
        rules=pipeline.rules,
        provenance=provenance,
    )
    arrays = {f"{part}/{name}": array for part, own in parts.items() for name, array in own.items()}
    return Contents(asdict(description), arrays, tokeniser=pipeline.tokeniser.version)


def restore(contents: Contents) -> tuple[Pipeline, dict[str, Any]]:
    """The pipeline and its provenance. Raises ValueError unless kernels can safely use them."""
    about, arrays = _opened(contents)
    require(about.tokeniser.version == contents.tokeniser, "it names two tokeniser versions")
    decision = msgspec.convert(about.decision, DECISIONS[about.decision["kind"]])
    scorers = {
        name: scorer_class(entry.kind).restore(entry.settings, arrays.part(name))
        for name, entry in about.scorers.items()
    }
    languages = tuple(
        Language(
            code=entry.code,
            lexicon=Lexicon.restore(arrays.part(entry.lexicon)) if entry.lexicon else None,
            scorer=scorers[entry.scorer],
            calibration=entry.calibration,
            decision=replace(decision, thresholds=entry.thresholds),
        )
        for entry in about.languages
    )
    for language in languages:
        # Any large body of text strays into each of the other languages now and then.
        language.scorer.on_demand = language.scorer is not languages[0].scorer
        _check_fit(language)
        require(language.scorer.outputs == languages[0].scorer.outputs, "its scorers do not agree")
        require(not about.by_passage or (language.scorer.kind == "network" and decision.can_flag), "it has no passages")
    pipeline = Pipeline(
        tokeniser=about.tokeniser,
        languages=languages,
        identifier=Identifier.restore(arrays.part("identifier")) if len(languages) > 1 else ONE_LANGUAGE,
        by_passage=about.by_passage,
        rules=about.rules,
    )
    return pipeline, about.provenance


def _opened(contents: Contents) -> tuple[_Description, Arrays]:
    contents = _from_format_1(contents) if contents.format == 1 else contents
    return msgspec.convert(contents.description, _Description), Arrays(contents.arrays)


def _check_fit(language: Language) -> None:
    calibration, columns = language.calibration, range(len(language.decision.labels))
    require(len(calibration.scale) == len(calibration.shift) == language.scorer.outputs, "the calibration does not fit")
    require(calibration.columns == len(columns), "the labels do not fit the scorer")
    is_exclusive = isinstance(language.decision, ClassDecision)
    require(calibration.exclusive == is_exclusive, "the calibration does not fit the labels")
    require(np.isfinite([calibration.scale, calibration.shift]).all(), "the calibration is not finite")
    require(all(column in columns for pair in calibration.implications for column in pair), "a label is unknown")


def _from_format_1(contents: Contents) -> Contents:
    old, decision = contents.description, contents.description["decision"]
    kind = "classes" if decision["exclusive"] else "graded" if decision["verdicts"] else "labels"
    # Only the bundled network, and so those adapted from it, had word vectors of this width.
    is_descendant = old["scorer"] == "network" and contents.arrays["word_vectors"].shape[1:] == (48,)
    language = {"code": old["language"], "scorer": "scorer", "lexicon": "language"}
    description = {
        "tokeniser": old["tokeniser"] | {"version": 1},
        "decision": decision | {"kind": kind, "advisory": ["profanity"]},
        "by_passage": is_descendant and (kind != "classes" or decision["harmless"] is not None),
        "scorers": {"scorer": {"kind": old["scorer"], "settings": old["settings"]}},
        "languages": [language | {"calibration": old["calibration"], "thresholds": decision["thresholds"]}],
        "rules": {"allow": old["allow"], "block": old["block"]},
        "provenance": old["provenance"],
    }
    arrays = {
        name.replace(".", "/", 1) if name.startswith("language.") else f"scorer/{name}": array
        for name, array in contents.arrays.items()
    }
    return Contents(description, arrays, tokeniser=1)
