import asyncio
import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from conftest import FLAGS, LABELS, QUOTING, TEXTS, as_json, json_lines, run, trained
from serving import UNREADABLE, connection, head, metric, server, wait_until

import comity
from comity.review.store import FeedbackStore
from comity.server.app import create_app
from comity.server.options import MAX_BATCH, MAX_BODY_BYTES, ServerOptions


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    feedback = tmp_path_factory.mktemp("server") / "feedback.db"
    with server("--feedback", feedback, "--block", "kiwi", "--ignore-quotes", "--allow-host", "Comity.test") as client:
        yield client


def test_one_text_and_a_batch(client, model):
    text = "🙂 what an idiot"
    one = client.post("/v1/check", json={"text": text}).json()
    assert one == model.check(text)._asdict() | {
        "language": "en",
        "spans": [span._asdict() for span in model.explain(text).spans],
        "redacted": "🙂 what an *****",
    }
    first, missing, blocked = client.post("/v1/check", json={"texts": [text, None, "kiwi"]}).json()["results"]
    assert (first, missing["flagged"], missing["scores"]["toxicity"], blocked["flagged"]) == (one, None, None, True)
    strict = client.post("/v1/check", json={"text": "hello", "thresholds": {"toxicity": 0}, "explain": False}).json()
    assert (strict["flagged"], "spans" in strict) == (True, False)


def test_verdicts_are_the_librarys(client, model):
    expected = as_json(map(model.check, FLAGS))
    assert client.post("/v1/check", json={"texts": list(FLAGS), "explain": False}).json()["results"] == expected
    explained = client.post("/v1/check", json={"texts": list(FLAGS)}).json()["results"]
    assert explained == [client.post("/v1/check", json={"text": text}).json() for text in FLAGS]
    assert [result["redacted"] for result in explained] == list(map(model.redact, FLAGS))
    assert explained[-1]["scores"] == dict.fromkeys(model.labels)
    assert client.get("/v1/model").json()["languages"] == model.languages


def test_a_requests_thresholds_keep_the_rules_and_do_not_last(client):
    def flagged(text, **thresholds):
        return client.post("/v1/check", json={"text": text, "thresholds": thresholds}).json()["flagged"]

    assert [flagged("hello", profanity=0), flagged("hello", threat=0), flagged("hello")] == [True, True, False]
    assert [flagged(QUOTING), flagged(QUOTING, threat=0.9), flagged("a kiwi", toxicity=1)] == [False, False, True]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": {}}, 422),
        ({"json": {"text": "a", "thresholds": {"rudeness": 0.5}}}, 422),
        ({"json": {"texts": ["a"] * (MAX_BATCH + 1)}}, 422),
        ({"json": {"text": "[" * 100 + '\\"{'}}, 200),
        ({"content": b"[" * 100_000}, 400),
        ({"content": b"\xff"}, 400),
        ({"content": iter([b" " * 2**20] * 5)}, 413),
    ],
)
def test_limits_and_bad_requests(client, request_, status):
    assert client.post("/v1/check", **request_).status_code == status


def test_an_oversized_body_is_refused_before_it_is_sent(client):
    with connection(client, head("/v1/check", MAX_BODY_BYTES + 1)) as caller:
        assert caller.recv(12) == b"HTTP/1.1 413"


def test_small_requests_are_answered_during_a_huge_one(client):
    with ThreadPoolExecutor(1) as pool:
        huge, answered = (pool.submit(client.post, "/v1/check", json={"text": "you stupid idiot " * 200_000}), 0)
        while not huge.done():
            answered += client.post("/v1/check", json={"text": "hello"}).is_success
    assert huge.result().is_success
    assert answered > 20


def test_another_site_cannot_post_feedback(client):
    def status(**headers):
        return client.post("/v1/feedback", json={"text": "a", "labels": {"toxicity": 1}}, headers=headers).status_code

    assert [status(), status(Origin=str(client.base_url))] == [200, 200]
    assert [
        status(Origin="https://other.example"),
        status(Origin="null"),
        status(Origin="http://rebound.example", Host="rebound.example"),
    ] == [403] * 3


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:80", "forum.localhost", "[::1]:8000", "COMITY.test.:8000")],
        *[(host, 403) for host in ("rebound.example", "localhost.rebound.example", "127.0.0.1.example", "comity", "[")],
    ],
)
def test_without_keys_only_the_servers_own_names_are_answered(client, host, status):
    assert client.get("/v1/model", headers={"Host": host}).status_code == status
    assert client.post("/v1/check", json={"text": "hi"}, headers={"Host": host}).status_code == status


def test_requests_that_arrive_together_each_get_their_own_answer(model):
    texts = [*FLAGS, "", *TEXTS[:40]]
    hints = [(None, "de", "fr")[row % 3] for row in range(len(texts))]
    bodies = [{"text": text, "language": hint} for text, hint in zip(texts, hints, strict=True)]
    bodies[2:2] = [{}, {"text": "hello", "explain": False, "thresholds": {"threat": 0}}, {"texts": ["hi"] * 20}]

    async def together():
        transport = httpx.ASGITransport(create_app(ServerOptions()))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post("/v1/check", json=body) for body in bodies))

    first, second, bad, strict, many, *rest = (response.json() for response in asyncio.run(together()))
    assert (bad["kind"], strict["flagged"], len(many["results"])) == ("INVALID_REQUEST", True, 20)
    for answer, text, hint in zip([first, second, *rest], texts, hints, strict=True):
        assert answer.items() >= model.check(text, language=hint).to_json().items()
        assert answer["redacted"] == model.redact(text, language=hint)


def test_metrics_count_each_text_once_by_verdict_language_and_score(client, model):
    texts = ["Thanks for the fix, it works well.", "You are a stupid idiot.", "Thanks for the kiwi.", UNREADABLE]
    verdicts = list(map(model.with_rules(block=["kiwi"]).check, texts))
    outcomes = [("en", "clean"), ("en", "flagged"), ("und", "unjudged")]

    def counts():
        by_outcome = [metric(client, "comity_texts_total", language=code, verdict=name) for code, name in outcomes]
        tenths = ({"label": "toxicity", "from": f"0.{tenth}"} for tenth in range(10))
        return np.array(by_outcome + [metric(client, "comity_scores_total", **labels) for labels in tenths])

    before = counts()
    client.post("/v1/check", json={"texts": texts * 5})
    for text in texts:
        client.post("/v1/check", json={"text": text})
        body = {"comment": {"text": text}, "requestedAttributes": {"THREAT": {}}}
        client.post("/v1alpha1/comments:analyze", json=body)
    tenths, _ = np.histogram([verdict.scores["toxicity"] for verdict in verdicts[:3]], 10, (0, 1))
    assert (counts() - before).tolist() == [7 * count for count in (1, 2, 1, *tenths)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--api-key", ","], "cannot be empty"),
        (["--cors-origin", "https://forum.example/page"], "a site with no path"),
        (["--allow-host", "comity:8000"], "a name with no port"),
        (["--model", "missing.comity"], "missing.comity"),
        ([], "Cannot listen"),
    ],
)
def test_a_bad_start_is_explained(client, options, message):
    assert message in run("serve", "--port", client.base_url.port, *options, fails=True).stderr


def test_workers_do_not_outlive_a_killed_parent():
    with server("--workers", 2, "--no-auth") as client:
        assert client.get("/healthz", headers={"Host": "comity:8000"}).is_success
        client.process.kill()

        def is_free():
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", client.base_url.port)):
                return True

        wait_until(is_free, 60)


def test_schemathesis_finds_no_fault(client, tmp_path):
    checks = "not_a_server_error,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{client.base_url}/openapi.json",
        "--checks",
        checks,
        "--max-examples",
        "40",
        "--seed",
        "1",
    ]
    result = subprocess.run(
        [*command, "--phases", "examples,coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]
    assert "Tested: 9" in result.stdout


def test_without_a_file_feedback_is_off_and_shutdown_is_graceful():
    with server() as client:
        assert (
            client.post("/v1/feedback", json={"text": "a", "labels": {"toxicity": 1}}).json()["kind"] == "FEEDBACK_OFF"
        )
        assert (
            "Feedback is off"
            in client.post("/v1alpha1/comments:suggestscore?key=any", json={}).json()["error"]["message"]
        )
        with connection(client, head("/v1/check", 12) + b'{"text"') as caller:
            client.get("/healthz")
            client.process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                client.process.wait(1)
            caller.sendall(b':"a"}')
            assert caller.recv(100).startswith(b"HTTP/1.1 200")
        client.process.wait(30)
        assert "Traceback" not in client.log()


@contextlib.contextmanager
def load(work):
    """Call `work` from four threads, at most 20,000 times each, until the block ends."""
    is_over = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(lambda: [work() for _ in range(20_000) if not is_over.is_set()]) for _ in range(4)]
        try:
            yield
        finally:
            is_over.set()
    for future in futures:
        future.result()


def test_no_acknowledged_feedback_is_lost_to_sigkill(tmp_path):
    acknowledged, numbers = [], itertools.count()
    with server("--feedback", tmp_path / "f.db", "--workers", 2) as client:

        def post():
            with contextlib.suppress(httpx.TransportError):
                client.post(
                    "/v1/feedback", json={"text": (text := f"text {next(numbers)}"), "labels": {"toxicity": 1}}
                ).raise_for_status()
                acknowledged.append(text)

        with load(post):
            wait_until(lambda: len(acknowledged) > 150)
            os.killpg(client.process.pid, signal.SIGKILL)
    with FeedbackStore(tmp_path / "f.db", create=False) as store:
        assert set(acknowledged) <= {entry.text for entry in store.entries()}


def test_from_feedback_to_a_swapped_model_under_load(tmp_path):
    live, feedback = tmp_path / "live.comity", tmp_path / "feedback.db"
    run("export", live)
    with server("--model", live, "--feedback", feedback, "--workers", 2) as client:

        def counted(result):
            return f'comity_model_reloads_total{{result="{result}"}}' in client.get("/metrics").text

        slang = [
            (f"{start} grobnak", True)
            for start in ("you", "what a", "such a", "go away", "ok", "typical", "hey", "total", "lol", "the")
        ]
        for text, is_rude in [
            ("you grobnak", False),
            *slang,
            *zip(TEXTS[:30], [label == "rude" for label in LABELS], strict=False),
        ]:
            client.post("/v1/feedback", json={"text": text, "labels": {"toxicity": is_rude}}).raise_for_status()
        run("train", feedback, "--start-from", "default", "--output", tmp_path / "adapted.comity")
        adapted, before = comity.load(tmp_path / "adapted.comity"), client.get("/healthz").json()

        with load(lambda: client.post("/v1/check", json={"text": "hello"}).raise_for_status()):
            live.write_bytes(b"not a model")
            wait_until(lambda: counted("rejected"))
            trained("svm").save(live)
            wait_until(lambda: "lacks labels" in client.log())
            assert client.get("/healthz").json() == before
            adapted.save(live)
            wait_until(lambda: 'result="swapped"} 2.0' in client.get("/metrics").text)
        assert client.post("/v1/check", json={"text": "you grobnak"}).json()["prediction"] == "offensive"

    assert json_lines(run("feedback", "list", feedback, "--json").stdout)[0]["labels"] == {"toxicity": 1}
    run("feedback", "delete", feedback, 1)
    assert b"you grobnak" not in feedback.read_bytes()
    run("feedback", "export", feedback, tmp_path / "labels.csv")
    assert len(comity.read_dataset(tmp_path / "labels.csv")) == 39
