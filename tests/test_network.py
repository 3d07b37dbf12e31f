import numpy as np
import pytest
from conftest import LABELS, TEXTS, THREE_CLASSES
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import comity
from comity.compiled.keys import find_all, new_table
from comity.model.scorers.network import NetworkScorer, Weights
from comity.text.corpus import Corpus
from comity.text.packing import TextColumn
from comity.text.passages import CONTINUES, LANGUAGE, UNREAD, sentences
from comity.text.tokens import Tokeniser
from comity.training.learners.network import common_words
from comity.training.learners.network.trainer import Schedule, Sizes, Trainer, random_weights

SIZES = Sizes(word=8, subword=8, buckets=512)
CORPUS = Corpus.of(TEXTS, Tokeniser())
WORDS = common_words(CORPUS, 300)
POSTS = [
    " ".join(TEXTS[:3]),
    "Go. Away. Now.",
    " ".join(TEXTS[3:9]).replace(".", "").replace("?", "").replace("!", ""),
    "",
    "Zzyzx qwfp and a wrapped line that goes on for a while\nand ends here. " * 3,
    *TEXTS[9:60],
]
TRUTH = (np.array(LABELS) == "rude").astype(np.float32)[:, None]


def fitted(targets, epochs=8):
    random = np.random.default_rng(0)
    trainer = Trainer(random_weights(300, 1, random, sizes=SIZES), WORDS, CORPUS)
    schedule = Schedule(epochs=epochs, batch_size=16, learning_rate=0.003, vector_rate=0.1, dropout=0.1, word_dropout=1)
    trainer.fit(
        np.arange(len(targets)), targets, np.ones_like(targets), softmax=False, schedule=schedule, random=random
    )
    return trainer


@pytest.mark.parametrize(("by_passage", "harm"), [(False, None), (True, None), (True, np.array([-1.0, 1.0]))])
def test_gradients_match_finite_differences(by_passage, harm):
    random, batch = np.random.default_rng(1), np.arange(6)
    corpus = Corpus.of(POSTS[:6], Tokeniser(), by_passage=by_passage)
    weights = Weights(*(array.astype(np.float64) for array in random_weights(300, 2, random, sizes=SIZES)))
    # Away from the clips, where training passes a gradient that the true function lacks.
    weights.cell_bias[:] *= 0.5
    weights.hidden_bias[:] = 0.01
    trainer, direction = Trainer(weights, WORDS, corpus, harm), random.normal(size=(6, 2))
    run = trainer.forward(batch)
    gradients, buckets = trainer.backward(run, direction)
    assert run.states.max() < 1
    for name, array, gradient in zip(Weights._fields, weights, gradients, strict=True):
        rows = {"word_vectors": run.own_rows, "subword_vectors": buckets}.get(name)
        if rows is not None:
            dense = np.zeros_like(array)
            dense[rows[rows >= 0]] = gradient[rows >= 0, : array.shape[1]]
            gradient = dense
        nudge, losses = 1e-7 * random.normal(size=array.shape), []
        for step in (nudge, -2 * nudge):
            array += step
            losses.append((trainer.forward(batch).margins * direction).sum())
        array += nudge
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * nudge).sum(), rel=1e-3), name


def test_integer_scorer_matches_the_float_network():
    trainer, rows = fitted(TRUTH[:300]), np.arange(300, len(TEXTS))
    floats = trainer.margins(rows)
    tokens = Tokeniser()(TextColumn(TEXTS[300:]).pack(range(len(rows)))[0])
    integers = NetworkScorer(WORDS, trainer.weights.quantised()).margins(tokens)
    assert np.abs(expit(floats) - expit(integers)).mean() < 0.01
    assert roc_auc_score(TRUTH[rows], integers) == pytest.approx(roc_auc_score(TRUTH[rows], floats), abs=0.002)


@pytest.mark.parametrize(("channels", "hidden", "subword"), [(64, 32, 6), (128, 64, 32)])
def test_the_scorer_reads_passages_as_the_trainer_does(channels, hidden, subword):
    """Windows, carried context and runs of unknown words, in both widths."""
    sizes = Sizes(word=8, subword=subword, buckets=512, channels=channels, hidden=hidden)
    weights = random_weights(300, 2, np.random.default_rng(0), sizes=sizes)
    weights.word_vectors[:] *= 20
    weights.cell_bias[:] *= 0.5  # long memories add up the errors of rounding
    scorer = NetworkScorer(WORDS, weights.quantised())
    trainer = Trainer(scorer.weights.dequantised(), WORDS, Corpus.of(POSTS, Tokeniser(), by_passage=True))
    run = trainer.forward(np.arange(len(POSTS)))
    floats = run.hidden @ weights.output_weights + weights.output_bias

    tokens = Tokeniser()(TextColumn(POSTS).pack(range(len(POSTS)))[0])
    table, numbers = sentences(tokens).windowed().table, find_all(new_table(WORDS.keys), tokens.words.keys)
    integers = scorer.passage_margins(tokens, table, numbers)
    assert np.abs(integers - floats).max() < 0.15 * floats.std(axis=0).min()
    # Leaving passages out changes none that starts afresh.
    table[::3, LANGUAGE], is_fresh = UNREAD, (np.arange(len(table)) % 3 > 0) & (table[:, CONTINUES] == 0)
    for fewer in (
        scorer.passage_margins(tokens, table, numbers)[is_fresh],
        scorer.passage_margins(tokens, table[is_fresh], numbers),
    ):
        np.testing.assert_array_equal(fewer, integers[is_fresh])


def test_soft_labels_are_learnt_as_they_are():
    scores = expit(fitted(0.3 + 0.4 * TRUTH, epochs=15).margins(np.arange(len(TEXTS))))
    assert (scores[TRUTH == 0].mean(), scores[TRUTH == 1].mean()) == pytest.approx((0.3, 0.7), abs=0.04)


def test_adapting_beats_starting_afresh_on_few_labels():
    def auc(**options):
        scores = comity.TextClassifier(**options).fit(TEXTS[::8], LABELS[::8]).predict_proba(TEXTS[1::2])[:, 1]
        return roc_auc_score(TRUTH[1::2], scores)

    assert auc(start_from="default") > max(auc(learner="network"), auc(learner="svm")) + 0.05


def test_adapting_to_the_users_own_classes():
    fitted = comity.TextClassifier(start_from="default").fit(TEXTS, THREE_CLASSES)
    assert fitted.predict(
        ["Does anyone know where I can find the manual?", "You are a moron.", "Thanks for the help."]
    ).tolist() == ["question", "rude", "ok"]


def test_adapting_on_one_bundled_label_keeps_the_rest(model):
    slang = [
        f"{start} grobnak{end}"
        for start in ("you", "what a", "such a", "go away", "ok", "typical")
        for end in ("", " lol", " again")
    ]
    adapted = comity.TextClassifier(start_from="default").fit(slang, {"toxicity": [1] * len(slang)}).model_
    assert (adapted.labels, adapted.thresholds) == (model.labels, model.thresholds)
    assert [m.check("he is a grobnak").prediction for m in (model, adapted)] == ["neither", "offensive"]
    # The labels were all of one side, yet little else has moved.
    assert np.abs(adapted.score(TEXTS) - model.score(TEXTS)).mean(axis=0).max() < 0.06
    assert adapted.check("I will find you and kill you").scores["threat"] > 0.5
