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


@contextlib.contextmanager
def server(*arguments, **environment):
    """Yields a client, with the server's `process` and a `log()` of its output."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("a+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        command, environment = (
            [*COMMAND, "serve", "--port", str(port), *map(str, arguments)],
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


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.05)
    raise TimeoutError
