"""Scoring speed: `python -m benchmarks.scoring [SECTION...]`."""

import os
import random
import sys
import tempfile
from pathlib import Path

import pandas as pd
from profanity_check import predict_prob

import comity
from benchmarks.common import COMITY, DATA, cleaned, davidson, main, process, race, read, show, train_fasttext


def _inputs():
    """Texts, and labels to train that input's fastText model on."""
    tweets, pages, rng = davidson(), read("train/wikipedia").query("split != 'train'"), random.Random(0)
    chat, faces = read("unlabelled/reddit").text.head(20_000), "😂🔥👍🏽❤️😭🙏💀🎉"
    nonsense = [
        " ".join("".join(rng.choices("aeioubcdfgklmnprst", k=rng.randint(4, 9))) for _ in range(15))
        for _ in range(10_000)
    ]
    return {
        "tweets": (tweets.text.tolist(), tweets.label),
        "Wikipedia comments": (pages.comment_text.tolist(), pages.toxic),
        "posts over 1,000 characters": (
            (long := pages[pages.comment_text.str.len() > 1000]).comment_text.tolist(),
            long.toxic,
        ),
        "chat with emoji": (
            [" ".join(word + rng.choice(faces) * (rng.random() < 0.3) for word in text.split()) for text in chat],
            [0, 1] * 10_000,
        ),
        "unknown words": (nonsense, [0, 1] * 5000),
    }


def batches():
    model, rows = comity.load(), []
    for name, (texts, labels) in _inputs().items():
        fasttext, clean = train_fasttext(texts, labels), list(map(cleaned, texts))
        many = texts * (30_000_000 // sum(map(len, texts)) + 1)
        ours, fast, one, two = race(
            lambda: model.score(texts, threads=1),
            lambda: fasttext.predict(clean),
            lambda: model.score(many, threads=1),
            lambda: model.score(many, threads=2),
        )
        [profanity] = race(lambda: predict_prob(texts), rounds=2)
        rows.append(
            {
                "input": name,
                "texts a second": len(texts) / ours,
                "× fastText": fast / ours,
                "× alt-profanity-check": profanity / ours,
                "2 threads ÷ 1": f"{one / two:.2f}",
            }
        )
    show("The bundled model, one thread, from a list of raw strings", rows)


def _native_rows(code):
    folder = DATA / "multilingual" / "train" / code
    rows = pd.concat(read(f"multilingual/train/{code}/{path.name.split('.')[0]}") for path in sorted(folder.iterdir()))
    rows = rows.dropna(subset="text").sample(frac=1, random_state=0).head(10_000)
    return rows.text.astype(str).tolist(), (rows.toxic > 0.5).tolist()


def languages():
    model, rows = comity.load(), []
    for code in model.languages[1:]:
        texts, labels = _native_rows(code)
        # `cleaned` would cut Hindi at each vowel sign. Chinese stays unsegmented, which spares fastText most work.
        prepare = (lambda text: " ".join(text.lower().split())) if code in ("hi", "zh") else cleaned
        fasttext, clean = train_fasttext(texts, labels, prepare=prepare), list(map(prepare, texts))
        ours, fast = race(lambda: model.score(texts, threads=1), lambda: fasttext.predict(clean))
        rows.append({"language": code, "texts a second": len(texts) / ours, "× fastText": fast / ours})
    show("Other languages, one thread, beside fastText trained on each", rows)


def sizes():
    model, tweets, rows = comity.load(), davidson(), []
    texts, fasttext = tweets.text.tolist(), train_fasttext(tweets.text, tweets.label)
    clean = list(map(cleaned, texts))
    for size, calls in ((1, 200), (100, 50), (1_000_000, 1)):
        raw, ready = (
            [(pool * (size // len(pool) + 1))[call * size :][:size] for call in range(calls)] for pool in (texts, clean)
        )
        score = model.check if size == 1 else lambda batch: model.score(batch, threads=1)
        given = [batch[0] for batch in raw] if size == 1 else raw
        ours, fast = race(
            lambda: list(map(score, given)), lambda: list(map(fasttext.predict, ready)), rounds=2 if calls == 1 else 25
        )
        [profanity] = race(lambda: list(map(predict_prob, raw)), rounds=1 if calls == 1 else 3)
        rows.append(
            {
                "texts a call": size,
                "µs a call": 1e6 * ours / calls,
                "× fastText": fast / ours,
                "× alt-profanity-check": profanity / ours,
            }
        )
    show("By size of call (`check` for one text)", rows)


def growth():
    model, rows = comity.load(), []
    shapes = {
        "prose": "you are such an idiot, my friend. ",
        "one huge word": "abcdefghij",
        "spaced letters": "a b c d ",
        "markup": "a*b_c~<@!$&#",
    }
    for name, unit in shapes.items():
        small, large = unit * (100_000 // len(unit)), unit * (1_000_000 // len(unit))
        times = race(
            *(
                lambda call=call, text=text: call(text)
                for call in (model.check, model.explain, model.redact)
                for text in (small, large)
            ),
            rounds=3,
        )
        rows.append(
            {
                "text": name,
                "check 1 MB, ms": 1e3 * times[1],
                "check ÷ 100 kB": times[1] / times[0],
                "explain 1 MB, ms": 1e3 * times[3],
                "explain ÷ 100 kB": times[3] / times[2],
                "redact 1 MB, ms": 1e3 * times[5],
                "redact ÷ 100 kB": times[5] / times[4],
            }
        )
    show("At ten times the length", rows)


def processes():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installed packages have their bytecode
    sample = [
        "you are an idiot",
        *(text for code in comity.load().languages[1:] for text in _native_rows(code)[0][:20]),
    ]
    commands = {
        "comity --help": [*COMITY, "--help"],
        "comity check": [*COMITY, "check", "you idiot"],
        "load, then score 25,000 texts": [
            sys.executable,
            "-c",
            "import comity; comity.load().score(['you are an idiot, my friend'] * 25_000)",
        ],
        "the same, in every language": [
            sys.executable,
            "-c",
            f"import comity; comity.load().score({sample!a} * {25_000 // len(sample)})",
        ],
        "alt-profanity-check's first answer": [
            sys.executable,
            "-c",
            "import profanity_check as p; p.predict_prob(['you idiot'])",
        ],
    }
    rows = [
        dict(zip(("process", "seconds", "peak MB"), (name, *min(process(*command) for _ in range(4))), strict=True))
        for name, command in commands.items()
    ]
    with tempfile.TemporaryDirectory() as empty:
        seconds, megabytes = process("env", f"NUMBA_CACHE_DIR={empty}", *commands["comity check"])
    rows.append({"process": "comity check, compiling", "seconds": seconds, "peak MB": megabytes})
    show("Whole processes", [row | {"seconds": f"{row['seconds']:.2f}"} for row in rows])


def learners():
    """Each learner beside the library that it replaces, behind the second study's vectoriser."""
    import numpy as np
    import xgboost
    from lime.lime_text import LimeTextExplainer
    from sklearn import ensemble, linear_model, naive_bayes, svm

    from benchmarks.common import textbook_pipeline

    rows, tweets = [], davidson()
    train, test = tweets[tweets.split == "train"], tweets.text[tweets.split == "test"].tolist()
    peers = {
        "bayes": naive_bayes.MultinomialNB(),
        "svm": svm.LinearSVC(),
        "logistic": linear_model.LogisticRegression(max_iter=300),
        "forest": ensemble.RandomForestClassifier(40, n_jobs=-1),
        "xgboost": xgboost.XGBClassifier(n_estimators=60),
        "network": None,
    }
    fasttext, clean = train_fasttext(train.text, train.label), list(map(cleaned, test))
    for name, peer in peers.items():
        ours, codes = comity.TextClassifier(name), np.unique(train.label, return_inverse=True)[1]
        theirs = peer is not None and textbook_pipeline().set_params(svm=peer)
        fit_peer = (
            (lambda: theirs.fit(train.text, codes)) if theirs else (lambda: train_fasttext(train.text, train.label))
        )
        fit, peer_fit = race(lambda: ours.fit(train.text, train.label), fit_peer, rounds=2)
        model, lime = ours.model_, LimeTextExplainer(random_state=0)
        score, fast, peer_score = race(
            lambda: model.score(test, threads=1),
            lambda: fasttext.predict(clean),
            lambda: theirs.predict(test) if theirs else fasttext.predict(clean),
            rounds=3,
        )
        explain, by_lime = race(
            lambda: list(map(model.explain, test[:5])),
            lambda: [lime.explain_instance(text, model.score) for text in test[:5]],
            rounds=2,
        )
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            load, words = race(lambda: comity.load(path).check("a"), lambda: comity.words(model).tables(), rounds=3)
        rows.append(
            {
                "learner": name,
                "fit, s": fit,
                "fit × peer": peer_fit / fit,
                "texts a second": len(test) / score,
                "score × peer": peer_score / score,
                "score × fastText": fast / score,
            }
            | {
                "explain, µs": 1e6 * explain / 5,
                "explain × LIME": by_lime / explain,
                "load, ms": 1e3 * load,
                "words, ms": 1e3 * words,
            }
        )
    show("Each learner on Davidson", rows)


if __name__ == "__main__":
    main(batches, languages, sizes, growth, processes, learners)
