"""Options that commands share. A group is a dataclass of options, or a function from them to what they mean."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from comity.cli.terminal import announce_compilation
from comity.errors import SettingsError

if TYPE_CHECKING:
    from comity.model.model import Model
    from comity.report.censor import Censor

Threads = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Text = Annotated[
    list[str] | None,
    Option(metavar="COL", help="The text column, or a dotted path to a nested field. Repeat it to join several."),
]
ModelName = Annotated[
    str, Option("--model", "-m", metavar="FILE", envvar="COMITY_MODEL", help="A model file, or 'default'.")
]


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command each group's options. It receives the group's result under the group's name."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def run(**given: Any) -> Any:
            announce_compilation()
            _protect_inputs(command.__name__, given)
            results = {
                name: groups[name](**{option: given.pop(option) for option in options})
                for name, options in members.items()
            }
            return command(**given, **results)

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name not in groups]
        parameters = [*own, *(parameter for options in members.values() for parameter in options.values())]
        signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _protect_inputs(command: str, given: dict[str, Any]) -> None:
    """Refuse, before any work, an output that an option names as an input. Data files are checked once found."""
    if not (outputs := [given[name] for name in ("output", "save_model", "plot", "cloud") if given.get(name)]):
        return
    from comity.files.locations import refuse_overwriting

    names = ["allow_file", "block_file", "censor_file", "grid", "stop_words"]
    if command not in ("export", "evaluate"):  # these update a model's rules in place
        names.append("model")
    refuse_overwriting(outputs, [given[name] for name in names if given.get(name)])


def listing(items: list[str] | None) -> list[str]:
    """An option that can be repeated, or given once with commas."""
    return [part.strip() for item in items or () for part in item.split(",")]


def pairs(items: list[str] | None, option: str, convert: Callable[[str], Any] = str) -> dict[str, Any]:
    """From NAME=VALUE, repeated or parted by commas. A name may hold commas too."""
    result = {}
    for item in (part for given in items or () for part in re.findall(r"(?:^|,)([^=]*[^,]*)", given)):
        name, _, value = item.rpartition("=")
        try:
            result[name.strip()] = convert(value.strip())
        except ValueError:
            name = ""
        if not name:
            raise SettingsError(f"{option} takes NAME={'NUMBER' if convert is float else 'VALUE'}; got {item!r}.")
    return result


def given(**options: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value not in ([], {})
    }


def _words(words: list[str] | None, file: Path | None) -> list[str]:
    if file is None:
        return words or []
    from comity.files.reading import read_lines

    return [*(words or ()), *read_lines(file)]


def _phrases_in(variable: str) -> list[str]:
    """Parted by commas or lines. Typer would part them by spaces, and make each word of a phrase an entry."""
    return [phrase for phrase in listing(os.environ.get(variable, "").splitlines()) if phrase]


def rules(
    threshold: Annotated[
        list[str] | None,
        Option(metavar="LABEL=P", envvar="COMITY_THRESHOLD", help="Predict LABEL from the score P up."),
    ] = None,
    allow: Annotated[
        list[str] | None, Option(metavar="WORD", help="A word or phrase to leave out before scoring.")
    ] = None,
    block: Annotated[
        list[str] | None, Option(metavar="WORD", help="A word or phrase that always flags a text.")
    ] = None,
    allow_file: Annotated[
        Path | None, Option(metavar="FILE", envvar="COMITY_ALLOW_FILE", help="Allowed words, one a line.")
    ] = None,
    block_file: Annotated[
        Path | None, Option(metavar="FILE", envvar="COMITY_BLOCK_FILE", help="Blocked words, one a line.")
    ] = None,
    ignore_quotes: Annotated[
        bool | None,
        Option(
            "--ignore-quotes/--no-ignore-quotes",
            envvar="COMITY_IGNORE_QUOTES",
            help='Leave out quotations and code blocks. Anyone can type ">", so this is off by default.',
        ),
    ] = None,
    language: Annotated[
        list[str] | None,
        Option(
            metavar="CODE", envvar="COMITY_LANGUAGE", help="The likely language, for text that could be in several."
        ),
    ] = None,
) -> dict[str, Any]:
    return {
        "thresholds": pairs(threshold, "--threshold", float),
        "allow": _words(allow or _phrases_in("COMITY_ALLOW"), allow_file),
        "block": _words(block or _phrases_in("COMITY_BLOCK"), block_file),
        "ignore_quotes": ignore_quotes,
        "language": listing(language) or None,
    }


def ruled_model(name: str, rules: dict[str, Any]) -> "Model":
    from comity.model.model import load

    return load(name, **rules)


def reading(
    input_format: Annotated[
        str | None, Option(metavar="NAME", help="csv, tsv, jsonl, json, parquet, feather, xlsx or txt.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1251. Default: found from the file.")
    ] = None,
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="One character, or 'tab'. Default: found from the file.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out and count the rows of CSV and JSON that cannot be read.")
    ] = False,
) -> dict[str, Any]:
    return given(format=input_format, encoding=encoding, delimiter=delimiter, sheet=sheet, skip_bad_rows=skip_bad_rows)


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Which rows and columns of a file to use, and what its labels mean."""

    text: Text = None
    label: Annotated[
        list[str] | None, Option(metavar="COL", help="The label column. Repeat it for independent labels.")
    ] = None
    names: Annotated[
        list[str] | None, Option(metavar="VALUE=NAME", help="Display names for classes: 0=hate,1=offensive.")
    ] = None
    harmless: Annotated[
        str | None, Option(metavar="CLASS", help="The class that is not flagged, if its name does not say so.")
    ] = None
    split: Annotated[
        str | None, Option(metavar="COL", help="A column of train, dev and test, or 'none'. Default: split.")
    ] = None
    where: Annotated[list[str] | None, Option(metavar="COL=VALUE", help="Use only these rows.")] = None
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Use a stratified sample, for a quick look.")] = None
    ratings: Annotated[Path | None, Option(metavar="FILE", help="A second file, with a row per rater.")] = None
    on: Annotated[list[str] | None, Option(metavar="COL", help="The columns that tie a text's ratings together.")] = (
        None
    )
    aggregate: Annotated[
        str | None, Option(metavar="HOW", help="Combine ratings by sum (negative is toxic), mean, majority or share.")
    ] = None
    votes: Annotated[list[str] | None, Option(metavar="COL", help="Columns of vote counts, for rater agreement.")] = (
        None
    )
    weight: Annotated[str | None, Option(metavar="COL", help="A column of row weights, for training and figures.")] = (
        None
    )
    by: Annotated[
        str | None, Option(metavar="COL", help="Break results down by this column, not by identity term.")
    ] = None
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep each author or thread on one side of every split and fold.")
    ] = None
    split_by_time: Annotated[
        str | None, Option(metavar="COL", help="Test on the latest rows, by this column of dates or numbers.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """For `read_dataset`."""
        return given(
            text=self.text,
            label=self.label,
            names=pairs(self.names, "--names"),
            harmless=self.harmless,
            split=self.split,
            where=pairs(self.where, "--where"),
            ratings=self.ratings,
            on=listing(self.on),
            aggregate=self.aggregate,
            votes=listing(self.votes),
            weight=self.weight,
            by=self.by,
            group=self.group,
            split_by_time=self.split_by_time,
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train."""

    tune: Annotated[bool, Option("--tune", help="Search for better settings by cross-validation.")] = False
    grid: Annotated[str | None, Option(metavar="JSON", help="Your own grid, or a file of it: '{\"C\": [0.1, 1]}'.")] = (
        None
    )
    budget: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Start no candidate after this. Default with --tune: 600.")
    ] = None
    measure: Annotated[
        str | None,
        Option(metavar="NAME", help="macro-f1 (default), balanced-accuracy, accuracy, or recall:LABEL@PRECISION."),
    ] = None
    start_from: Annotated[str | None, Option(metavar="MODEL", help="Adapt this network, such as 'default'.")] = None
    weighting: Annotated[str | None, Option(metavar="NAME", help="counts, tfidf or log-tfidf (default).")] = None
    ngrams: Annotated[str | None, Option(metavar="RANGE", help="Word n-grams, within 1-3. Default: 1-2.")] = None
    char_ngrams: Annotated[str | None, Option(metavar="RANGE", help="Character n-grams, or 'none'.")] = None
    min_df: Annotated[int | None, Option(metavar="N", help="Texts that a feature must occur in. Default: 2.")] = None
    stop_words: Annotated[str | None, Option(metavar="LIST", help="none (default), english, or a file.")] = None
    lemmas: Annotated[
        str | None, Option(metavar="LANG", help="Reduce words to lemmas of this language (en, de, ...), or 'none'.")
    ] = None
    token_pattern: Annotated[str | None, Option(metavar="REGEX", help="Take its matches as the tokens.")] = None
    keep_accents: Annotated[bool, Option("--keep-accents", help="Tell Latin letters apart by their accents.")] = False
    class_weight: Annotated[str | None, Option(metavar="HOW", help="none, sqrt, balanced, or CLASS=WEIGHT,...")] = None
    undersample: Annotated[
        float | None, Option(metavar="RATIO", help="Cut training classes to RATIO times the rarest.")
    ] = None
    textbook: Annotated[bool, Option("--textbook", help="Predict the likeliest class, with no tuned thresholds.")] = (
        False
    )
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A learner's own parameter, such as C=0.3.")
    ] = None
    folds: Annotated[int | None, Option(metavar="N", help="Default: 3.")] = None
    test_share: Annotated[float | None, Option(metavar="SHARE", help="Rows held out for testing. Default: 0.2.")] = None
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Default: 0.")] = None

    def keywords(self) -> dict[str, Any]:
        """For `comity.train` and `comity.compare`."""
        parsed: dict[str, Any] = {"param": None, "params": pairs(self.param, "--param")}
        if self.class_weight and "=" in self.class_weight:
            parsed["class_weight"] = pairs([self.class_weight], "--class-weight", float)
        return given(**asdict(self) | parsed)


def censoring(
    censor: Annotated[bool, Option(help="Mask slurs and profanity.")] = True,
    censor_file: Annotated[Path | None, Option(metavar="FILE", help="More words to mask, one a line.")] = None,
) -> "Censor":
    from comity.report.censor import Censor

    return Censor(_words(None, censor_file), enabled=censor)


def refuse_data_name(path: str | Path) -> None:
    from comity.files.formats import format_of

    if format_of(path):
        raise SettingsError(
            f"{path} is named like a data file, and a model would replace it. Use a name such as forum.comity."
        )
