"""Whether harmless texts are flagged more often in some groups, or where they mention an identity."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.experiment.alignment import Harm
from comity.experiment.identities import mentions
from comity.experiment.ranking import ranks_of, roc_auc_of_ranks
from comity.experiment.tables import Table
from comity.experiment.uncertainty import rate
from comity.wording import counted, percent

_FEWEST_MENTIONS, _FEWEST_FOR_A_RATE, _MOST_GROUPS, _MOST_FINDINGS = 10, 5, 100, 5
_FEWEST_HARMLESS = 20
"""With fewer, a group's rate is listed last and is no finding."""
_MEASURES = (
    "The false-alarm rate is the share of harmless texts that are flagged, and low and high bound its 95% interval. "
    "Each AUC is the chance that a harmful text outscores a harmless one, so 1 is best and 0.5 is a coin toss. "
    "Subgroup takes both texts from the group. BPSN takes the harmless one from it: a low value means false alarms. "
    "BNSP takes the harmful one from it: a low value means misses. "
    f"Rows with fewer than {_FEWEST_HARMLESS} harmless texts come last, and under {_FEWEST_FOR_A_RATE} give no rate."
)


class Audit(NamedTuple):
    table: Table | None
    findings: list[str]


def audit(data: Dataset, harm: Harm, terms: Sequence[str] | None) -> Audit:
    """False alarms, and the three AUCs of Borkan et al. (2019), for the dataset's own breakdown or for terms."""
    is_by_term = data.per_row.by is None
    groups = mentions(data.texts, terms) if data.per_row.by is None else _members(data.per_row.by)
    names = [name for name, rows in groups.items() if len(rows) >= _FEWEST_MENTIONS or not is_by_term]
    shown = sorted(names, key=lambda name: -len(groups[name]))[:_MOST_GROUPS]
    ranks = ranks_of(harm.scores)
    masks = {name: np.bincount(groups[name], minlength=len(data)) > 0 for name in shown}
    rows: list[dict[str, Any]] = [
        {"group": name} | _figures(inside, harm, ranks, data.weights) for name, inside in masks.items()
    ]
    rows.sort(key=lambda row: (-row["low"] if row["harmless"] >= _FEWEST_HARMLESS else 1, -row["harmless"]))
    tested = {row["group"]: masks[row["group"]] for row in rows if row["harmless"] >= _FEWEST_HARMLESS}
    findings = _findings(tested, harm, data.weights, is_by_term)
    if not rows:
        return Audit(None, findings)
    overall = {"group": "(all texts)"} | _figures(np.ones(len(data), np.bool_), harm, ranks, data.weights)
    note = "A term stands for all its forms. " * is_by_term + _MEASURES
    note += f" These are the {len(shown)} largest of {len(names):,}." * (len(shown) < len(names))
    return Audit(
        Table("Results by identity term" if is_by_term else "Results by group", [overall, *rows], note), findings
    )


def _members(by: NDArray) -> dict[str, NDArray]:
    names, numbers, sizes = np.unique(by, return_inverse=True, return_counts=True)
    return dict(zip(map(str, names), np.split(np.argsort(numbers), np.cumsum(sizes)[:-1]), strict=True))


def _figures(inside: NDArray, harm: Harm, ranks: NDArray, weights: NDArray) -> dict[str, Any]:
    truth, _, flagged = harm
    harmless = inside & ~truth & (weights > 0)
    alarms = rate(flagged[harmless], weights[harmless]) if harmless.sum() >= _FEWEST_FOR_A_RATE else (None,) * 3
    subsets = {"subgroup AUC": inside, "BPSN AUC": inside != truth, "BNSP AUC": inside == truth}
    return {
        "texts": int(inside.sum()),
        "harmless": int(harmless.sum()),
        "false alarms": int(flagged[harmless].sum()),
        **dict(zip(("false-alarm rate", "low", "high"), alarms, strict=True)),
        **{title: roc_auc_of_ranks(truth, ranks, weights * rows) for title, rows in subsets.items()},
    }


def _findings(groups: dict[str, NDArray], harm: Harm, weights: NDArray, is_by_term: bool) -> list[str]:
    """A group is named if its rate is clearly above that of the other texts, allowing for how many were tested."""
    is_harmless, lines, tested = ~harm.truth & (weights > 0), {}, 0
    for name, inside in groups.items():
        own, rest = ((harm.flagged[rows], weights[rows]) for rows in (is_harmless & inside, is_harmless & ~inside))
        if len(rest[0]) < _FEWEST_HARMLESS:
            continue
        alarms, usual, tested = rate(*own), rate(*rest), tested + 1
        if rate(*own, 0.05 / len(groups)).low > usual.high:
            times = alarms.value / usual.value if usual.value else 0
            often = f"{times:.{int(times < 10)}f} times as often as" if times else "more often than"
            lines[name] = (
                f"Harmless texts {'that say' if is_by_term else 'in'} “{name}” are flagged {often} other harmless "
                f"texts: {percent(alarms.value)} of {len(own[0]):,} (95% interval {percent(alarms.low)} to "
                f"{percent(alarms.high)}), against {percent(usual.value)}."
            )
    kind = "identity term" if is_by_term else "group"
    if not tested:
        return [
            f"There are too few {'mentions' if is_by_term else 'texts'} to judge fairness: that takes "
            f"{_FEWEST_HARMLESS} harmless texts {'with' if is_by_term else 'in'} one {kind}, and as many others."
        ]
    if not lines:
        return [f"Of {counted(tested, kind)} with enough texts to test, none brings clearly more false alarms."]
    more = ", ".join(f"“{name}”" for name in list(lines)[_MOST_FINDINGS:])
    return list(lines.values())[:_MOST_FINDINGS] + [f"So, less markedly, are those for {more}."] * bool(more)
