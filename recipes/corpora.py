"""The public corpora and the seed texts as one table: text, source, split, and a column per label.

A label is NaN where a corpus says nothing about it.
"""

import json
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recipes.sentences import sentence_ranges

LABELS = ["toxicity", "severe_toxicity", "profanity", "insult", "threat", "identity_attack"]
JIGSAW = dict(zip(["toxic", "severe_toxic", "obscene", "insult", "threat", "identity_hate"], LABELS, strict=True))
SEEDS = Path(__file__).with_name("seeds")
KINDS = Path(__file__).parents[1] / "benchmarks" / "kinds"

HARMLESS = dict.fromkeys(LABELS, 0.0)
_MAY_SWEAR = HARMLESS | {"toxicity": 0.05, "profanity": np.nan}
_PERSONAL = {"toxicity": 0.95, "identity_attack": 0.0}
_SEED_KINDS = [
    ("chat contempt_twins counter_speech disagreement friendly_emoji gaming harassment_twins identity", HARMLESS),
    ("discussion idioms menace_twins names news support technical threat_twins", HARMLESS),
    ("about_oneself distress frustration kind_negations praise reporting slang", _MAY_SWEAR),
    ("friendly_swearing", HARMLESS | {"toxicity": 0.2, "profanity": 0.95}),
    ("quarrels", {"toxicity": 0.9, "threat": 0.0}),
    ("insults", _PERSONAL | {"toxicity": 1.0, "insult": 0.9, "threat": 0.0}),
    ("contempt issue_contempt", _PERSONAL | {"toxicity": 0.9, "profanity": 0.0, "insult": 0.8, "threat": 0.0}),
    ("threats", _PERSONAL | {"toxicity": 1.0, "threat": 1.0}),
    ("doxxing veiled_threats violent_wishes", _PERSONAL | {"threat": 0.85}),
    ("rude_emoji sexual_harassment urging_self_harm", _PERSONAL),
    ("quiet_hate", {"toxicity": 0.95, "profanity": 0.0, "identity_attack": 1.0}),
]
SEED_LABELS = {name: labels for names, labels in _SEED_KINDS for name in names.split()}
# Corpora of one layout, and the columns taken from each. Those that say only "yes" would teach their topic.
_COLUMNS = {
    "euphemistic_abuse": {"toxic": "toxicity", "insult": "insult"},
    "identity_remarks": {"toxic": "toxicity", "hate": "identity_attack"},
    "github_incivility": {"toxic": "toxicity", "insult": "insult", "profanity": "profanity"},
    "edos": {"hate": "identity_attack"},
    "sbic": {"score": "toxicity", "hate": "identity_attack"},
    "toxichat": {"toxic": "toxicity"},
    "uli": {"toxic": "toxicity"},
    "politeness": {"toxic": "toxicity"},
}
WEIGHTS = {
    "dynahate": 1.5,
    "hatemoji": 1.5,
    "wikipedia": 1.3,
    "edos": 0.6,
    "davidson": 0.5,
    "hatexplain": 0.5,
    "uli": 0.5,
    "paradetox": 0.4,
}
"""The say of a corpus's labels, where it is not 1: less if they are noisy, or answer a slightly different question."""


def read(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next(data.glob(f"{name}.csv*")), keep_default_na=False, na_values=[""])


def seed_lines(name: str, code: str = "en") -> list[str]:
    return (SEEDS / code / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def fingerprints(texts: pd.Series) -> pd.Series:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return texts.str.lower().str.replace(r"[\s!-/:-@\[-`{-~]+", "", regex=True).str[:300]


def split_by_text(texts: pd.Series, dev: int = 10, test: int = 15) -> NDArray:
    """A split, in percent, for a corpus that has none. A text falls on the same side wherever it recurs."""
    lots = np.array([zlib.crc32(text.encode()) % 100 for text in fingerprints(texts.fillna(""))])
    return np.select([lots < dev, lots < dev + test], ["dev", "test"], "train")


def _table(source: object, text: object, split: object = "train", **labels: object) -> pd.DataFrame:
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
    posts["split"] = np.where(posts.split == "train", split_by_text(posts.text, test=0), posts.split)
    comments, training = read(data, "train/civil_comments_toxic"), posts[posts.split == "train"].itertuples()
    parts = [part for post in training for part in _parts_of_post(post.text, set(json.loads(post.spans)))]
    sources, texts, toxicity = zip(*parts, strict=True)
    return [
        _table("paradetox", pairs.toxic, toxicity=0.9),
        _table("paradetox", pairs.neutral1, toxicity=0.15),
        _table("toxic_spans", posts.text, posts.split, toxicity=0.9),
        _table(sources, texts, toxicity=toxicity),
        _table("civil_comments", comments.text, split_by_text(comments.text), toxicity=0.75),
    ]


def _parts_of_post(text: str, toxic: set[int]) -> Iterator[tuple[str, str, float]]:
    """A source, a text and its toxicity, for what a post's toxic offsets say about its parts.

    Every news comment that we have is toxic: their calm sentences keep the topic from taking the blame.
    A toxic sentence whole, its toxic words alone, and the rest without them teach which words to blame.
    """
    for start, end in sentence_ranges(text) if toxic else ():
        runs = [(is_toxic, list(run)) for is_toxic, run in groupby(range(start, end), toxic.__contains__)]
        blamed, rest = ([text[run[0] : run[-1] + 1] for kind, run in runs if kind == wanted] for wanted in (1, 0))
        if not blamed and end - start > 30:
            yield "toxic_spans", text[start:end], 0.12
        elif blamed and sum(map(len, blamed)) < 25:
            yield from (("span", words, 0.9) for words in (text[start:end], *blamed))
            yield "span", "".join(rest), 0.2


def _community_corpora(data: Path) -> list[pd.DataFrame]:
    tables = []
    for name, columns in _COLUMNS.items():
        rows = read(data, f"train/{name}")
        labels = {label: rows[column] for column, label in columns.items()}
        tables.append(_table(name, rows.text, split_by_text(rows.text), **labels))
    return tables


def seed_rows(code: str = "en") -> pd.DataFrame:
    tables = []
    for name, labels in SEED_LABELS.items():
        if (SEEDS / code / f"{name}.txt").exists():
            texts = pd.Series(seed_lines(name, code))
            tables.append(_table(f"seed {name}", texts, split_by_text(texts, dev=7, test=0), **labels))
    return pd.concat(tables, ignore_index=True)


def prose() -> pd.DataFrame:
    """Civil sentences on any topic, or the seeds would teach that a language model's style is abuse."""
    return _table("prose", seed_lines("prose"), **HARMLESS)


def all_rows(data: Path) -> pd.DataFrame:
    identities = read(data, "train/identity_sentences")
    tables = [
        _wikipedia(data),
        *_hate_corpora(data),
        *_toxic_corpora(data),
        *_community_corpora(data),
        _table("identity_sentences", identities.comment, identities.split, **HARMLESS),
        *(_table(name, read(data, f"unlabelled/{name}").text) for name in ("reddit", "talk_pages")),
        seed_rows(),
    ]
    table = pd.concat(tables, ignore_index=True)
    return table.assign(natural=table.natural.eq(True))


def measuring_texts(data: Path) -> pd.Series:
    """The texts of every set that serves only to measure."""
    texts = [read(data, "suites/hatemoji_check").text, read(data, "suites/identity_templates").phrase]
    texts += [read(data, f"unseen/{path.stem}").text for path in sorted(data.glob("unseen/*.csv"))]
    texts += [pd.Series(path.read_text(encoding="utf-8").splitlines()) for path in sorted(KINDS.rglob("*.txt"))]
    return pd.concat(texts).dropna()


def warm_texts(data: Path) -> list[str]:
    """Reddit comments in which the raters found only kind feelings."""
    rows = read(data, "unlabelled/reddit")
    kind = {"admiration", "approval", "caring", "excitement", "gratitude", "joy", "love", "optimism", "pride"}
    return rows.text[rows.emotions.str.findall(r"\w+").map(kind.issuperset)].tolist()


def foreign_comments(data: Path) -> dict[str, list[str]]:
    """By language, only to learn which words are not English."""
    folders = sorted(data.glob("multilingual/train/*"))
    return {
        folder.name: pd.concat(pd.read_csv(path).text for path in sorted(folder.glob("*.csv*"))).dropna().tolist()
        for folder in folders
    }


def everyday_sentences(data: Path) -> pd.DataFrame:
    """The English side of the parallel sentences, whose topics no corpus of abuse has. The longest come first."""
    texts = pd.concat(pd.read_csv(path).en for path in sorted(data.glob("multilingual/parallel/*.csv*"))).dropna()
    texts = texts.drop_duplicates().sort_values(key=lambda texts: -texts.str.len(), kind="stable")
    return pd.DataFrame({"text": texts.tolist(), "source": "everyday"})
