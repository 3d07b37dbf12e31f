"""The feedback file and its queue, without a server."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import ARMENIAN, LABELS, ROOT, TEXTS, trained
from hypothesis import given, settings
from hypothesis import strategies as st

import comity
from comity.errors import DataError
from comity.experiment.succession import retrain
from comity.files.formats import ReadOptions
from comity.review import queue as queue_module
from comity.review import schema
from comity.review.backlog import queue_files
from comity.review.corrections import Corrections, overruled
from comity.review.database import lot_of
from comity.review.desk import Desk
from comity.review.intake import Intake
from comity.review.queue import MAX_CHARACTERS, Entry, Queue
from comity.review.store import FeedbackStore

RUDE, KIND = "You are a stupid idiot.", "Thanks for the fix, it works well."
RELEASED = ROOT / "tests" / "saved" / "feedback-1.db"


@pytest.fixture
def store(tmp_path):
    with FeedbackStore(tmp_path / "feedback.db") as store:
        yield store


@pytest.fixture
def queue(store):
    return Queue(store)


@pytest.fixture
def load(queue, model, tmp_path):
    def load(texts):
        pyarrow.parquet.write_table(pa.table({"text": texts}), tmp_path / "backlog.parquet")
        return queue_files(queue, model, [str(tmp_path / "backlog.parquet")], (), ReadOptions())

    return load


def rows(store, query):
    with store.reading() as database:
        return database.execute(query).fetchall()


def queued(store):
    return {text for (text,) in rows(store, "SELECT text FROM queue WHERE comment IS NULL")}


def decide(store, model, order, count):
    """The items that one moderator is given in turn."""
    items = []
    while len(items) < count and (item := Queue(store).take(model, "ann", order)):
        store.correct(item.text, {"toxicity": 0})
        items.append(item)
    return items


def test_schema_1_is_read_as_it_is_and_upgraded_whole(tmp_path, store):
    path = shutil.copy(RELEASED, tmp_path / "old.db")
    with FeedbackStore(path, create=False) as old:
        before = old.entries()
        with pytest.raises(DataError, match="readonly"):
            old.delete([1])
    assert path.read_bytes() == RELEASED.read_bytes()
    assert [(entry.id, entry.labels) for entry in before] == [(1, {"insult": 1, "toxicity": 1}), (2, {"toxicity": 0})]

    with FeedbackStore(path) as upgraded:
        assert (upgraded.entries(), upgraded.corrections()) == (before, [])
        shape = "SELECT type, name FROM sqlite_master ORDER BY name"
        assert rows(upgraded, shape) == rows(store, shape)
        upgraded.undo(upgraded.correct("Camping noob.", {"toxicity": 0, "threat": 0})[0])
        assert upgraded.entries() == before
        assert rows(upgraded, "SELECT * FROM pragma_fullfsync, pragma_synchronous") == [(1, 3)]


def test_an_upgrade_is_all_or_nothing_and_workers_may_race_for_it(tmp_path, monkeypatch):
    path = shutil.copy(RELEASED, tmp_path / "old.db")
    with monkeypatch.context() as patch, pytest.raises(DataError):
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, ("not SQL",)))
        FeedbackStore(path)
    assert path.read_bytes() == RELEASED.read_bytes()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: FeedbackStore(path).count(), range(4))) == [2] * 4
    sqlite3.connect(path, isolation_level=None).execute("PRAGMA user_version=99")
    with pytest.raises(DataError, match="newer release"):
        FeedbackStore(path)


STEP = st.tuples(
    st.sampled_from(["one", "two\0\ud83d"]),
    st.dictionaries(st.sampled_from(["toxicity", "insult"]), st.sampled_from([0.0, 0.25, 1.0]), min_size=1),
    st.sampled_from(["suggested", "corrected", "undone"]),
)


@settings(max_examples=25)
@given(st.lists(STEP, max_size=6), st.randoms(use_true_random=False))
def test_undoing_in_any_order_leaves_no_trace(tmp_path_factory, model, steps, random):
    folder = tmp_path_factory.mktemp("undo")
    writer, reader = (Desk(str(folder / "f.db"), str(folder)) for _ in range(2))
    tokens, learnt, ruled = [], {}, {}
    for text, labels, fate in steps:
        if fate == "suggested":
            writer.store.suggest({text: labels})
        elif fate == "undone":
            tokens.append(writer.correct(text, labels, exclusive=False, community=None)[1])
        else:
            writer.correct(text, labels, exclusive=False, community=None)
            ruled.setdefault(text, {}).update(labels)
        if fate != "undone":
            learnt.setdefault(text.replace("\ud83d", "?"), {}).update(labels)
    random.shuffle(tokens)
    assert all(map(writer.undo, tokens)) and not any(map(writer.undo, tokens))
    assert {entry.text: entry.labels for entry in reader.store.entries()} == learnt

    reader.corrections.listen()
    verdict = model.check(KIND)
    for corrections in (writer.corrections, reader.corrections, Corrections(reader.store)):
        for text, *_ in steps:
            assert corrections.verdict(text, verdict, model.decision) == overruled(
                verdict, ruled.get(text, {}), model.decision
            )
    writer.close(), reader.close()


@pytest.mark.parametrize(
    ("text", "labels", "prediction"),
    [
        (RUDE, {"toxicity": 0}, "neither"),
        (RUDE, {"threat": 0}, "offensive"),
        (KIND, {"toxicity": 1}, "offensive"),
        (KIND, {"identity_attack": 1}, "hate"),
        (KIND, {"profanity": 1}, "neither"),
        (ARMENIAN, {"toxicity": 0}, "neither"),
        (ARMENIAN, {"threat": 1}, "offensive"),
        (ARMENIAN, {"threat": 0}, None),
        (RUDE, {"another model's": 0}, None),
    ],
)
def test_what_a_correction_makes_of_a_verdict(model, text, labels, prediction):
    ruling = overruled(model.check(text), labels, model.decision)
    assert (ruling and ruling.prediction) == prediction


def test_corrections_of_classes_and_of_independent_labels():
    classes, labels = trained("svm", "classes"), trained("svm", "labels")
    ruling = overruled(classes.check(RUDE), {"question": 1}, classes.decision)
    assert (ruling.prediction, ruling.scores) == ("question", {"ok": 0, "question": 1, "rude": 0})
    assert overruled(labels.check(RUDE), {"rude": 0}, labels.decision).prediction == ["personal"]


def test_a_backlog_is_queued_once_and_worst_first(store, queue, load, model):
    texts = [KIND, ARMENIAN, None, " ", "What a stupid idea.", RUDE, KIND, "Decided."]
    store.suggest({"Decided.": {"toxicity": 0}})
    assert load(texts)[-1].startswith("Queued 4 of 8 rows.")
    assert load(texts)[-1].startswith("Queued 0 of 8 rows.")
    items = decide(store, model, "worst", 9)
    assert (items[0].text, items[0].origin, items[-1].text) == (RUDE, "backlog.parquet, row 6", KIND)
    assert next(item.text for item in items if not model.check(item.text).flagged) == ARMENIAN
    assert (len(items), queue.waiting()) == (4, 0)


def test_a_huge_text_is_queued_around_its_worst_passage(queue, load, model):
    assert "Cut 1 long" in load([f"{KIND} " * 5000 + RUDE + f" {KIND}" * 5000])[-2]
    text = queue.take(model, "ann", "worst").text
    assert (len(text), RUDE in text) == (MAX_CHARACTERS, True)


def test_moderators_do_no_work_twice(store, load, model):
    load(TEXTS[:60])

    def work(name, order):
        with FeedbackStore(store.path) as own:
            seen = []
            while item := Queue(own).take(model, name, order):
                own.correct(item.text, {"toxicity": 0})
                seen.append(item.text)
            return seen

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(work, "abc", ["worst", "useful", "worst"]))
    assert sorted(text for share in shares for text in share) == sorted(set(TEXTS[:60]))


def test_holds_lapse_skips_go_to_others_and_undoing_brings_a_text_back(store, queue, load, model, monkeypatch):
    load([RUDE])
    item = queue.take(model, "ann", "worst")
    assert (queue.take(model, "bob", "worst", item.id), queue.take(model, "ann", "worst")) == (None, item)
    queue.skip("ann", item.id)
    monkeypatch.setattr(queue_module, "HOLD_SECONDS", -1)
    assert [queue.take(model, name, "worst") for name in ("ann", "bob", "cy")] == [None, item, item]
    token, _ = store.correct(RUDE, {"toxicity": 1})
    assert (queue.take(model, "cy", "worst"), queue.waiting()) == (None, 0)
    store.undo(token)
    assert (queue.take(model, "ann", "worst", item.id), queue.waiting(), store.count()) == (item, 1, 0)


def test_teaching_prefers_doubt_and_is_not_swamped_by_near_copies(store, queue, model):
    copies = [Entry(f"Buy cheap watches from my shop today, offer {number}", 0, 0.99) for number in range(500)]
    doubts = np.linspace(0, 0.95, 100)
    others = dict(zip(TEXTS, doubts.tolist(), strict=False))
    queue.add_backlog(copies + [Entry(text, 0, doubt) for text, doubt in others.items()])
    chosen = [item.text for item in decide(store, model, "useful", 20) if not item.is_random]
    assert len(chosen) == 16
    assert sum(text not in others for text in chosen) <= 2
    assert min(others.get(text, 1) for text in chosen) > 0.5


def test_the_random_share_does_not_depend_on_the_scores(store, queue, load, model):
    load(TEXTS)
    decide(store, model, "worst", 100)
    drawn = [item.text for item in decide(store, model, "useful", 50) if item.is_random]

    def sample():
        data = comity.read_dataset(store.path)
        assert data.labels == ("toxicity",)
        return {text for text, is_random in zip(data.texts, data.per_row.is_random, strict=True) if is_random}

    fair = sample()
    assert len(drawn) == 10 and set(drawn) < fair  # with those that the other order took before their turn
    assert fair == set(sorted(set(TEXTS), key=lot_of)[: len(fair)])
    load([f"More {number}" for number in range(500)])
    assert (queue.clear() > 500, sample(), queue.waiting()) == (True, fair, 0)


def test_retraining_holds_out_the_random_share(store, queue, load, model):
    load(TEXTS)
    for _ in range(100):
        text = queue.take(model, "ann", "useful").text
        store.correct(text, {"toxicity": LABELS[TEXTS.index(text)] == "rude"})
    data = comity.read_dataset(store.path)
    result = retrain(data, model, unlabelled=queue.sample(300))
    assert 20 < result.held_out == data.per_row.is_random.sum()
    assert "drawn at random" in " ".join(result.sentences())


def test_a_new_model_ranks_the_queue_anew(queue, load, model):
    load([*TEXTS[:300], "Have a kiwi."])
    stricter = model.with_rules(block=["kiwi"])
    queue.adopt(stricter)
    assert not queue.rerank(model)
    while queue.rerank(stricter):
        pass
    assert queue.take(stricter, "ann", "worst").text == "Have a kiwi."


def test_only_live_texts_that_need_a_person_are_kept(store, queue, model):
    score = model.check(KIND).scores["toxicity"]
    unsure, intake = model.with_rules(thresholds={"toxicity": 1.5 * score}), Intake(queue, 100, 7)
    intake.offer(model, RUDE, model.check(RUDE))
    intake.offer(model, KIND, model.check(KIND))
    texts = [KIND, ARMENIAN, None, "", RUDE]
    intake.offer_many(model, texts, model.check_many(texts), 200)
    assert (intake.flush(), queued(store)) == (0, {RUDE, ARMENIAN})
    intake.offer(unsure, KIND, unsure.check(KIND))
    intake.flush()
    assert (unsure.check(KIND).flagged, KIND in queued(store)) == (False, True)


def test_live_texts_are_bounded_in_number_and_age(store, queue, load, model, monkeypatch):
    load([KIND])
    intake, verdicts = Intake(queue, 20, 7), model.check_many(TEXTS)
    for rows_ in np.array_split(np.arange(len(TEXTS)), 3):
        intake.offer_many(model, [TEXTS[row] for row in rows_], verdicts.take(rows_), 0)
        assert intake.flush() > 0
    worst = {TEXTS[row] for row in np.argsort(verdicts.scores[:, 0])[-20:]}
    assert (queued(store), queue.waiting()) == (worst | {KIND}, 21)

    decided, *erased = worst
    store.correct(decided, {"toxicity": 1})
    next_week = time.time() + 7 * 86_400 + 1
    monkeypatch.setattr(time, "time", lambda: next_week)
    queue.expire()
    assert (queued(store), queue.waiting(), store.count()) == ({KIND}, 1, 1)
    assert not any(text.encode() in store.path.read_bytes() for text in erased)


def test_a_flood_is_stored_a_little_at_a_time_and_the_rest_is_counted(queue, model):
    intake, texts = Intake(queue, 10_000, 7), [f"{RUDE} {number}" for number in range(6000)]
    intake.offer_many(model, texts * 2, model.check_many(texts * 2), 0)
    assert (intake.flush(), queue.waiting()) == (1000, 500)
    assert (intake.flush(everything=True), queue.waiting()) == (0, 5000)


def test_deleting_erases_a_text_from_the_queue_too(store, load):
    load([RUDE])
    store.delete([store.correct(RUDE, {"toxicity": 1})[1].comment])
    assert b"idiot" not in store.path.read_bytes()
    assert not Corrections(store)
