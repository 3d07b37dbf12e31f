"""A real server on the loopback address."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time

import httpx
from conftest import COMMAND
from prometheus_client.parser import text_string_to_metric_families

UNREADABLE = "ეს წინადადება ქართულ ენაზეა დაწერილი"


@contextlib.contextmanager
def server(*arguments, command="serve", **environment):
    """Yields a client, with the server's `process` and a `log()` of its output."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("a+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        command, environment = (
            [*COMMAND, command, "--port", str(port), *map(str, arguments)],
            os.environ | environment | {"TMPDIR": scratch},
        )
        client.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
        client.log = lambda: log.seek(0) or log.read()
        try:
            wait_until(lambda: client.process.poll() is not None or client.get("/healthz").is_success)
            assert client.process.poll() is None, client.log()
            yield client
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(client.process.pid, signal.SIGKILL)
            client.process.wait()


def head(target, size, **headers):
    """The start of a POST request, as bytes."""
    lines = (f"{name}: {value}\r\n" for name, value in {"Host": "localhost", "Content-Length": size, **headers}.items())
    return f"POST {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


@contextlib.contextmanager
def connection(client, sent):
    """A socket of its own to a client's server, for what no client would do."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as caller:
        caller.sendall(sent)
        yield caller


def metric(client, name, **labels):
    """The sum of the samples that have these labels."""
    samples = (
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.05)
    raise TimeoutError
