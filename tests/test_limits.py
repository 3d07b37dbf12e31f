"""What one caller can cost the others. benchmarks/serving.py measures the time and memory."""

import contextlib
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving import connection, head, server, wait_until

from comity.server import requests
from comity.server.options import (
    MAX_ANSWER_BYTES,
    MAX_BODY_BYTES,
    MAX_HEADER_BYTES,
    MAX_HELD_BYTES,
    MAX_JSON_VALUES,
    MAX_SPAN_SCORES,
    MAX_SPANS,
)

ANALYZE = "/v1alpha1/comments:analyze"
MULTIPART = {"Content-Type": "multipart/mixed; boundary=b"}
MANY_SPANS = {
    "comment": {"text": "Hello.\n" * 200 + "You are a stupid idiot."},
    "spanAnnotations": True,
    "requestedAttributes": {f"INSULT@{number}": {} for number in range(100)},
}
LARGE = {"text": "hello " * 2000}


def batch(*keys, body=MANY_SPANS):
    return "".join(f"--b\n\nPOST {ANALYZE}?key={key} HTTP/1.1\n\n{json.dumps(body)}\n" for key in keys) + "--b--"


@pytest.fixture(scope="module")
def client():
    with server(COMITY_API_KEYS="one, two") as client:
        yield client
        assert "Traceback" not in client.log()


def test_many_attributes_share_the_spans_and_keep_the_worst(client):
    scores = client.post(f"{ANALYZE}?key=one", json=MANY_SPANS).json()["attributeScores"]
    assert sum(len(each["spanScores"]) for each in scores.values()) == MAX_SPAN_SCORES
    last = scores["INSULT@99"]["spanScores"][-1]
    assert (last["end"], last["score"]) == (len(MANY_SPANS["comment"]["text"]), scores["INSULT@0"]["summaryScore"])


def test_a_batchs_answer_is_bounded_and_every_part_is_told(client):
    answer = client.post("/batch", content=batch(*["one"] * 200), headers=MULTIPART).text
    assert MAX_ANSWER_BYTES < len(answer) < MAX_ANSWER_BYTES + 2**20
    assert answer.count("HTTP/1.1 200") + answer.count("ANSWER_TOO_LARGE") == 200


def test_too_many_spans_are_joined_and_redaction_stays_exact(client):
    count = MAX_SPANS // 2 + 5
    results = client.post("/v1/check?key=one", json={"texts": ["You idiot.\n" * count] * 2}).json()["results"]
    for result in results:
        assert (len(result["spans"]), result["spans"][-1]["end"]) == (MAX_SPANS // 2, 11 * count - 2)
        assert (result["redacted"].count("*****.\n"), result["redacted"].count("idiot")) == (count, 0)


def test_json_of_too_many_values_is_refused(client):
    body = {"comment": {"text": "hi"}, "requestedAttributes": {"INSULT": {}}, "languages": ["en"] * MAX_JSON_VALUES}
    assert "values" in client.post(f"{ANALYZE}?key=one", json=body).json()["error"]["message"]


@given(st.recursive(st.text('[{,"\\a', max_size=6), lambda inner: st.lists(inner, min_size=1), max_leaves=12))
def test_the_shape_of_json_is_that_of_its_value(value):
    def depth(part):
        return 1 + max(map(depth, part)) if isinstance(part, list) else 0

    def values(part):
        return len(part) + sum(map(values, part)) if isinstance(part, list) else 0

    is_refused = True
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(requests.Refusal):
        patch.setattr(requests, "MAX_JSON_DEPTH", 2)
        patch.setattr(requests, "MAX_JSON_VALUES", 5)
        requests.check_shape(json.dumps(value).encode())
        is_refused = False
    assert is_refused == (depth(value) > 2 or values(value) > 5)


@pytest.mark.parametrize(
    ("start", "status"), [(batch("wrong")[:80], b"400"), ("a" * 2**18, b"403")], ids=["key", "none"]
)
def test_a_batch_without_a_key_is_refused_before_the_rest_is_sent(client, start, status):
    with connection(client, head("/batch", MAX_BODY_BYTES) + start.encode()) as caller:
        assert caller.recv(12) == b"HTTP/1.1 " + status


def test_each_part_of_a_batch_needs_its_key(client):
    answer = client.post("/batch", content=batch("one", "wrong", "two", body={}), headers=MULTIPART).text
    assert (answer.count("COMMENT_EMPTY"), answer.count("API_KEY_INVALID")) == (2, 1)


def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(client):
    with connection(client, head("/v1/check?key=one", 4 * MAX_BODY_BYTES) + b" " * 4 * MAX_BODY_BYTES) as caller:
        assert caller.recv(12) == b"HTTP/1.1 413"


def test_a_huge_header_is_refused(client):
    def status(size):
        return client.get("/healthz", headers={"Cookie": "a" * size}).status_code

    assert [status(MAX_HEADER_BYTES - 1000), status(2 * MAX_HEADER_BYTES)] == [200, 431]


def fills(client, key):
    return client.post(f"/v1/check?key={key}", json=LARGE).status_code == 429


def test_stalled_uploads_use_up_their_own_keys_room_only(client):
    stalled = head("/v1/check?key=one", MAX_BODY_BYTES) + b" " * (MAX_BODY_BYTES - 1)
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_HELD_BYTES // 2 // MAX_BODY_BYTES):
            stack.enter_context(connection(client, stalled))
        for _ in range(150):
            stack.enter_context(connection(client, head("/batch", MAX_BODY_BYTES) + b"a" * 120_000))
        wait_until(lambda: fills(client, "one"), 10)
        assert client.post("/v1/check?key=one", json={"text": "hi"}).is_success
        assert client.post("/v1/check?key=two", json=LARGE).is_success
        assert "COMMENT_EMPTY" in client.post("/batch", content=batch("two", body={}), headers=MULTIPART).text
    wait_until(lambda: not fills(client, "one"), 10)


def test_slow_senders_and_readers_run_out_of_time():
    with server("--timeout", 2) as client, contextlib.ExitStack() as stack:
        sender = stack.enter_context(connection(client, head("/v1/check", 100) + b"{"))
        body = batch(*["any"] * 50).encode()
        reader = stack.enter_context(connection(client, head("/batch", len(body), **MULTIPART) + body))
        reader.recv(1, socket.MSG_PEEK)
        assert sender.recv(12) == b"HTTP/1.1 408"
        # This one started after the answer did, so its time is up no sooner.
        assert stack.enter_context(connection(client, head("/v1/check", 100))).recv(12) == b"HTTP/1.1 408"
        assert len(reader.makefile("rb").read()) < MAX_ANSWER_BYTES
        assert "Traceback" not in client.log()
