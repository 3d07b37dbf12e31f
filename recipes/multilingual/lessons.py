"""What one language's network learns from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from comity.model.model import Model
from recipes.corpora import HARMLESS, LABELS
from recipes.edits import Edit
from recipes.english import common_words
from recipes.finishing import uncalibrated
from recipes.multilingual.edits import Editor, without_accents
from recipes.multilingual.wordlists import GRADES
from recipes.sentences import all_sentences
from recipes.student import consistent, examples

_SENTENCES_IN_A_POST = 10
_WORD_DOUBT = 3.0


@dataclass(frozen=True, kw_only=True)
class Mix:
    """How many examples there are of each kind."""

    native: int = 70_000
    """At most, with no row more than `repeats` times."""
    repeats: int = 4
    seeds: int = 28_000
    glossed: int = 300_000
    english: int = 15_000
    """English turns up in every language."""
    embedded: int = 40_000
    swapped: int = 30_000
    misspelt: int = 25_000
    run_on: int = 25_000
    posts: int = 12_000
    strange: int = 30_000


def english_examples(rows: pd.DataFrame, english: Model) -> pd.DataFrame:
    """The English corpora, their sentences and common words, with the English network's scores blended in."""
    kinds = {"real": rows.text, "sentence": all_sentences(rows.text[rows.text.str.len() > 120]), "word": common_words()}
    table = pd.concat(pd.DataFrame({"text": list(texts), "source": kind}) for kind, texts in kinds.items())
    table = table[(table.source != "sentence") | table.text.str.len().between(9, 220)]
    plain = uncalibrated(english.scorer, english.pipeline.lexicon)
    return examples(
        rows, table.assign(**dict(zip(LABELS, plain.check_many(table.text, judge=False).scores.T, strict=True)))
    )


def native_examples(rows: pd.DataFrame, taught: pd.DataFrame, mix: Mix) -> pd.DataFrame:
    """People's labels, averaged with the teacher's: it has heard every corpus, so it evens out their standards."""
    answers = taught.drop_duplicates("text").set_index("text")[LABELS].reindex(rows.text).set_axis(rows.index)
    is_seed = rows.source.str.startswith("seed")
    blend = ((rows[LABELS] + answers) / 2).fillna(answers).mask(is_seed, rows[LABELS], axis=0)
    rows = rows.assign(**blend.fillna(rows[LABELS]).fillna(answers)).dropna(subset=LABELS, how="all")
    real, seeds = rows[~is_seed[rows.index]], rows[is_seed[rows.index]]
    # A corpus of toxic rows alone would teach its topic.
    is_one_sided = real.groupby("source").toxicity.transform("mean") > 0.7
    lopsided, real = real[is_one_sided].assign(weight=0.5), real[~is_one_sided]
    sizes = ((real, max(min(mix.native, mix.repeats * len(real)), len(real))), (seeds, mix.seeds))
    return pd.concat(
        [lopsided, *(part.iloc[np.resize(np.arange(len(part)), size)] for part, size in sizes if len(part))]
    )


def taught_examples(taught: pd.DataFrame) -> pd.DataFrame:
    """Those that have only the teacher's labels. It met few plain words alone, so it is too ready to suspect one."""
    taught = taught[taught.source.isin(["word", "sentence"])]
    taught = taught.assign(**expit(logit(taught[LABELS]).sub(_WORD_DOUBT * (taught.source == "word"), axis=0)))
    return pd.concat([taught] * 2)


def word_examples(listed: pd.DataFrame) -> pd.DataFrame:
    labels = pd.DataFrame(listed.grade.map(GRADES).tolist(), listed.index)
    return pd.concat([listed[["text", "grade"]], labels], axis=1).assign(source="listed")


def augmented(native: pd.DataFrame, words: pd.DataFrame, editor: Editor, mix: Mix) -> list[pd.DataFrame]:
    """Changed copies, whose labels are as before."""
    lots, short = np.random.default_rng(0), native[native.text.str.len() < 160]
    is_group = words.grade == "group"
    changes: list[tuple[Edit, pd.DataFrame, float]] = [
        (editor.embed, words[~is_group], mix.embedded / 2),
        (editor.embed, words[is_group], mix.embedded / 2),
        (str, words, mix.embedded / 4),
        (editor.swap_listed, short, mix.swapped),
        (editor.swap_listed, short[short.source.str.startswith("seed")], mix.swapped),
        (editor.misspell, short, mix.misspelt),
        (editor.misspell, words, mix.misspelt / 3),
        (without_accents, short, mix.misspelt),
        (editor.add_strange_word, short, mix.strange),
        (editor.run_on, short, mix.run_on),
    ]
    parts = []
    for change, rows, count in changes:
        chosen = rows.iloc[lots.integers(max(len(rows), 1), size=int(count) * bool(len(rows)))]
        parts.append(chosen.assign(text=list(map(change, chosen.text))).dropna(subset="text"))
    return parts


def calm_examples(editor: Editor, mix: Mix) -> pd.DataFrame:
    posts = [editor.calm_post(_SENTENCES_IN_A_POST) for _ in range(mix.posts)]
    strange = [editor.strange_word() for _ in range(mix.strange)]
    return pd.DataFrame({"text": posts + strange, "source": "calm", **HARMLESS})


def english_sample(english: pd.DataFrame, count: int, lots: np.random.Generator) -> pd.DataFrame:
    """Whole comments and their sentences are drawn more often than the seeds, whose fine points no gloss would keep."""
    chances = english.source.map({"wikipedia": 3, "sentence": 2}).fillna(1).to_numpy()
    return english.iloc[lots.choice(len(english), count, p=chances / chances.sum())]


def gathered(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True).reindex(columns=["text", "source", "weight", *LABELS])
    table[LABELS] = consistent(table[LABELS].to_numpy(np.float32, copy=True))
    return table.fillna({"weight": 1.0})
