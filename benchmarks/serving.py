"""HTTP speed with wrk on the loopback address, one worker: `python -m benchmarks.serving [SECTION...]`."""

import asyncio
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

from benchmarks.common import COMITY, davidson, kind_lines, main, show

SECONDS = 3
ANALYZE = "/v1alpha1/comments:analyze"
SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("RESULT %d %d %d %d %d\\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), errors.status + errors.timeout + errors.read + errors.write))
end
"""


@contextlib.contextmanager
def serving(*command):
    """The command ends with the option that takes the port. Yields the port, and the process that answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(6000):
                assert server.poll() is None, "the server did not start"
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port, max(psutil.Process(server.pid).children(), key=lambda child: child.memory_info().rss)
        finally:
            server.terminate()


def load(server, path: str, bodies: list[dict], connections: int = 16, pause_ms: int = 0) -> dict:
    port, worker = server
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.lua").write_text(SCRIPT + f"function delay() return {pause_ms} end" * bool(pause_ms))
        Path(folder, "bodies").write_text("\n".join(map(json.dumps, bodies)))
        url, spent = f"http://127.0.0.1:{port}{path}?key=small", sum(worker.cpu_times()[:2])
        command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", "script.lua", url, "--", "bodies"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    requests, duration, median, tail, failed = map(int, re.findall(r"RESULT (.*)", output)[0].split())
    return {
        "requests": requests,
        "requests a second": 1e6 * requests / duration,
        "p50, ms": median / 1e3,
        "p99, ms": tail / 1e3,
        "processor µs each": 1e6 * (sum(worker.cpu_times()[:2]) - spent) / requests,
        "failed": failed,
    }


def analyze_bodies(texts: list[str]) -> list[dict]:
    return [{"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} for text in texts]


def _peers():
    """A bare handler, and alt-profanity-check behind it. They read and answer in as few steps as comity does."""

    async def app(scope, receive, send) -> None:
        if scope["type"] != "http":
            return
        body, answer, size = b"", b"{}", int(dict(scope["headers"])[b"content-length"])
        while len(body) < size and (message := await receive())["type"] == "http.request":
            body += message["body"]
        if scope["path"] == "/profanity":
            from profanity_check import predict_prob

            request = json.loads(body)
            answer = json.dumps(predict_prob(request.get("texts") or [request["text"]]).tolist()).encode()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
        await send({"type": "http.response.body", "body": answer})

    return app


def routes():
    texts = davidson().text.tolist()[:5000]
    single, hundreds = (
        [{"text": text} for text in texts],
        [{"texts": texts[row : row + 100], "explain": False} for row in range(0, 5000, 100)],
    )
    peers = "import sys, benchmarks.serving as b, comity.server.running as r"
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(sys.executable, "-c", f"{peers}; r.serve(b._peers, '127.0.0.1', int(sys.argv[1]))") as theirs,
        serving(*COMITY, "serve", "--api-key", "small", "--feedback", Path(folder, "f.db"), "--port") as ours,
    ):
        loads = {
            "bare handler": (theirs, "/", single),
            "comments:analyze": (ours, ANALYZE, analyze_bodies(texts)),
            "/v1/check, no spans": (ours, "/v1/check", [body | {"explain": False} for body in single]),
            "/v1/check, with spans": (ours, "/v1/check", single),
            "/v1/feedback": (ours, "/v1/feedback", [body | {"labels": {"toxicity": 1}} for body in single]),
            "alt-profanity-check": (theirs, "/profanity", single),
            "100 texts: alt-profanity-check": (theirs, "/profanity", hundreds),
            "100 texts: /v1/check, no spans": (ours, "/v1/check", hundreds),
        }
        rounds = [{name: load(*case) for name, case in loads.items()} for _ in range(2)]
    best = {
        name: max((results[name] for results in rounds), key=lambda result: result["requests a second"])
        for name in loads
    }
    rates, rows = {name: result["requests a second"] for name, result in best.items()}, []
    for name, result in best.items():
        peer = rates["100 texts: " * name.startswith("100") + "alt-profanity-check"]
        rows.append(
            {"route": name}
            | {key: result[key] for key in list(result)[1:]}
            | {"share of bare": rates[name] / rates["bare handler"], "× peer": rates[name] / peer}
        )
    show("Tweets, 16 connections", rows)


def _post(target: str, body: str, header: str = "Content-Type: multipart/mixed; boundary=b") -> bytes:
    head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{header}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def _abuses() -> dict[str, tuple[int, bytes, bool]]:
    """For each: how many connections, what each sends again and again, and whether it reads the answer."""
    aliases = {f"INSULT@{number}": {} for number in range(100)}
    spans = json.dumps({"comment": {"text": "a\n" * 600}, "spanAnnotations": True, "requestedAttributes": aliases})
    part, key = f"--b\n\nPOST {ANALYZE} HTTP/1.1\n\n{spans}\n", "?key=large"
    batch = _post(f"/batch{key}", part * 40 + "--b--")
    return {
        "none": (0, b"", True),
        "100 attributes with spans": (16, _post(ANALYZE + key, spans), True),
        "batches of 40 of those": (16, batch, True),
        "the same, never read": (64, batch, False),
        "4 MB batches without a key": (100, _post("/batch", part * 1000 + "--b--"), True),
        "stalled 4 MB uploads": (200, _post(f"/v1/check{key}", " " * 2**22)[:-1], False),
        "64 MB headers": (16, _post(f"/v1/check{key}", "", "Padding: " + "a" * 2**26), True),
        "4 MB of insults, with spans": (16, _post(f"/v1/check{key}", json.dumps({"text": "Idiot. " * 590_000})), True),
    }


async def _pester(port: int, request: bytes, reads: bool) -> None:
    loop = asyncio.get_running_loop()
    for _ in range(1000):
        with socket.socket() as connection:
            connection.setblocking(False)
            with contextlib.suppress(ConnectionError):
                await loop.sock_connect(connection, ("127.0.0.1", port))
                await loop.sock_sendall(connection, request)
                while reads and await loop.sock_recv(connection, 2**20):
                    pass
            await asyncio.sleep(0 if reads else SECONDS)


def abuse():
    bodies, rows = analyze_bodies(kind_lines("harmless/technical_talk")), []
    bodies = [body | {"dropUnsupportedAttributes": True} for body in bodies]  # so that only the server can fail them

    async def measure(server, connections: int, request: bytes, reads: bool) -> dict:
        pests = [asyncio.create_task(_pester(server[0], request, reads)) for _ in range(connections)]
        result = await asyncio.to_thread(load, server, ANALYZE, bodies, 2, 2)
        for pest in pests:
            pest.cancel()
        return {key: result[key] for key in ("requests", "p50, ms", "p99, ms", "failed")}

    for name, case in _abuses().items():
        with serving(*COMITY, "serve", "--api-key", "small,large", "--port") as server:
            result = asyncio.run(measure(server, *case))
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server[1].pid}/status").read_text())[0]
        rows.append({"abuse": name, "connections": case[0]} | result | {"peak MB": int(peak) / 1024})
    show("Small requests, while another caller does its worst", rows)


def memory():
    bodies, rows, done = analyze_bodies(davidson().text.tolist()), [], 0
    with serving(*COMITY, "serve", "--port") as server:
        while done < 500_000 and len(rows) < 20:
            done += load(server, ANALYZE, bodies)["requests"]
            rows.append({"requests": done, "MB": server[1].memory_info().rss / 2**20})
    show("A worker's memory", rows)


if __name__ == "__main__":
    main(routes, abuse, memory)
