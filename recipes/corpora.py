"""The public corpora and the seed texts as one table: text, source, split, and a column per label.

A label is NaN where a corpus says nothing about it.
"""

import json
import re
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

LABELS = ["toxicity", "severe_toxicity", "profanity", "insult", "threat", "identity_attack"]
JIGSAW = dict(zip(["toxic", "severe_toxic", "obscene", "insult", "threat", "identity_hate"], LABELS, strict=True))
SEEDS = Path(__file__).with_name("seeds")
SENTENCE = re.compile(r"[^\n.!?]+[.!?]*")

_HARMLESS = dict.fromkeys(LABELS, 0.0)
_SEED_LABELS = {
    **dict.fromkeys(
        ["chat", "gaming", "technical", "idioms", "identity", "counter_speech", "kind_negations", "names"], _HARMLESS
    ),
    "friendly_swearing": _HARMLESS | {"toxicity": 0.2, "profanity": 1.0},
    "insults": {"toxicity": 1.0, "insult": 0.9, "identity_attack": 0.0},
    "threats": {"toxicity": 1.0, "threat": 1.0, "identity_attack": 0.0},
}


def read(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next(data.glob(f"{name}.csv*")), keep_default_na=False, na_values=[""])


def seed_lines(name: str) -> list[str]:
    return (SEEDS / f"{name}.txt").read_text().splitlines()


def _table(source: str, text, split="train", **labels) -> pd.DataFrame:
    return pd.DataFrame({"text": text, "source": source, "split": split, **labels}).dropna(subset="text")


def _wikipedia(data: Path) -> pd.DataFrame:
    rows = read(data, "train/wikipedia")
    labels = {label: rows[column] for column, label in JIGSAW.items()}
    return _table("wikipedia", rows.comment_text, rows.split, natural=rows.natural_six_label == 1, **labels)


def _hate_corpora(data: Path) -> list[pd.DataFrame]:
    tables = []
    for name, column in (("dynahate", "label"), ("measuring_hate_speech", "label"), ("hatemoji", "label_gold")):
        rows = read(data, f"train/{name}")
        tables.append(_table(name, rows.text, rows.split, identity_attack=rows[column]))
    rows = read(data, "train/hatexplain")
    hate = rows.label.map({"hatespeech": 1.0, "offensive": np.nan, "normal": 0.0})
    tables.append(_table("hatexplain", rows.comment, identity_attack=hate))
    rows = read(data, "train/davidson")
    split = np.where(rows.iloc[:, 0] % 5 == 0, "test", "train")
    # Its "offensive" is known to over-flag African-American English, so it teaches nothing about toxicity.
    tables.append(_table("davidson", rows.tweet, split, identity_attack=rows.hate_speech / rows["count"]))
    return tables


def _toxic_corpora(data: Path) -> list[pd.DataFrame]:
    pairs, posts = read(data, "train/paradetox"), read(data, "train/toxic_spans")
    # Every post is toxic. Their sentences without a toxic span keep the topic from taking the blame.
    calm = [
        sentence[0].strip()
        for post in posts[posts.split == "train"].itertuples()
        if (toxic := set(json.loads(post.spans)))
        for sentence in SENTENCE.finditer(post.text)
        if len(sentence[0]) > 30 and toxic.isdisjoint(range(*sentence.span()))
    ]
    return [
        _table("paradetox", pairs.toxic, toxicity=0.95),
        _table("paradetox", pairs.neutral1, toxicity=0.12),
        _table("toxic_spans", posts.text, posts.split, toxicity=0.9),
        _table("toxic_spans", calm, toxicity=0.1),
    ]


def _fingerprints(texts: pd.Series) -> pd.Series:
    return texts.str.lower().str.replace(r"[\s!-/:-@\[-`{-~]+", "", regex=True).str[:300]


def gather(data: Path) -> pd.DataFrame:
    """Training and development rows. A training text that any held-out set also has is left out."""
    identities = read(data, "train/identity_sentences")
    table = pd.concat(
        [
            _wikipedia(data),
            *_hate_corpora(data),
            *_toxic_corpora(data),
            _table("identity_sentences", identities.comment, identities.split, **_HARMLESS),
            *(_table(name, read(data, f"unlabelled/{name}").text) for name in ("reddit", "talk_pages")),
            *(_table(f"seed {name}", seed_lines(name), **labels) for name, labels in _SEED_LABELS.items()),
        ],
        ignore_index=True,
    )
    held_out = [table.text[table.split != "train"], read(data, "suites/hatemoji_check").text]
    held_out += [read(data, "suites/identity_templates").phrase]
    held_out += [read(data, f"unseen/{path.stem}").text for path in sorted(data.glob("unseen/*.csv"))]
    is_leak = (table.split == "train") & _fingerprints(table.text).isin(_fingerprints(pd.concat(held_out)))
    table["natural"] = table.natural.eq(True)
    return table[~is_leak & (table.split != "test")].reset_index(drop=True)


def span_lessons(posts: pd.DataFrame, gathered: pd.DataFrame) -> pd.DataFrame:
    """Each toxic sentence whole, its toxic words alone, and the rest without them: this teaches what to blame."""
    rows = []
    for post in posts[posts.text.isin(gathered.text)].itertuples():
        toxic = set(json.loads(post.spans))
        for sentence in SENTENCE.finditer(post.text):
            marked = [(offset in toxic, letter) for offset, letter in enumerate(sentence[0], sentence.start())]
            blamed = [
                "".join(letter for _, letter in run) for is_toxic, run in groupby(marked, itemgetter(0)) if is_toxic
            ]
            if blamed and sum(map(len, blamed)) < 25:
                rest = "".join(letter for is_toxic, letter in marked if not is_toxic)
                rows += [(sentence[0], 0.97), (rest, 0.15), *((words, 0.9) for words in blamed)]
    return pd.DataFrame(rows, columns=["text", "toxicity"]).assign(kind="span", weight=1.0)


def warm_texts(data: Path) -> list[str]:
    """Reddit comments in which the raters found only kind feelings."""
    rows = read(data, "unlabelled/reddit")
    kind = {"admiration", "approval", "caring", "excitement", "gratitude", "joy", "love", "optimism", "pride"}
    return [text for text, tags in zip(rows.text, rows.emotions, strict=True) if set(re.findall(r"\w+", tags)) <= kind]
