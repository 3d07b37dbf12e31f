"""comity words, comity tokens, comity info, comity export."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from comity.cli import options
from comity.cli.options import Json, ModelName, ruled_model, with_groups
from comity.cli.terminal import safe, say, show


@with_groups(masking=options.censoring)
def words(
    masking: Any,
    model: ModelName = "default",
    label: Annotated[str | None, Option(metavar="NAME", help="One label. Default: all.")] = None,
    language: Annotated[str | None, Option(metavar="CODE", help="One of the model's. Default: its first.")] = None,
    top: Annotated[int, Option(metavar="N", help="Words to show for and against each label.")] = 15,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Save bar charts as .png, .svg or .pdf.")] = None,
    cloud: Annotated[Path | None, Option(metavar="FILE", help="Save word clouds, likewise.")] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="A title for the figures.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save every word as .csv, .feather, ...")
    ] = None,
) -> None:
    """Show the words that a model relies on.

    \b
    Examples:
      comity words --label threat --top 10
      comity words --model forum.comity --plot words.svg --cloud cloud.png --output words.csv
    """
    from comity.report.words import words as report_on

    report = report_on(model, label, language=language, top=top, censor=masking)
    for path, draw in ((plot, report.plot), (cloud, report.cloud)):
        if path:
            from comity.report.figures import save_figure

            save_figure(draw(title), path)
    if output:
        report.save(output)
    for table in report.tables():
        show(table)
    say(f"Weight: {report.evidence.measure}.")
    for path in filter(None, (plot, cloud, output)):
        say(f"Saved {path}.")


@with_groups()
def tokens(
    text: Annotated[str, Argument(metavar="TEXT", help="The text to clean.")],
    model: ModelName = "default",
    as_json: Json = False,
) -> None:
    """Show how a model cleans a text: each token, as it is written and as the model reads it.

    \b
    Examples:
      comity tokens "RT @sam: what an 1d10t!!"
      comity tokens "They were arguing" --model forum.comity --json
    """
    from comity.report.cleaning import cleaning

    table = cleaning(ruled_model(model, {}), text)
    if as_json:
        print(json.dumps(table.rows))
    else:
        show(table)


@with_groups()
def info(model: ModelName = "default", as_json: Json = False) -> None:
    """Describe a model: its labels, thresholds, settings and origin.

    \b
    Examples:
      comity info
      comity info --model forum.comity --json
    """
    loaded = ruled_model(model, {})
    decision, rules = loaded.decision, loaded.pipeline.rules
    about = {
        "labels": loaded.labels,
        "task": ("binary" if len(loaded.labels) == 2 else "multi-class")
        if decision.kind == "classes"
        else "multi-label",
        "thresholds": loaded.thresholds,
        "harmless": decision.harmless_label,
        "language": next(iter(loaded.languages), None),
        "languages": loaded.languages,
        "reads": "by passage" if loaded.pipeline.by_passage else "whole texts",
        "flagging": [loaded.labels[column] for column in decision.flagging_columns] if decision.can_flag else [],
        "allowed_words": len(rules.allow),
        "blocked_words": len(rules.block),
        "ignore_quotes": rules.ignore_quotes,
        **loaded.provenance,
        "sha256": loaded.fingerprint,
    }
    if as_json:
        print(json.dumps(about))
        return
    for name, value in about.items():
        if value not in (None, []) and name != "language":
            print(safe(f"{name.replace('_', ' '):<14} {_in_a_line(value)}"))


def _in_a_line(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name} {f'({_in_a_line(part)})' if isinstance(part, dict | list) else part}"
            for name, part in value.items()
            if part not in (None, [])
        )
    return ", ".join(map(str, value[:32])) + ", ..." * (len(value) > 32) if isinstance(value, list) else str(value)


@with_groups(rules=options.rules)
def export(
    output: Annotated[Path, Argument(metavar="FILE", help="Where to save the model.")],
    rules: dict[str, Any],
    model: ModelName = "default",
) -> None:
    """Save a copy of a model, with your thresholds and word lists built in.

    \b
    Example:
      comity export live.comity --threshold toxicity=0.7 --block-file blocked.txt
    """
    options.refuse_data_name(output)
    ruled_model(model, rules).save(output)
    say(f"Saved {output}.")
