"""HTTP speed with wrk on the loopback address, one worker: `python -m benchmarks.serving [SECTION...]`."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from fastapi import FastAPI, Request, Response

from benchmarks.common import COMITY, davidson, main, show

peers = FastAPI()


async def empty(request: Request) -> Response:
    await request.body()
    return Response("{}", media_type="application/json")


async def profanity(request: Request) -> Response:
    from profanity_check import predict_prob

    body = json.loads(await request.body())
    return Response(
        json.dumps(predict_prob(body.get("texts") or [body["text"]]).tolist()), media_type="application/json"
    )


async def bare(scope, receive, send) -> None:
    """The same without FastAPI, as comity's POST routes run."""
    if scope["type"] == "http":
        await (await empty(Request(scope, receive)))(scope, receive, send)


peers.add_route("/empty", empty, ["POST"])
peers.add_route("/profanity", profanity, ["POST"])
SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  io.write(string.format("RESULT %d %d %d %d %d\\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), summary.errors.status))
end
"""


@contextlib.contextmanager
def _server(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*map(str, command), "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            time.sleep(3)
            yield f"http://127.0.0.1:{port}", psutil.Process(server.pid)
        finally:
            server.terminate()


def _load(url: str, bodies: list[dict], seconds: int = 3) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.lua").write_text(SCRIPT)
        Path(folder, "bodies").write_text("\n".join(map(json.dumps, bodies)))
        command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", "script.lua", url, "--", "bodies"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    requests, duration, median, tail, refused = map(int, re.findall(r"RESULT (.*)", output)[0].split())
    return {
        "requests": requests,
        "requests a second": 1e6 * requests / duration,
        "p50, ms": median / 1e3,
        "p99, ms": tail / 1e3,
        "refused": refused,
    }


def _analyze(texts: list[str]) -> list[dict]:
    return [{"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} for text in texts]


def routes():
    texts = davidson().text.tolist()[:5000]
    single, hundreds = (
        [{"text": text} for text in texts],
        [{"texts": texts[row : row + 100], "explain": False} for row in range(0, 5000, 100)],
    )
    uvicorn = [sys.executable, "-m", "uvicorn", "--no-access-log", "--no-server-header", "--no-proxy-headers"]
    with (
        tempfile.TemporaryDirectory() as folder,
        _server(*uvicorn, "benchmarks.serving:peers") as (theirs, _),
        _server(*uvicorn, "benchmarks.serving:bare") as (minimal, _),
        _server(*COMITY, "serve", "--feedback", Path(folder, "f.db")) as (ours, _),
    ):
        loads = {
            "empty handler": (f"{theirs}/empty", single),
            "empty handler without FastAPI": (minimal, single),
            "alt-profanity-check": (f"{theirs}/profanity", single),
            "comments:analyze": (f"{ours}/v1alpha1/comments:analyze?key=a", _analyze(texts)),
            "/v1/check, no spans": (f"{ours}/v1/check", [body | {"explain": False} for body in single]),
            "/v1/check, with spans": (f"{ours}/v1/check", single),
            "/v1/feedback": (f"{ours}/v1/feedback", [body | {"labels": {"toxicity": 1}} for body in single]),
            "100 texts: alt-profanity-check": (f"{theirs}/profanity", hundreds),
            "100 texts: /v1/check, no spans": (f"{ours}/v1/check", hundreds),
        }
        rounds = [{name: _load(*load) for name, load in loads.items()} for _ in range(2)]
    best = {
        name: max((results[name] for results in rounds), key=lambda result: result["requests a second"])
        for name in loads
    }
    rates, rows = {name: result["requests a second"] for name, result in best.items()}, []
    for name, result in best.items():
        peer = rates["100 texts: " * name.startswith("100") + "alt-profanity-check"]
        rows.append(
            {"route": name}
            | {key: result[key] for key in list(result)[1:4]}
            | {"share of empty": rates[name] / rates["empty handler"], "× peer": rates[name] / peer}
        )
    show("Tweets, 16 connections", rows)


def memory():
    bodies, rows, done = _analyze(davidson().text.tolist()), [], 0
    with _server(*COMITY, "serve") as (url, server):
        while done < 500_000 and len(rows) < 20:
            done += _load(f"{url}/v1alpha1/comments:analyze", bodies, 10)["requests"]
            rows.append({"requests": done, "MB": server.memory_info().rss / 2**20})
    show("A worker's memory", rows)


if __name__ == "__main__":
    main(routes, memory)
