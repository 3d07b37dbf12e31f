import httplib2
import pytest
from conftest import FLAGS, QUOTING, bilingual, trained
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from serving import UNREADABLE, metric, server

from comity.review.store import FeedbackStore
from comity.server.options import MAX_BATCH

ANALYZE, SUGGEST = "/v1alpha1/comments:analyze?key=secret", "/v1alpha1/comments:suggestscore?key=secret"


def request(text="you idiot", **fields):
    return {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} | fields


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    path = tmp_path_factory.mktemp("perspective") / "feedback.db"
    with (
        server("--feedback", path, "--block", "kiwi", COMITY_API_KEYS="other,secret") as client,
        FeedbackStore(path) as client.store,
    ):
        yield client


@pytest.fixture(scope="module")
def google(client):
    address = f"{client.base_url}/$discovery/rest?version=v1alpha1"
    http = httplib2.Http(proxy_info=None)
    return discovery.build("commentanalyzer", "v1alpha1", http, address, developerKey="secret", static_discovery=False)


def test_googles_client_analyses_and_suggests(google, client, model):
    score = {"value": model.check("you idiot").scores["toxicity"], "type": "PROBABILITY"}
    assert google.comments().analyze(body=request(clientToken="t")).execute() == {
        "attributeScores": {
            "TOXICITY": {"summaryScore": score, "spanScores": [{"begin": 0, "end": 9, "score": score}]}
        },
        "languages": ["en"],
        "detectedLanguages": ["en"],
        "clientToken": "t",
    }
    body = {"comment": {"text": "Fine 🙂 but noob"}, "communityId": "forum"}
    body["attributeScores"] = {
        "TOXICITY": {"summaryScore": {"value": 1}},
        "INSULT": {"spanScores": [{"begin": 12, "end": 16, "score": {"value": 1}}]},
    }
    google.comments().suggestscore(body=body).execute()
    assert [entry[1:4] for entry in client.store.entries()[-2:]] == [
        ("Fine 🙂 but noob", {"toxicity": 1}, "forum"),
        ("noob", {"insult": 1}, "forum"),
    ]


def test_googles_client_batches(google, model):
    texts, answers = ["thanks", "you idiot, é\n" + "and a long id " * 200, ""], {}
    batch = google.new_batch_http_request(lambda text, answer, error: answers.update({text: answer or error}))
    for text in texts:
        batch.add(google.comments().analyze(body=request(text, clientToken="é🙂\u2028")), request_id=text or "empty")
    batch.execute()
    for text in texts[:2]:
        assert (
            answers[text]["attributeScores"]["TOXICITY"]["summaryScore"]["value"]
            == model.check(text).scores["toxicity"]
        )
    assert answers["thanks"]["clientToken"] == "é🙂\u2028"
    assert isinstance(answers["empty"], HttpError)
    assert answers["empty"].error_details[0]["errorType"] == "COMMENT_EMPTY"


def test_sentence_spans_count_utf16_units(client):
    scores = client.post(ANALYZE, json=request("Nice 🙂 work. You idiot!  Bye", spanAnnotations=True)).json()[
        "attributeScores"
    ]
    spans = scores["TOXICITY"]["spanScores"]
    assert [(span["begin"], span["end"], span["score"]["value"] > 0.5) for span in spans] == [
        (0, 13, False),
        (14, 24, True),
        (26, 29, False),
    ]


@pytest.mark.parametrize("text", FLAGS)
def test_scores_are_the_librarys_and_spans_are_its_passages(client, model, text):
    answer = client.post(ANALYZE, json=request(text, spanAnnotations=True)).json()
    if FLAGS[text] is None:
        assert answer["error"]["details"][0]["errorType"] == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
        return
    scores, units = answer["attributeScores"]["TOXICITY"], text.encode("utf-16-le")
    assert scores["summaryScore"]["value"] == model.check(text).scores["toxicity"]
    assert [
        (units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le"), span["score"]["value"])
        for span in scores["spanScores"]
    ] == [(text[each.start : each.end], each.scores["toxicity"]) for each in model.passages(text) if each.judged]


def test_too_many_spans_keep_the_worst(client):
    text = "Good work.\n" * (MAX_BATCH + 50) + "You are a stupid idiot."
    scores = client.post(ANALYZE, json=request(text, spanAnnotations=True)).json()["attributeScores"]["TOXICITY"]
    last = scores["spanScores"][-1]
    assert (len(scores["spanScores"]), last["end"], last["score"]) == (MAX_BATCH, len(text), scores["summaryScore"])


def test_two_languages_and_ignored_quotations(tmp_path):
    bilingual().save(tmp_path / "m.comity")
    with server("--model", tmp_path / "m.comity", COMITY_IGNORE_QUOTES="1") as client:

        def analysed(text, **fields):
            return client.post(ANALYZE, json=request(text, requestedAttributes={"RUDE": {}}, **fields)).json()

        assert analysed("ты полный дурак", languages=["ru-RU"])["detectedLanguages"] == ["ru"]
        assert "error" in analysed("thanks", languages=["de"])
        spans = analysed(QUOTING, spanAnnotations=True)["attributeScores"]["RUDE"]["spanScores"]
        assert [QUOTING[span["begin"] : span["end"]] for span in spans] == QUOTING.splitlines()[-1:]


def test_spellings_that_real_clients_send(client):
    names = ["TOXICITY@6", "INSULT_EXPERIMENTAL", "SEVERE_TOXICITY"]
    body = {
        "comment": {"text": "hi"},
        "requested_attributes": dict.fromkeys(names),
        "doNotStore": "true",
        "languages": [],
        "client_token": "t",
        "sessionId": None,
    }
    answer = client.post(ANALYZE + "&alt=json&prettyPrint=false", json=body).json()
    assert (list(answer["attributeScores"]), answer["clientToken"]) == (names, "t")
    cut_emoji = b'{"comment": {"text": "hi \\ud83d"}, "requestedAttributes": {"THREAT": {}}, "languages": ["en-GB"]}'
    assert client.post(ANALYZE, content=cut_emoji).is_success


def test_scores_under_the_threshold_are_left_out(client):
    assert (
        "attributeScores"
        not in client.post(
            ANALYZE, json=request("thanks", requestedAttributes={"TOXICITY": {"score_threshold": 0.9}})
        ).json()
    )


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (request(""), "COMMENT_EMPTY", "Comment must be non-empty."),
        (
            request("é" * 10241),
            "COMMENT_TOO_LONG",
            "Comment text was too many bytes. Value (20482) exceeded limit (20480).",
        ),
        (request(requestedAttributes={}), "NO_REQUESTED_ATTRIBUTES", "Missing requested_attributes"),
        (
            request(requestedAttributes={"SPAM": {}}),
            "INVALID_REQUEST",
            "Unknown requested attribute: SPAM. To leave it out of answers, start the server with --drop-unknown-attr",
        ),
        (
            request(languages=["hy"]),
            "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
            "Attribute TOXICITY does not support request languages: hy",
        ),
        (
            request("お前はバカだ", languages=["en"]),
            "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
            "Attribute TOXICITY does not support request languages: und",
        ),
        (request(comment={"text": "a", "type": "HTML"}), "INVALID_REQUEST", "Currently, only"),
        (request(requestedAttributes={"TOXICITY": {"scoreType": "RAW"}}), "INVALID_REQUEST", "Only the score type"),
        (request(context={"entries": [{}], "articleAndParentComment": {}}), "INVALID_REQUEST", "Context can have"),
        ([], "INVALID_REQUEST", "Invalid JSON payload"),
    ],
)
def test_error_bodies(client, body, kind, message):
    response = client.post(ANALYZE, json=body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"], error["details"][0]["errorType"]) == (
        400,
        400,
        "INVALID_ARGUMENT",
        kind,
    )
    assert error["message"].startswith(message)
    assert f'comity_refusals_total{{kind="{kind}",route="analyze"}}' in client.get("/metrics").text


def test_unsupported_attributes_can_be_dropped(client):
    body = request(requestedAttributes={"SPAM": {}, "THREAT": {}}, dropUnsupportedAttributes=True)
    assert list(client.post(ANALYZE, json=body).json()["attributeScores"]) == ["THREAT"]


@pytest.mark.parametrize("fields", [{"comment": {"text": UNREADABLE}}, {"languages": ["ka"]}])
def test_a_dropped_language_counts_as_a_refusal(client, fields):
    def refusals():
        return metric(client, "comity_refusals_total", kind="LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE")

    before = refusals()
    assert "attributeScores" not in client.post(ANALYZE, json=request(dropUnsupportedAttributes=True, **fields)).json()
    assert refusals() == before + 1


@pytest.mark.parametrize("text", ["I like kiwi", f"{UNREADABLE} kiwi"])
@pytest.mark.parametrize("fields", [{}, {"dropUnsupportedAttributes": True}, {"spanAnnotations": True}])
def test_a_blocked_word_flags_in_any_language(client, text, fields):
    scores = client.post(ANALYZE, json=request(text, languages=["ka"], **fields)).json()["attributeScores"]["TOXICITY"]
    assert scores["summaryScore"]["value"] == max(span["score"]["value"] for span in scores["spanScores"]) == 1


def test_a_suggestion_cannot_store_its_comment_over_and_over(client):
    spans = [{"begin": begin, "end": 500, "score": {"value": 1}} for begin in range(50)]
    body = {"comment": {"text": "word " * 100}, "attributeScores": {"INSULT": {"spanScores": spans}}}
    assert "cover the comment" in client.post(SUGGEST, json=body).json()["error"]["message"]


def test_keys_are_checked_and_never_logged(client):
    path = ANALYZE.partition("?")[0]
    assert [client.post(path + query, json=request()).status_code for query in ("", "?key=wrong", "?key=other")] == [
        403,
        400,
        200,
    ]
    assert client.post(path, json=request(), headers={"X-Goog-Api-Key": "secret"}).is_success
    assert [
        client.post("/v1/check", json={"text": "a"}, headers={"Authorization": f"Bearer {key}"}).status_code
        for key in ("no", "secret")
    ] == [401, 200]
    part = f'--b\nContent-ID: <1>\n\nPOST {path} HTTP/1.1\n\n{{"comment": {{"text": "a"}}}}\n--b--'
    assert (
        client.post("/batch", content=part, headers={"Content-Type": "multipart/mixed; boundary=b"}).status_code == 403
    )
    assert not any(secret in client.log() for secret in ("secret", "wrong", "idiot"))
    assert "you idiot" not in [entry.text for entry in client.store.entries()]


def test_a_users_model_serves_its_own_labels(tmp_path):
    trained("svm").save(tmp_path / "m.comity")
    with (
        server("--model", tmp_path / "m.comity", "--feedback", tmp_path / "f.db") as client,
        FeedbackStore(tmp_path / "f.db") as store,
    ):
        assert client.post(ANALYZE, json=request(requestedAttributes={"RUDE": {}})).is_success
        assert client.post(ANALYZE, json=request()).status_code == 400
        client.post("/v1/feedback", json={"text": "meh", "label": "rude"}).raise_for_status()
        client.post(
            SUGGEST, json={"comment": {"text": "meh"}, "attribute_scores": {"RUDE": {"summary_score": {"value": 0}}}}
        ).raise_for_status()
        assert store.training_table().to_pylist() == [{"id": 1, "text": "meh", "label": "ok"}]
