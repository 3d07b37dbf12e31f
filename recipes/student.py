"""The bundled network: trained on the teacher's labels and the corpora's, then calibrated."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from comity import __version__
from comity.model.decision import Decision
from comity.model.lexicon import Lexicon
from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.text.corpus import Corpus
from comity.text.packing import TextColumn
from comity.text.tokens import Tokeniser
from comity.training.learners.network import common_words
from comity.training.learners.network.trainer import Schedule, Trainer, random_weights
from comity.training.metrics import Measure
from comity.training.tuning import calibrate, tune_thresholds
from recipes.corpora import JIGSAW, LABELS
from recipes.disguises import Disguiser
from recipes.variations import Editor

SIZES = {"word_size": 48, "subword_size": 32, "buckets": 2**16, "hidden": 64}
WORDS = 110_000
SCHEDULE = Schedule(epochs=4, batch_size=512, learning_rate=0.005, vector_rate=0.005, dropout=0.05, word_dropout=2.5)
TOXICITY, PROFANITY, HATE = (LABELS.index(name) for name in ("toxicity", "profanity", "identity_attack"))
IMPLICATIONS = tuple(
    (LABELS.index(name), TOXICITY) for name in ("severe_toxicity", "insult", "threat", "identity_attack")
)
_LABEL_WEIGHTS = np.array([1.0, 0.3, 0.4, 0.4, 0.6, 1.0], np.float32)
# Wikipedia's training rows, which the teacher learnt from too, have three times the natural share of toxic ones.
_WIKIPEDIA_WEIGHTS, _TEACHER_SHIFT = (0.5, 1.5), 0.3
_PRETRAINED_SPREAD = 0.3
_MOST_FALSE_HATE = 0.01
_SWEARING = 0.5
_REPEATS = {"seed": 8, "dynahate": 3, "hatemoji": 4, "wikipedia": 2, "toxic_spans": 2}
_SWAPS, _EMOJI, _POSTS = 45_000, 200_000, 12_000


def _consistent(targets: np.ndarray) -> np.ndarray:
    # Raters find swearing somewhat toxic even when it is friendly.
    targets[:, TOXICITY] = np.maximum(targets[:, TOXICITY], _SWEARING * np.nan_to_num(targets[:, PROFANITY]))
    for narrow, broad in IMPLICATIONS:
        # Not where toxicity is unknown: only the hateful side of a corpus would get a target.
        is_implied = ~np.isnan(targets[:, broad])
        targets[is_implied, broad] = np.fmax(targets[is_implied, broad], targets[is_implied, narrow])
    return targets


def lessons(corpora: pd.DataFrame, labelled: pd.DataFrame, second: pd.DataFrame | None = None) -> pd.DataFrame:
    """Texts with a target per label. The two teachers are averaged, and then with people's labels."""
    taught = labelled.set_index("text")
    taught[LABELS] = taught[LABELS] / 8 - _TEACHER_SHIFT * (np.array(LABELS) != "identity_attack")
    if second is not None:
        second = second.set_index("text")
        second[LABELS] = second[LABELS] / 8
        both = pd.concat([taught, second]).groupby(level=0, sort=False)
        taught = both.agg({"kind": "first", **dict.fromkeys(LABELS, "mean"), "identity_attack": "first"})
    taught[LABELS] = expit(taught[LABELS].to_numpy(np.float32))
    real = corpora[(corpora.split == "train")].drop_duplicates("text").set_index("text")
    both = taught[LABELS].reindex(real.index)
    real[LABELS] = ((real[LABELS] + both) / 2).fillna(both).fillna(real[LABELS])
    real["weight"] = np.where(real.source == "wikipedia", np.where(real.toxicity >= 0.5, *_WIKIPEDIA_WEIGHTS), 1)
    real = real.iloc[
        np.repeat(np.arange(len(real)), real.source.str.split().str[0].map(_REPEATS).fillna(1).astype(int))
    ]
    table = (
        pd.concat([taught[~taught.index.isin(real.index)], real.assign(kind="real")])[["kind", "weight", *LABELS]]
        .reset_index()
        .fillna({"weight": 1})
    )
    table[LABELS] = _consistent(table[LABELS].to_numpy(np.float32, copy=True))
    return table.dropna(subset=LABELS, how="all").reset_index(drop=True)


def rude_words(table: pd.DataFrame) -> set[str]:
    single = table[~table.text.str.contains(" ")]
    return set(single.text[single[["toxicity", "profanity"]].max(axis=1) > 0.6].str.lower())


def augmented(table: pd.DataFrame, editor: Editor, warm: list[str]) -> pd.DataFrame:
    """The lessons, and edits of them that keep their labels."""
    disguiser, random = Disguiser(rude_words(table)), np.random.default_rng(0)
    short, size = table[table.text.str.len() < 250], len(table)
    harmful, words = short[short.toxicity > 0.6], short[short.text.isin(disguiser.rude)]

    def edited(edit, rows: pd.DataFrame, count: int) -> pd.DataFrame:
        rows = rows.iloc[random.integers(len(rows), size=count * bool(len(rows)))]
        return rows.assign(text=[edit(text) for text in rows.text]).dropna(subset="text")

    parts = [table, edited(disguiser.address, short, size // 25)]
    parts += [
        edited(disguiser.disguise, rows, size // share) for rows, share in ((short, 12), (harmful, 16), (words, 50))
    ]

    # Naming a group, or another group, does not make a harmless text harmful.
    calm = short[(short.toxicity < 0.04) & (short.identity_attack < 0.1) & short.kind.isin(["real", "sentence"])]
    about_groups = calm[[bool(editor.group.search(text)) for text in calm.text]]
    terms = pd.DataFrame({"text": [*editor.form_of, *[""] * 50] * 10, "weight": 1.0, **dict.fromkeys(LABELS, 0.0)})
    parts += [terms, edited(editor.swap_group, about_groups, _SWAPS), edited(editor.insert_group, calm, 6 * _SWAPS)]
    kindly = calm[calm.text.isin(warm) & (calm.text.str.len() < 70)]
    parts += [edited(editor.speak_of_group, kindly, 2 * _SWAPS)]
    parts += [edited(editor.write_with_emoji, short[short.identity_attack.notna()], _EMOJI)]

    # One sentence of any kind among polite ones, which must not excuse it. Threats are rare, so get their own share.
    kinds = [harmful, short[short.threat > 0.6], short]
    posts = pd.concat(edited(str, rows[rows.text.str.len() < 120].dropna(), _POSTS) for rows in kinds)
    polite = calm.text[calm.text.str.len() > 15].tolist() + kindly.text.tolist() * 3
    polite += table.text[
        (table.toxicity < 0.02) & (table.kind == "real") & table.text.str.len().between(100, 400)
    ].tolist()

    def padded(text: str) -> str:
        pieces = editor.random.choices(polite, k=editor.random.choice([1, 1, 1, 2, 2, 3, 5]))
        pieces.insert(editor.random.randint(0, len(pieces)), text)
        return " ".join(piece if piece.endswith((".", "!", "?")) else f"{piece}." for piece in pieces)

    return pd.concat([*parts, posts.assign(text=list(map(padded, posts.text)))], ignore_index=True)


def train(table: pd.DataFrame, vectors: pd.DataFrame, progress) -> NetworkScorer:
    corpus, random = Corpus.of(table.text, Tokeniser()), np.random.default_rng(0)
    words, targets = common_words(corpus, WORDS), table[LABELS].to_numpy(np.float32)
    weights = random_weights(len(words.keys), len(LABELS), random, sizes=SIZES)
    pretrained = vectors.iloc[:, : SIZES["word_size"]].reindex(words.to_list()).fillna(0).to_numpy()
    weights.word_vectors[:] = (_PRETRAINED_SPREAD * pretrained).clip(-1, 1)
    row_weights = _LABEL_WEIGHTS * ~np.isnan(targets) * table[["weight"]].to_numpy(np.float32)
    Trainer(weights, words, corpus).fit(
        np.arange(len(table)), np.nan_to_num(targets), row_weights, False, SCHEDULE, random, progress
    )
    return NetworkScorer(words, weights.quantised())


def tidied(scorer: NetworkScorer, common: list[str]) -> NetworkScorer:
    """With ordinary words first, as word lists show only those, and without the addresses of Wikipedia's editors."""
    words, ordinary = scorer.words.to_list(), set(common)
    kept = [row for row, word in enumerate(words) if not re.search(r"\d+\.\d+\.\d+", word)]
    order = np.array(sorted(kept, key=lambda row: words[row] not in ordinary))
    return NetworkScorer(
        scorer.words.take(order), scorer.weights._replace(word_vectors=scorer.weights.word_vectors[order])
    )


def _thresholds(scores: np.ndarray, targets: np.ndarray, rows: pd.DataFrame) -> dict[str, float]:
    """For the best F1 on Wikipedia; but hate is too rare there, so for balanced accuracy on the hate corpora."""
    untuned, is_about_hate = (
        Decision(tuple(LABELS), False),
        rows.source.isin(["dynahate", "hatemoji", "identity_sentences"]).to_numpy(),
    )
    for_f1 = tune_thresholds(scores, targets, untuned, Measure("macro-f1"))
    hate_targets = rows[LABELS].to_numpy()[is_about_hate]
    for_hate = tune_thresholds(scores[is_about_hate], hate_targets, untuned, Measure("balanced-accuracy"))
    # That curve is flat at the top, and a false charge of hate is the worse error.
    floor = float(np.quantile(scores[(rows.source == "identity_sentences").to_numpy(), HATE], 1 - _MOST_FALSE_HATE))
    # A handful of positives cannot set a threshold.
    usual = {
        label: for_f1.thresholds[label] if count >= 30 else 0.5
        for label, count in zip(LABELS, np.nansum(targets, axis=0), strict=True)
    }
    return usual | {"identity_attack": round(max(for_hate.thresholds["identity_attack"], floor), 2)}


def finish(scorer: NetworkScorer, language: Lexicon, corpora: pd.DataFrame) -> Model:
    """Calibrate and set thresholds on the development rows."""
    rows = corpora[corpora.split == "dev"]
    margins = np.concatenate(
        [scorer.margins(Tokeniser()(packed)) for packed in TextColumn(rows.text).pack(range(len(rows)))]
    )
    # Wikipedia's rows are at natural prevalence; the finer labels, on some of them.
    is_used = np.tile(rows.natural.to_numpy()[:, None], len(LABELS))
    is_used[:, TOXICITY] = rows.source == "wikipedia"
    targets = np.where(is_used, rows[LABELS], np.nan)
    calibration = replace(calibrate(margins, targets, False, 1.0), implications=IMPLICATIONS)
    verdicts = (("identity_attack", "hate"), ("toxicity", "offensive"))
    thresholds = _thresholds(calibration(margins), targets, rows)
    decision = Decision(tuple(LABELS), False, thresholds, verdicts=verdicts, aliases=JIGSAW)
    provenance = {"learner": "network", "data": {"source": "public corpora: see the model card"}, "comity": __version__}
    return Model(Tokeniser(), scorer, calibration, decision, language, provenance)
