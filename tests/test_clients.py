"""Real clients that are not Python's. Google's Python client is in test_perspective.py."""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from serving import UNREADABLE, server

ANALYZE = "/v1alpha1/comments:analyze?key=secret"
BODY = '{"comment": {"text": "you idiot"}, "requestedAttributes": {"TOXICITY": {}}}'
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Client {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .POST(HttpRequest.BodyPublishers.ofString(arguments[1])).build();
        System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


@pytest.fixture(scope="module")
def site():
    """The port of a forum whose pages call the server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Forum) as forum:
        threading.Thread(target=forum.serve_forever).start()
        yield forum.server_port
        forum.shutdown()


class Forum(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


@pytest.fixture(scope="module")
def client(site, tmp_path_factory):
    options = "--drop-unknown-attributes", "--feedback", tmp_path_factory.mktemp("clients") / "feedback.db"
    with server(*options, COMITY_API_KEYS="secret", COMITY_CORS_ORIGINS=f"http://127.0.0.1:{site}/") as client:
        yield client


def toxicity_from(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on the PATH")
    answer = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    return answer["attributeScores"]["TOXICITY"]["summaryScore"]["value"]


def test_javas_client_with_its_defaults(client, model, tmp_path):
    if not shutil.which("javac"):
        pytest.skip("there is no Java compiler")
    (tmp_path / "Client.java").write_text(JAVA)
    score = toxicity_from("java", tmp_path / "Client.java", f"{client.base_url}{ANALYZE}", BODY)
    assert score == model.check("you idiot").scores["toxicity"]


@pytest.mark.parametrize(
    ("options", "body"),
    [
        (["--http2"], BODY),
        (["--http1.0"], BODY),
        (["--header", "Transfer-Encoding: chunked", "--header", "Expect: 100-continue"], BODY),
        ([], '{comment: {text: "you idiot"},\n languages: ["en"],\n requestedAttributes: {TOXICITY:{}} }'),
        ([], "{comment: {text: 'you idiot'}, requested_attributes: {TOXICITY: {},},}"),
        ([], '{"comment": {"text": "you idiot"}, "context": [], "requestedAttributes": {"TOXICITY": []}}'),
    ],
    ids=["HTTP/2 offered", "HTTP/1.0", "chunked", "quickstart", "JavaScript literal", "PHP"],
)
def test_curl(client, model, options, body):
    score = toxicity_from("curl", "--silent", "--noproxy", "*", *options, f"{client.base_url}{ANALYZE}", "-d", body)
    assert score == model.check("you idiot").scores["toxicity"]


def test_the_operator_can_drop_unknown_attributes_but_no_answer_is_left_blank(client):
    def analysed(text, *names):
        body = {"comment": {"text": text}, "requestedAttributes": dict.fromkeys(names)}
        return client.post(ANALYZE, json=body).json()

    assert list(analysed("hi", "SPAM", "TOXICITY", "FLIRTATION")["attributeScores"]) == ["TOXICITY"]
    assert "Ask for at least one of: TOXICITY" in analysed("hi", "SPAM")["error"]["message"]
    assert "does not support request languages" in analysed(UNREADABLE, "SPAM", "TOXICITY")["error"]["message"]


def test_a_browser_can_call_from_a_listed_site_only(client, site, browser):
    script = """([url, body]) => fetch(url, {method: "POST", body, headers: {"Content-Type": "application/json"}})
        .then(response => response.status, () => "blocked")"""
    calls = [(ANALYZE, BODY), (ANALYZE, "{}"), ("/v1/feedback?key=secret", '{"text": "a", "labels": {"threat": 0}}')]
    with browser.new_page() as page:
        for host, expected in ("127.0.0.1", [200, 400, 200]), ("localhost", ["blocked"] * 3):
            page.goto(f"http://{host}:{site}/")
            assert [page.evaluate(script, [f"{client.base_url}{path}", body]) for path, body in calls] == expected
