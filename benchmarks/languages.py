"""The bundled model in its other languages: `python -m benchmarks.languages [SECTION...]`.

`jigsaw` needs COMITY_TRIAL to name a build that left those comments out: see recipes/README.md.
"""

import functools
import os

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import comity
from benchmarks.common import DATA, KINDS, main, read, show
from recipes.multilingual.corpora import JIGSAW, corpus_rows

model = functools.cache(comity.load)


@functools.cache
def held_out() -> pd.DataFrame:
    return corpus_rows(DATA).query("split == 'test'")


def outside(code: str) -> pd.DataFrame:
    """From a corpus that training never saw; or, where there is none, the test rows of those that it did."""
    if any(DATA.glob(f"multilingual/unseen/{code}.*")):
        return read(f"multilingual/unseen/{code}").dropna(subset=["text", "label"])
    rows = held_out()[(held_out().language == code) & held_out().toxicity.notna()]
    return rows[rows.source != "swsr"].assign(label=lambda own: (own.toxicity > 0.5).astype(int))


def written(code: str) -> pd.DataFrame:
    """Model-written examples, which were written apart from the seeds."""
    return pd.read_csv(KINDS / "languages" / f"{code}.tsv", sep="\t", quoting=3, keep_default_na=False)


def flags(texts) -> np.ndarray:
    return np.array([flag is True for flag in model().check_many(texts).flagged])


def area(scorer: comity.Model, texts, truth) -> float:
    """With no hint. A text that is not judged gets the median score."""
    scores = scorer.score(texts)[:, 0]
    return roc_auc_score(truth, np.nan_to_num(scores, nan=np.nanmedian(scores)))


def with_mean(rows: list[dict], name: str = "mean") -> list[dict]:
    return [*rows, {"language": name} | pd.DataFrame(rows).select_dtypes(float).mean().to_dict()]


def unseen():
    rows = []
    for code in model().languages[1:]:
        own = outside(code)
        is_flagged = flags(own.text)
        rows.append(
            {
                "language": code,
                "ROC AUC": area(model(), own.text, own.label),
                "toxic flagged": is_flagged[own.label == 1].mean(),
                "harmless flagged": is_flagged[own.label == 0].mean(),
                "language named": np.mean(model().check_many(own.text).languages == code),
            }
        )
    show("Comments that people wrote", with_mean(rows[:11], "mean of these eleven") + rows[11:])


def jigsaw():
    trial, comments = comity.load(os.environ["COMITY_TRIAL"]), held_out()[held_out().source == JIGSAW]
    rows = [
        {"language": code, "rows": len(own), "ROC AUC": area(trial, own.text, own.toxicity)}
        for code, own in comments.groupby("language")
    ]
    show("Jigsaw's comments, by a build that saw none of them", with_mean(rows))


def kinds():
    rows, threat = [], model().labels.index("threat")
    for code in model().languages[1:]:
        own, chat = written(code), model().check_many(written(code).chat)
        hateful, twins = (np.array(model().check_many(own[side]).predictions) == "hate" for side in ("hate", "twin"))
        rows.append(
            {
                "language": code,
                "hate pairs right": (hateful.mean() + 1 - twins.mean()) / 2,
                "abuse flagged": flags(own.abuse).mean(),
                "threats named": np.mean(model().score(own.threat)[:, threat] >= model().thresholds["threat"]),
                "chat judged": chat.judged.mean(),
                "chat flagged": flags(own.chat).mean(),
            }
        )
    show("Model-written examples", with_mean(rows))


def hate():
    pairs = held_out().query("source == 'gahd'")
    is_right = (np.array(model().check_many(pairs.text).predictions) == "hate") == (pairs.identity_attack == 1)
    show("GAHD's test rows", [{"rows": len(pairs), "accuracy": is_right.mean()}])
    rows = []
    for code in ("de", "hi", "zh"):
        own = read(f"multilingual/identity_templates/{code}")
        harmless, toxic = (flags(own.text[own.label == label]).mean() for label in (0, 1))
        rows.append({"language": code, "harmless flagged": harmless, "toxic flagged": toxic})
    show("Identity templates", rows)


def unread():
    codes = {path.name[:2] for folder in ("train", "unseen") for path in DATA.glob(f"multilingual/{folder}/*")}
    shares = {
        code: np.mean([flag is False for flag in model().check_many(outside(code).query("label == 1").text).flagged])
        for code in sorted(codes - set(model().languages))
    }
    show("The share of abuse called clean, in languages that are not read", [shares])


if __name__ == "__main__":
    main(unseen, kinds, hate, unread, *[jigsaw] * ("COMITY_TRIAL" in os.environ))
