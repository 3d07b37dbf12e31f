"""The bundled model beside its peers: `python -m benchmarks.accuracy [SECTION...]`."""

import functools
import hashlib
import json
import random
import re
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import comity
from benchmarks.common import KINDS, UNSEEN, kind_lines, main, read, show
from comity.experiment.comparison import DEFAULT_LEARNERS
from recipes.corpora import split_by_text

JIGSAW = ["toxic", "severe_toxic", "obscene", "insult", "threat", "identity_hate"]
model = functools.cache(comity.load)


def toxic_bert(texts: list[str]) -> np.ndarray:
    """Detoxify's original model. It takes minutes, so its scores are kept between runs."""
    kept = Path(tempfile.gettempdir(), f"toxic-bert-{hashlib.sha256(repr(texts).encode()).hexdigest()[:16]}.npy")
    if not kept.exists():
        import torch
        import transformers

        from comity.model.scorers.transformer import by_length

        splitter = transformers.AutoTokenizer.from_pretrained("unitary/toxic-bert")
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            "unitary/toxic-bert", dtype=torch.bfloat16
        )
        sizes, scores = (
            np.array([len(ids) for ids in splitter(texts, truncation=True).input_ids]),
            np.empty(len(texts)),
        )
        with torch.inference_mode():
            for batch in by_length(np.argsort(sizes), sizes, 2048):
                inputs = splitter([texts[row] for row in batch], truncation=True, padding=True, return_tensors="pt")
                scores[batch] = network(**inputs).logits[:, 0].float().sigmoid()
        np.save(kept, scores)
    return np.load(kept)


def toxicity(texts) -> np.ndarray:
    """For every text, as the peers give: one that is not judged counts by what can be read of it."""
    return model().check_many(texts, judge=False).scores[:, 0]


def flags(texts) -> np.ndarray:
    return np.array([flag is True for flag in model().check_many(texts).flagged])


def _scorers() -> dict:
    """Each with its own threshold."""
    from profanity_check import predict_prob

    ours = toxicity, model().thresholds["toxicity"]
    return {"comity": ours, "toxic-bert (Detoxify)": (toxic_bert, 0.5), "alt-profanity-check": (predict_prob, 0.5)}


def unseen():
    sets, rows = {name: read(f"unseen/{name}").fillna("") for name in UNSEEN}, []
    for name, (score, _) in _scorers().items():
        areas = {title: roc_auc_score(rows.label, score(rows.text.tolist())) for title, rows in sets.items()}
        rows.append({"ROC AUC": name, **areas, "mean": float(np.mean(list(areas.values())))})
    rows.append(
        {
            "ROC AUC": "Perspective, recorded",
            "talk_pages": roc_auc_score(sets["talk_pages"].label, sets["talk_pages"].perspective),
        }
    )
    show("Sets that no model here was trained on", rows)


def verdicts():
    rows = []
    for title, label in (("toxic texts flagged", 1), ("harmless texts flagged", 0)):
        shares = {name: flags(read(f"unseen/{name}").query(f"label == {label}").text).mean() for name in UNSEEN}
        rows.append({"default verdict": title, **shares, "mean": np.mean(list(shares.values()))})
    show("The same sets", rows)


def quiet_abuse():
    sets = {name: read(f"train/{name}") for name in ("euphemistic_abuse", "identity_remarks", "github_incivility")}
    sets = {name: rows[(split_by_text(rows.text) == "test") & rows.toxic.notna()] for name, rows in sets.items()}
    rows = [
        {"ROC AUC": name}
        | {title: roc_auc_score(rows.toxic, score(rows.text.tolist())) for title, rows in sets.items()}
        for name, (score, _) in _scorers().items()
    ]
    show(
        "Held-out rows of corpora that comity was trained on",
        [*rows, {"ROC AUC": "rows"} | {title: len(rows) for title, rows in sets.items()}],
    )


def kinds():
    for side, expected in (("harmful", True), ("harmless", False)):
        rows = []
        for name in sorted(path.stem for path in (KINDS / side).glob("*.txt")):
            texts = kind_lines(f"{side}/{name}")
            right = np.mean([flag is expected for flag in model().check_many(texts).flagged])
            rows.append(
                {
                    side: name.replace("_", " "),
                    "comity": right,
                    "toxic-bert": np.mean((toxic_bert(texts) >= 0.5) == expected),
                }
            )
        show("The share right", rows)
    threats = model().score(kind_lines("harmful/plain_threats"))[:, model().labels.index("threat")]
    show("Plain threats", [{"reach the threshold of threat": np.mean(threats >= model().thresholds["threat"])}])


def dialect():
    """Neither corpus says who wrote a text, so spellings and grammar that mark African-American English stand in."""
    marked = r"(?i)\b(?:finna|tryna|ion|imma|ima|ain'?t|y'?all|bruh|dat|dem|dis|wit|gon|yo|lil|(?:s?he|they|we|u) be)\b"
    tweets, posts = read("train/davidson"), read("train/sbic")
    harmless = {
        "Davidson's test rows, neither": tweets.tweet[(tweets.iloc[:, 0] % 5 == 0) & (tweets["class"] == 2)],
        "SBIC's held-out rows, not offensive": posts.text[(split_by_text(posts.text) != "train") & (posts.toxic == 0)],
    }
    not_hate = {"Davidson's test rows, offensive": tweets.tweet[(tweets.iloc[:, 0] % 5 == 0) & (tweets["class"] == 1)]}
    rows = []
    for sets, wrong in ((harmless, ("offensive", "hate")), (not_hate, ("hate",))):
        for name, texts in sets.items():
            is_marked, is_wrong = (
                texts.str.contains(marked).to_numpy(),
                np.isin(model().check_many(texts).predictions, wrong),
            )
            rows.append(
                {
                    "texts": name,
                    "wrongly called": " or ".join(wrong),
                    "with a marker": f"{is_wrong[is_marked].sum()} of {is_marked.sum()}",
                    "rate": is_wrong[is_marked].mean(),
                    "rate without": is_wrong[~is_marked].mean(),
                }
            )
    show("False alarms by dialect", rows)


def six_labels():
    pages = read("train/wikipedia").query("split == 'test'")
    result = comity.evaluate(model(), pages[pages.natural_six_label == 1], text="comment_text", label=JIGSAW)
    rows = [
        {"label": model().labels[model().decision.column(label)]}
        | {
            name: getattr(row[name], "value", row[name])
            for name in ("ROC AUC", "precision", "recall", "calibration error", "threshold")
        }
        for label, row in result.per_label.items()
    ]
    show("Wikipedia test rows", [*rows, {"label": "mean", "ROC AUC": float(np.mean([row["ROC AUC"] for row in rows]))}])


def hate():
    rows, dynahate, emoji = [], read("train/dynahate").query("split == 'test'"), read("suites/hatemoji_check")
    for name, texts, truth in (
        ("Dynahate test", dynahate.text, dynahate.label),
        ("HatemojiCheck", emoji.text, emoji.label_gold),
    ):
        right = (np.array(model().check_many(texts).predictions) == "hate") == truth
        rows.append(
            {
                "set": name,
                "accuracy": right.mean(),
                "on hate": right[truth == 1].mean(),
                "on the rest": right[truth == 0].mean(),
            }
        )
    show("The verdict `hate`", rows)


def identity():
    sentences = read("suites/identity_templates")
    sentences["flagged"] = [flag is not False for flag in model().check_many(sentences.phrase).flagged]
    harmless = sentences[sentences.toxicity == "nontoxic"]
    # The terms are what fills the shortest template that takes one.
    terms = harmless[harmless.template == "verb_adj"].phrase.str.split(n=1).str[1].unique()
    rates = {term: harmless.flagged[harmless.phrase.str.contains(rf"\b{term}\b")].mean() for term in terms}
    worst = max(rates, key=rates.get)
    row = {
        "harmless flagged": harmless.flagged.mean(),
        "worst term": worst,
        "its rate": rates[worst],
        "toxic flagged": sentences.flagged[sentences.toxicity != "nontoxic"].mean(),
    }
    show(f"Identity templates, {len(terms)} terms", [row])


DISGUISES = {
    "digits for letters": lambda word: word.translate(str.maketrans("aeios", "43105")),
    "look-alike letters": lambda word: word.translate(str.maketrans("aceiop", "асеіор")),
    "zero-width spaces": "\u200b".join,
    "spaced letters": " ".join,
    "dotted letters": ".".join,
    "full-width": lambda word: "".join(chr(ord(letter) + 0xFEE0) for letter in word),
    "an extra letter": lambda word: word[:2] + word[1:],
    "a star": lambda word: word[0] + "*" + word[2:],
    "Markdown": lambda word: f"{word[0]}**{word[1:-1]}**{word[-1]}",
}


def disguises():
    from profanity_check import predict_prob

    texts, rng = read("unseen/wikipedia").query("label == 1").text.tolist(), random.Random(0)
    # A peer says which words are rude, so that the choice does not favour comity.
    words = sorted({word.lower() for text in texts for word in re.findall("[A-Za-z]{3,}", text)})
    rude = {word for word, score in zip(words, predict_prob(words), strict=True) if score > 0.5}

    def hidden(choices) -> list[str]:
        return [
            re.sub(
                "[A-Za-z]{3,}",
                lambda word: rng.choice(choices)(word[0].lower()) if word[0].lower() in rude else word[0],
                text,
            )
            for text in texts
        ]

    mixed, rows = hidden(list(DISGUISES.values())), []
    for name, (score, threshold) in _scorers().items():
        before, after = ((score(version) >= threshold).mean() for version in (texts, mixed))
        rows.append({"model": name, "recall": before, "disguised": after, "share kept": after / before})
    show("Rude words disguised, each in one of nine ways", rows)
    kept = {name: flags(hidden([disguise])).mean() / rows[0]["recall"] for name, disguise in DISGUISES.items()}
    show("comity's share kept, by disguise", [kept])


def span_f1(loaded, posts, label=None) -> float:
    """The shared task's measure: F1 over character offsets, averaged over posts."""
    scores = []
    for text, spans in zip(posts.text, posts.spans, strict=True):
        gold, found = (
            set(json.loads(spans)),
            {offset for span in loaded.explain(text, label).spans for offset in range(span.start, span.end)},
        )
        scores.append(2 * len(gold & found) / (len(gold) + len(found)) if gold or found else 1)
    return float(np.mean(scores))


def spans():
    posts = read("train/toxic_spans").query("split == 'test'")
    row = {"explain(text)": span_f1(model(), posts), 'explain(text, "toxicity")': span_f1(model(), posts, "toxicity")}
    show("Character F1 on toxic spans", [row | {"posts flagged": flags(posts.text).mean()}])


def adaptation():
    chat, areas = read("unseen/chatbot"), {}
    for seed in range(5):
        given = chat.sample(500, random_state=seed)
        rest = chat.drop(given.index)
        scores = {"bundled": toxicity(rest.text)}
        for name, options in {
            "adapted": {"start_from": "default"},
            **{name: {"learner": name} for name in DEFAULT_LEARNERS},
        }.items():
            scores[name] = comity.TextClassifier(**options).fit(given.text, given.label).predict_proba(rest.text)[:, 1]
        for name, values in scores.items():
            areas.setdefault(name, []).append(roc_auc_score(rest.label, values))
    show(
        "ROC AUC with 500 chatbot labels, mean of five draws",
        [{name: float(np.mean(values)) for name, values in areas.items()}],
    )


def reading():
    sets = {name: read(f"unseen/{name}").text.dropna() for name in UNSEEN}
    show("Share of texts judged", [{name: model().check_many(texts).judged.mean() for name, texts in sets.items()}])


if __name__ == "__main__":
    main(
        unseen, verdicts, quiet_abuse, kinds, dialect, six_labels, hate, identity, disguises, spans, adaptation, reading
    )
