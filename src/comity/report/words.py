"""The words that a model relies on, as tables and figures."""

import html
import os
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.experiment.tables import Table
from comity.model.model import Model, bundled, load
from comity.model.scorers.base import Evidence
from comity.report.censor import Censor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CLOUD_WORDS = 30
_ALL_LABELS = "all labels"


@dataclass(frozen=True, repr=False)
class WordReport:
    """`weights[label]` has a value for each of `evidence.terms`. Trees give one set, for "all labels"."""

    evidence: Evidence
    weights: dict[str, NDArray]
    classes: list[str]
    """Of naive Bayes' counts, in column order."""
    harmless: str | None
    top: int
    censor: Censor
    language: str | None

    def strongest(self, label: str, count: int | None = None, against: bool = True) -> tuple[list[str], list[float]]:
        """The most positive words and then the most negative, censored, with their weights."""
        weights, count = self.weights[label], count or self.top
        order = np.argsort(-weights, kind="stable")
        chosen = [*order[weights[order] > 0][:count], *order[weights[order] < 0][-count:][: count * against]]
        return [self.censor(self.evidence.terms[index], self.language) for index in chosen], weights[chosen].tolist()

    def leaning(self, label: str) -> str | None:
        """ "for" if the label is known mostly by words that are present, "against" if by other labels' words."""
        return ("for" if sum(self.strongest(label)[1]) >= 0 else "against") if self.evidence.signed else None

    def tables(self) -> list[Table]:
        return [
            Table(
                self.heading(label),
                [{"word": word, "weight": weight} for word, weight in zip(*self.strongest(label), strict=True)],
            )
            for label in self.weights
        ]

    def heading(self, label: str) -> str:
        return f"{label}: mostly evidence {self.leaning(label)}" if self.evidence.signed else "Feature importances"

    def to_arrow(self) -> Any:
        """Every word, strongest first, with a column per label. Naive Bayes adds its counts and log probabilities,
        and for two classes their ratio, which is smaller for harmful words."""
        import pyarrow as pa

        evidence = self.evidence
        name = "log_odds" if evidence.class_counts is not None else "weight" if evidence.signed else "importance"
        columns = {f"{name}_{label}" if evidence.signed else name: weights for label, weights in self.weights.items()}
        if evidence.class_counts is not None and evidence.log_probabilities is not None:
            for prefix, values in (("count", evidence.class_counts), ("log_probability", evidence.log_probabilities)):
                columns |= {f"{prefix}_{label}": column for label, column in zip(self.classes, values.T, strict=True)}
            if len(self.classes) == 2:
                harmless = int(self.classes[1] == self.harmless)
                columns["ratio"] = evidence.log_probabilities[:, 1 - harmless] / evidence.log_probabilities[:, harmless]
        order = np.argsort(-list(self.weights.values())[-1], kind="stable")
        words = [self.censor(evidence.terms[index], self.language) for index in order.tolist()]
        return pa.table({"word": words} | {name: values[order] for name, values in columns.items()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_arrow()` as CSV, Feather or any other table format."""
        from comity.files.writing import write_table

        write_table(self.to_arrow(), path)

    def plot(self, title: str | None = None, label: str | None = None) -> "Figure":
        """A bar chart for each label, or for one."""
        from comity.report import figures

        lists = {label: self.strongest(label) for label in ([label] if label else self.weights)}
        draws = [
            partial(
                figures.bars,
                words=words,
                weights=weights,
                title=self.heading(label),
                measure=self.evidence.measure.capitalize(),
            )
            for label, (words, weights) in lists.items()
        ]
        return figures.panels(draws, 1.3 + 0.19 * max(len(words) for words, _ in lists.values()), title)

    def cloud(self, title: str | None = None, label: str | None = None) -> "Figure":
        """A word cloud for each label, or for one, sized by weight."""
        from comity.report import figures

        lists = {
            label: self.strongest(label, _CLOUD_WORDS, against=False) for label in ([label] if label else self.weights)
        }
        draws = [
            partial(figures.cloud, words=words, weights=weights, title=label)
            for label, (words, weights) in lists.items()
        ]
        return figures.panels(draws, 3.3, title)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.tables()))

    def _repr_html_(self) -> str:
        tables = "".join(f"<div>{table._repr_html_()}</div>" for table in self.tables())
        row = f'<div style="display:flex;flex-wrap:wrap;gap:2em">{tables}</div>'
        return f"<p>Weight: {html.escape(self.evidence.measure)}</p>{row}"


def words(
    model: "Model | str | os.PathLike[str]" = "default",
    label: Any = None,
    *,
    language: str | None = None,
    top: int = 15,
    censor: bool | Censor = True,
) -> WordReport:
    """What a model relies on, for one label or for all. Slurs and profanity are masked unless `censor` is False.

    A model of several languages shows the words of its first, or of `language`.

    >>> words(label="threat", top=3).tables()[0].columns
    ['word', 'weight']
    """
    if not 1 <= top <= 500:
        raise SettingsError(f"top must be from 1 to 500; got {top}. To get every word, save the table.")
    model = load(getattr(model, "model_", model))
    own = next((each for each in model.pipeline.languages if language in (None, each.code)), None)
    if own is None:
        raise SettingsError(f"The model does not read {language!r}. It names: {', '.join(model.languages) or 'none'}.")
    decision, evidence = model.decision, own.scorer.evidence()
    columns = range(len(decision.labels)) if label is None else [decision.column(label)]
    harmless = decision.harmless_label
    if len(decision.labels) == 2:
        columns = sorted(columns, key=lambda column: decision.labels[column] != harmless)

    def weights_for(column: int) -> NDArray:
        output, sign = own.calibration.output_for(column)
        return sign * evidence.values[:, output]

    weights = (
        {decision.labels[column]: weights_for(column) for column in columns}
        if evidence.signed
        else {_ALL_LABELS: evidence.values[:, 0]}
    )
    return WordReport(
        evidence=evidence,
        weights=weights,
        classes=decision.class_names,
        harmless=harmless,
        top=top,
        censor=Censor.of(censor),
        language=own.code or _language_of(evidence.terms),
    )


def _language_of(terms: list[str]) -> str | None:
    """For the censor, which could not tell it from one word."""
    samples = [" ".join(terms[first : first + 20]) for first in range(0, min(len(terms), 1000), 20)]
    return next((code for code, _ in Counter(bundled().check_many(samples).languages).most_common() if code), None)
