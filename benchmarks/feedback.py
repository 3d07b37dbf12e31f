"""What moderators' corrections do to the bundled model: `python -m benchmarks.feedback [held_out] [development]`.

Corrections and measuring rows are apart, and the bundled model was trained on neither. Choose designs on
`development`, which reads no test row.
"""

import functools

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import comity
from benchmarks.common import DATA, main, show
from recipes import corpora
from recipes.multilingual.corpora import corpus_rows

DRAWS, SIZES = 3, (20, 100, 400)
COMMUNITIES = {
    "Wikipedia": ["wikipedia"],
    "six others": ["euphemistic_abuse", "github_incivility", "identity_remarks", "sbic", "toxichat", "uli"],
}
RULES = {"thresholds": {"threat": 0.7}, "allow": ["scunthorpe"], "block": ["pineapple pizza"]}


@functools.cache
def parent() -> comity.Model:
    return comity.load(**RULES)


def with_flags(rows: pd.DataFrame) -> pd.DataFrame:
    """The parent's flag is None where it does not judge."""
    rows = rows[(rows.split != "train") & rows.toxicity.notna()]
    return rows.assign(toxic=rows.toxicity >= 0.5, flagged=parent().check_many(rows.text).flagged)


@functools.cache
def english() -> pd.DataFrame:
    rows = with_flags(corpora.all_rows(DATA))
    return rows[rows.flagged.notna()]


@functools.cache
def foreign() -> pd.DataFrame:
    """Development rows in German, which the bundled model reads, and in Danish, which it does not."""
    return with_flags(corpus_rows(DATA).query("language in ('de', 'da') and split == 'dev'"))


def corrections(kind: str, pool: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    if kind == "removals":
        return pool[pool.toxic].head(size)
    if kind == "a fair sample":
        return pool.head(size)
    mistakes = pool[pool.flagged != pool.toxic]
    if kind == "mistakes":
        return mistakes.head(size)
    others = foreign()[foreign().flagged != foreign().toxic].groupby("language").sample(size // 8, random_state=seed)
    return pd.concat([mistakes.head(size - len(others)), others])


def figures(model: comity.Model, rows: pd.DataFrame) -> pd.Series:
    """The area is a mean over corpora, so that telling them apart earns nothing."""
    verdicts = model.check_many(rows.text)
    rows = rows.assign(score=np.nan_to_num(verdicts.scores[:, 0]), flagged=np.equal(verdicts.flagged, True))
    area = np.mean([roc_auc_score(own.toxic, own.score) for _, own in rows.groupby("source")])
    alarms, caught = rows.flagged[~rows.toxic].mean(), rows.flagged[rows.toxic].mean()
    return pd.Series({"ROC AUC": area, "false alarms": alarms, "caught": caught})


def adapted(given: pd.DataFrame) -> comity.Model:
    child = comity.TextClassifier(start_from=parent()).fit(given.text, {"toxicity": given.toxic.tolist()}).model_
    kept = [(model.pipeline.rules, model.thresholds, model.languages) for model in (child, parent())]
    assert kept[0] == kept[1], "the rules or the languages changed"
    return child


def measure(name: str, pool: pd.DataFrame, rows: pd.DataFrame) -> None:
    def line(kind: str, count: int | None, found: pd.Series) -> dict:
        shares = {title: f"{share:.1%}" for title, share in found.drop("ROC AUC").items()}
        return {"labels": kind, "rows": count, "ROC AUC": f"{found['ROC AUC']:.4f}", **shares}

    lines = [line("none", None, figures(parent(), rows))]
    for kind in ("mistakes", "removals", "mistakes, a quarter foreign", "a fair sample"):
        for size in SIZES:
            draws = [corrections(kind, pool.sample(frac=1, random_state=seed), size, seed) for seed in range(DRAWS)]
            found = pd.DataFrame([figures(adapted(given), rows) for given in draws])
            lines.append(line(kind, len(draws[0]), found.mean()))
    show(f"{name}: {len(rows):,} rows, mean of {DRAWS} draws", lines)


def held_out():
    for name, sources in COMMUNITIES.items():
        rows = english()[english().source.isin(sources)]
        # Wikipedia's development rows hold too few mistakes, so a third of its test rows join them.
        is_given = (rows.split == "dev") | ((rows.source == "wikipedia") & (np.arange(len(rows)) % 3 == 0))
        measure(name, rows[is_given], rows[~is_given])


def development():
    for name, sources in COMMUNITIES.items():
        rows = english()[english().source.isin(sources) & (english().split == "dev")]
        measure(name, rows.iloc[::2], rows.iloc[1::2])


if __name__ == "__main__":
    main(held_out, development)
