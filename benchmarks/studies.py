"""The two studies, and other languages: `python -m benchmarks.studies [SECTION...]`."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import comity
from benchmarks.common import DAVIDSON_NAMES, davidson, headline, main, read, show
from comity.experiment.comparison import DEFAULT_LEARNERS


def _winner(result) -> str:
    return result.comparison.leaderboard.rows[0]["model"]


def _tweets():
    """As the commands of docs/studies.md read them."""
    rows = read("train/davidson").assign(split=davidson().split)
    return comity.read_dataset(rows, text="tweet", label="class", names=DAVIDSON_NAMES)


def tweets():
    data = _tweets()
    rows = [
        {"model": name} | headline(comity.train(data, learner=name).evaluation, "hate") for name in DEFAULT_LEARNERS
    ]
    textbook = comity.train(
        data, learner="bayes", textbook=True, weighting="counts", ngrams=1, char_ngrams="none", min_df=1
    )
    rows.append({"model": "bayes, textbook"} | headline(textbook.evaluation, "hate"))
    tuned = comity.compare(data, tune=True, budget=150)
    rows.append({"model": f"winner of `compare --tune`: {_winner(tuned)}"} | headline(tuned.evaluation, "hate"))
    rows.append(
        {"model": "`--start-from default`"} | headline(comity.train(data, start_from="default").evaluation, "hate")
    )
    show("Davidson at its own class mix", rows)


def transformer():
    result = comity.train(_tweets(), learner="transformer", precision="bfloat16")
    show("Davidson, fine-tuned MiniLM", [{"model": "transformer"} | headline(result.evaluation, "hate")])


def protocol():
    """The offensive class is cut to 4,407 tweets before a stratified 80/20 split."""
    everything, rows = davidson().drop(columns="split"), []
    is_offensive = everything.label == "offensive"
    for measure in ("macro-f1", "recall:hate@0.6", "balanced-accuracy"):
        draws = []
        for seed in range(5):
            draw = pd.concat([everything[~is_offensive], everything[is_offensive].sample(4407, random_state=seed)])
            result = comity.train(
                draw, learner="svm", tune=True, lemmas=False, weighting="log-tfidf", measure=measure, seed=seed
            ).evaluation
            recalls = {f"{name} recall": result.per_label[name]["recall"].value for name in DAVIDSON_NAMES.values()}
            draws.append({name: result.summary[name].value for name in ("accuracy", "macro-F1")} | recalls)
        figures = {name: f"{values.mean():.3f} ± {values.std():.3f}" for name, values in pd.DataFrame(draws).items()}
        rows.append({"tuned svm, aiming at": f"`{measure}`"} | figures)
    show("The second study's protocol, five draws", rows)


def wikipedia():
    pages = read("train/wikipedia").rename(columns={"comment_text": "text"}).query("split != 'dev'")
    natural = comity.read_dataset(pages, label="toxic", where={"natural_sample": 1})
    words = {"textbook": True, "ngrams": 1, "char_ngrams": "none"}
    recipes = {
        "counts, naive Bayes": {
            "learner": "bayes",
            "weighting": "counts",
            "min_df": 1,
            "stop_words": "english",
            **words,
        },
        "TF-IDF, naive Bayes": {"learner": "bayes", "weighting": "tfidf", "min_df": 2, "alpha": 0.3, **words},
        "word and character TF-IDF, linear SVM": {"textbook": True, "char_ngrams": (2, 5), "C": 0.5},
        "default": {},
    }
    rows = [
        {"model": name} | headline(comity.train(natural, **options).evaluation, "1")
        for name, options in recipes.items()
    ]
    # All training rows, weighted back to the natural share of toxic comments, which the test rows have.
    train = pages[pages.split == "train"]
    odds = [rows.toxic.mean() / (1 - rows.toxic.mean()) for rows in (train[train.natural_sample == 1], train)]
    weighted = pages.assign(weight=np.where((pages.toxic == 1) & (pages.split == "train"), odds[0] / odds[1], 1))
    for name, data in (
        ("natural rows", natural),
        ("all rows, weighted", comity.read_dataset(weighted, label="toxic", weight="weight")),
    ):
        tuned = comity.compare(
            data,
            tune=True,
            budget=60,
            learners=["svm", "logistic", "bayes", "network"],
            lemmas=False,
            weighting="log-tfidf",
        )
        rows.append({"model": f"winner on {name}: {_winner(tuned)}"} | headline(tuned.evaluation, "1"))
    show("Wikipedia", rows)


def languages():
    rows = []
    for name, text, label, sizes in (("german", "text", "coarse", (2, 5)), ("chinese", "TEXT", "label", (1, 3))):
        data = comity.read_dataset(read(f"languages/{name}"), text=text, label=label)
        ours, (train, test) = comity.train(data).evaluation, data.split(0)
        vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, min_df=2, sublinear_tf=True)
        peer = make_pipeline(vectoriser, LogisticRegression(C=4, class_weight="balanced", max_iter=500)).fit(
            train.texts, train.targets[:, 1]
        )
        scores = peer.predict_proba(test.texts)[:, 1]
        rows.append(
            {
                "corpus": name.title(),
                "macro-F1": ours.summary["macro-F1"].value,
                "scikit-learn's": f1_score(test.targets[:, 1], scores > 0.5, average="macro"),
                "AUC": ours.per_label[data.labels[1]]["ROC AUC"].value,
                "scikit-learn's AUC": roc_auc_score(test.targets[:, 1], scores),
            }
        )
    show("Default settings, beside character TF-IDF with logistic regression", rows)


if __name__ == "__main__":
    main(tweets, protocol, wikipedia, languages, transformer)
