"""Corrections and the review routes, on real servers."""

import asyncio
import contextlib
import io
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import pytest
from conftest import ARMENIAN, EXAMPLES, run
from serving import metric, server, wait_until

from comity.errors import SettingsError
from comity.review.queue import Queue
from comity.review.store import FeedbackStore
from comity.server import app
from comity.server.options import ServerOptions

KEY = "a-key-for-moderators"
AS_REVIEWER = {"Authorization": f"Bearer {KEY}"}
ANALYZE = "/v1alpha1/comments:analyze"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    path = tmp_path_factory.mktemp("reviewing") / "feedback.db"
    keys = {"COMITY_API_KEYS": "scoring", "COMITY_REVIEW_KEYS": f"another-moderator, {KEY}"}
    with server("--feedback", path, "--review", "--workers", 2, **keys) as client, FeedbackStore(path) as client.store:
        # A new connection for each request, so that both workers get some.
        client.headers.update({"Authorization": "Bearer scoring", "Connection": "close"})
        yield client


def check(client, text, **fields):
    return client.post("/v1/check", json={"text": text, "do_not_store": True, **fields}).json()


def analyze(client, text, attributes=("TOXICITY",), **fields):
    body = {"comment": {"text": text}, "requestedAttributes": {name: {} for name in attributes}, **fields}
    return client.post(ANALYZE, json=body).json()


def correct(client, text, **labels):
    return client.post("/v1/feedback", json={"text": text, "labels": labels}).json()


def test_a_correction_holds_at_once_in_every_worker_until_it_is_undone(client):
    for number in range(12):
        text = f"You are a stupid idiot, number {number}."
        stored = correct(client, text, toxicity=0)
        for result in (check(client, text), check(client, None, texts=[text] * 20)["results"][0]):
            assert result.items() >= {"flagged": False, "corrected": True, "spans": [], "redacted": text}.items()
        answer = analyze(client, text, ["INSULT"], spanAnnotations=number % 2 == 0)
        assert (answer["corrected"], answer["attributeScores"]["INSULT"]["summaryScore"]["value"]) == (True, 0)
        assert check(client, f"{text}!")["flagged"]

        assert client.post("/v1/feedback/undo", json={"undo": stored["undo"]}).json() == {"id": stored["id"]}
        assert all(result["flagged"] and "corrected" not in result for result in [check(client, text) for _ in "ab"])
    assert client.post("/v1/feedback/undo", json={"undo": stored["undo"]}).status_code == 404
    assert metric(client, "comity_corrected_total") == 12 * 22


def test_a_decision_that_is_sent_again_is_undone_at_one_go(client):
    body = {"text": "You absolute idiot, twice over.", "labels": {"toxicity": 0}, "request_id": "7"}
    first, again, other = (client.post("/v1/feedback", json=body | {"request_id": name}).json() for name in "778")
    assert first == again != other
    for stored, is_flagged in ((other, False), (again, True)):
        client.post("/v1/feedback/undo", json={"undo": stored["undo"]})
        assert check(client, body["text"])["flagged"] is is_flagged


def test_fine_takes_back_an_earlier_kind_of_harm(client):
    text = "Camping noob."
    correct(client, text, toxicity=1, insult=1, profanity=1)
    stored = correct(client, text, toxicity=0)
    [entry] = client.store.entries(stored["id"] - 1, 1)
    assert (check(client, text)["flagged"], entry.labels) == (False, {"toxicity": 0, "profanity": 1})
    client.post("/v1/feedback/undo", json={"undo": stored["undo"]})
    assert check(client, text)["scores"]["insult"] == 1


def test_harm_that_only_a_moderator_saw_is_redacted_and_no_score_is_invented(client):
    text = f"{ARMENIAN}!"
    correct(client, text, toxicity=1)
    result = check(client, text)
    assert (result["flagged"], result["redacted"], result["scores"]["insult"]) == (True, "*" * len(text), None)
    assert analyze(client, text, languages=["hy"])["attributeScores"]["TOXICITY"]["summaryScore"]["value"] == 1
    assert "error" in analyze(client, text, ["TOXICITY", "INSULT"])
    partial = analyze(client, text, ["TOXICITY", "INSULT"], dropUnsupportedAttributes=True)
    assert list(partial["attributeScores"]) == ["TOXICITY"]


def test_a_suggestion_is_only_learnt_from_and_deleting_ends_a_correction(client):
    text = "Visit my shop for fine watches."
    body = {"comment": {"text": text}, "attributeScores": {"TOXICITY": {"summaryScore": {"value": 1}}}}
    client.post("/v1alpha1/comments:suggestscore", json=body).raise_for_status()
    assert check(client, text)["flagged"] is False
    stored = correct(client, text, toxicity=1)
    assert check(client, text)["flagged"]
    run("feedback", "delete", client.store.path, stored["id"])
    wait_until(lambda: not any(check(client, text)["flagged"] for _ in range(10)), 20)


def test_live_texts_are_queued_unless_their_sender_forbids_it(client):
    check(client, "You idiot, keep this secret.")
    check(client, None, texts=["You moron, keep this secret."])
    analyze(client, "You fool, keep this secret.", doNotStore=True)
    check(client, "Thanks for the fix, it works well.", do_not_store=False)
    check(client, "Go away, you idiot.", do_not_store=False)
    check(client, None, texts=[ARMENIAN], do_not_store=False)
    analyze(client, "Go away, you moron.")
    analyze(client, "Refused for its language.", languages=["ka"])
    wait_until(lambda: Queue(client.store).waiting() >= 4, 20)
    with client.store.reading() as database:
        queued = {text for (text,) in database.execute("SELECT text FROM queue")}
    assert queued == {"Go away, you idiot.", ARMENIAN, "Go away, you moron.", "Refused for its language."}


@pytest.mark.parametrize("route", app._REVIEW_POSTS)
def test_only_a_review_key_opens_a_review_route(client, route):
    for headers in ({}, {"Authorization": ""}, {"Authorization": "Bearer"}, {"X-Goog-Api-Key": KEY}):
        assert client.post(f"/v1/review/{route}?key={KEY}", json={}, headers=headers).status_code == 401
    assert client.get(f"/v1/review/{route}").status_code == 405


def test_a_review_key_scores_nothing_and_is_not_logged(client):
    assert client.post("/v1/check", json={"text": "hi"}, headers=AS_REVIEWER).status_code == 401
    assert KEY not in client.log()


def test_a_new_route_is_closed_until_it_is_listed(tmp_path, monkeypatch):
    class WithNewRoute(app.FastAPI):
        def __init__(self, **options):
            super().__init__(**options)
            self.get("/v1/new")(lambda: "stored text")

    monkeypatch.setattr(app, "FastAPI", WithNewRoute)

    async def statuses(**settings):
        transport = httpx.ASGITransport(app.create_app(ServerOptions(feedback=str(tmp_path / "f.db"), **settings)))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            calls = [("GET", "/v1/new", {}), ("GET", "/v1/new", AS_REVIEWER), ("GET", "/review", {})]
            calls += [("POST", "/v1/review/decisions", {}), ("POST", "/v1/review/decisions", AS_REVIEWER)]
            return [(await client.request(verb, path, headers=own)).status_code for verb, path, own in calls]

    assert asyncio.run(statuses()) == [404] * 5
    assert asyncio.run(statuses(review_keys=(KEY,))) == [404, 200, 200, 401, 200]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"review_keys": ("short",)}, "12 or more"),
        ({"review_keys": (KEY,), "keys": (KEY,)}, "must differ"),
        ({"review_days": 0}, "above 0"),
    ],
)
def test_unsafe_settings_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        ServerOptions(**settings)


def test_a_review_that_cannot_start_says_why(tmp_path):
    assert "--feedback FILE" in run("serve", "--review", fails=True, cwd=tmp_path).stderr
    assert "Name a file" in run("review", fails=True, cwd=tmp_path).stderr
    assert "'body'" in run("review", EXAMPLES, "--text", "body", fails=True, cwd=tmp_path).stderr


def test_decisions_outlast_sigkill_and_the_review_goes_on(tmp_path):
    feedback, acknowledged = tmp_path / "feedback.db", {}
    with server(EXAMPLES, "--feedback", feedback, command="review") as client:
        wait_until(lambda: "#key=" in client.log())
        headers = {"Authorization": f"Bearer {re.findall('#key=(.*)', client.log())[0]}"}
        assert client.post("/v1/feedback", json={"text": "a", "labels": {"toxicity": 1}}).status_code == 404

        def moderate(name):
            with contextlib.suppress(httpx.TransportError):
                while item := client.post("/v1/review/next", json={"moderator": name}, headers=headers).json()["item"]:
                    body = {"text": item["text"], "labels": {"toxicity": item["id"] % 2}}
                    client.post("/v1/review/decide", json=body, headers=headers).raise_for_status()
                    acknowledged[item["text"]] = item["id"] % 2

        with ThreadPoolExecutor(4) as pool:
            moderators = pool.map(moderate, "abcd")
            try:
                wait_until(lambda: len(acknowledged) > 100)
            finally:
                os.killpg(client.process.pid, signal.SIGKILL)
        list(moderators)
    assert [file.stat().st_mode & 0o77 for file in (feedback, tmp_path / "feedback.db.key")] == [0, 0]

    with server("--feedback", feedback, command="review") as client:
        exported = pd.read_csv(io.BytesIO(client.post("/v1/review/export", json={}, headers=headers).content))
        assert acknowledged.items() <= dict(zip(exported.text, exported.toxicity, strict=True)).items()
        waiting = client.post("/v1/review/next", json={"moderator": "e"}, headers=headers).json()["waiting"]
    assert waiting == pd.read_csv(EXAMPLES).text.nunique() - len(exported) > 0
    assert f"Erased {waiting} texts" in run("feedback", "clear-queue", feedback).stderr
