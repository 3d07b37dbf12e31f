"""Training and reporting speed: `python -m benchmarks.training [SECTION...]`."""

import random
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

import comity
from benchmarks.common import COMITY, DATA, davidson, main, process, race, show, textbook_pipeline
from comity.features.options import FeatureOptions
from comity.text.tokens import Tokeniser
from comity.training.task import Texts


def workbench():
    warnings.simplefilter("ignore")
    tweets = davidson()
    train, test = tweets[tweets.split == "train"], tweets[tweets.split == "test"]
    texts, labels, rows = train.text.tolist(), train.label.tolist(), np.arange(len(train))
    words = FeatureOptions("counts", (1, 1), None, min_df=1)
    grid = {"ngrams": [(1, 1), (1, 2), (1, 3)], "min_df": [2, 5], "C": [0.03, 0.3]}
    their_grid = dict(zip(["words__ngram_range", "words__min_df", "svm__C"], grid.values(), strict=True))
    same = {"learner": "svm", "weighting": "counts", "char_ngrams": "none", "lemmas": False, "class_weight": "none"}
    classifier = comity.TextClassifier().fit(texts, labels)
    model = classifier.model_

    def bootstrap():
        names = (test.label.to_numpy(), classifier.predict(test.text))
        truth, predicted = (np.searchsorted(model.labels, values.astype(str)) for values in names)
        for sample in np.random.default_rng(0).integers(len(test), size=(1000, len(test))):
            metrics.precision_recall_fscore_support(truth[sample], predicted[sample])

    contests = {
        "featurise": (
            lambda: Texts(texts).features(Tokeniser(), words, rows, rows[:0]),
            lambda: textbook_pipeline()[0].fit_transform(texts),
            "NLTK, CountVectorizer",
            3,
        ),
        "default svm fit": (
            lambda: comity.TextClassifier().fit(texts, labels),
            lambda: textbook_pipeline().fit(texts, labels),
            "those, LinearSVC",
            3,
        ),
        "grid of 12, 3 folds, refit": (
            lambda: comity.train(tweets, grid=grid, **same),
            lambda: GridSearchCV(textbook_pipeline(), their_grid, scoring="f1_macro", cv=3, n_jobs=-1).fit(
                texts, labels
            ),
            "GridSearchCV",
            1,
        ),
        "evaluate": (
            lambda: comity.evaluate(model, test.text, test.label),
            bootstrap,
            "scikit-learn's P, R, F1 on 1,000 resamples",
            2,
        ),
    }
    table = []
    for name, (ours, theirs, peer, rounds) in contests.items():
        mine, other = race(ours, theirs, rounds=rounds)
        table.append({"job": name, "seconds": mine, "peer": peer, "× peer": other / mine})
    show("On Davidson, all cores", table)


def commands():
    tweets, rng = davidson(), random.Random(0)
    halves = [text.split() for text in tweets.text]
    # Tweets with a stranger's ending: a million different texts, with far more word pairs than copies would have.
    picks = rng.choices(range(len(tweets)), k=1_000_000)
    texts = [
        " ".join(halves[row][: len(halves[row]) * 3 // 4 + 1] + rng.choice(halves)[-rng.randint(2, 6) :])
        for row in picks
    ]
    source = [DATA / "train" / "davidson.csv", "--text", "tweet", "--label", "class"]
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"text": texts, "label": tweets.label.to_numpy()[picks]}).to_parquet(
            million := Path(folder, "million.parquet")
        )
        model = Path(folder, "model.comity")
        jobs = {
            "train, Davidson": ["train", *source, "-o", model],
            "evaluate with a report, Davidson": ["evaluate", *source, "-m", model, "-o", Path(folder, "report")],
            "words with a chart and clouds": [
                "words",
                "-m",
                model,
                "--plot",
                Path(folder, "a.png"),
                "--cloud",
                Path(folder, "b.png"),
            ],
            "compare with a report, Davidson": ["compare", *source, "-o", Path(folder, "out")],
            "score a million rows with that svm": ["score", million, "-m", model, "-o", Path(folder, "scored.parquet")],
            "train, a million rows": ["train", million, "-o", Path(folder, "million.comity")],
        }
        rows = [
            dict(zip(("command", "seconds", "peak MB"), (name, *process(*COMITY, *job)), strict=True))
            for name, job in jobs.items()
        ]
        show(
            f"Whole commands (compare's report is {Path(folder, 'out', 'report.html').stat().st_size / 1e6:.1f} MB)",
            rows,
        )


if __name__ == "__main__":
    main(workbench, commands)
