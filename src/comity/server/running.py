"""Starting and stopping the server's processes. The parent only supervises, so it never imports the model."""

import contextlib
import functools
import gc
import ipaddress
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server import Server

from comity.errors import SettingsError
from comity.server.options import IDLE_SECONDS, MAX_HEADER_BYTES, SHUTDOWN_SECONDS, ServerOptions

_LOGGING = {
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "generic"}},
    "loggers": {name: {"handlers": ["console"], "propagate": False} for name in ("_granian", "comity")},
}


def run(
    settings: ServerOptions,
    host: str,
    port: int,
    workers: int,
    ready: Callable[[str], None],
    prepare: Callable[[], None],
) -> None:
    """Serve until interrupted, then finish the requests under way.

    `prepare` runs first, in the process that compiles. `ready` is given the server's address once it answers.
    """
    if settings.scores and not (settings.keys or settings.no_auth or _is_loopback(host)):
        raise SettingsError(
            f"Other machines could reach {host!r}. Set COMITY_API_KEYS, or pass --no-auth on a network that you trust."
        )
    with tempfile.TemporaryDirectory(prefix="comity-") as scratch:
        settings = replace(settings, scratch=scratch)
        # Faults show here as plain messages, and what needs compiling is compiled once for all workers.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), follow_parent) as trial:
            trial.submit(prepare).result()
            trial.submit(_rehearse, settings).result()
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        address = _free_address(host, port)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        threading.Thread(target=_announce, args=(address, port, lambda: ready(url)), daemon=True).start()
        serve(functools.partial(_worker_app, settings), address, port, workers)


def serve(make_app: Callable[[], Any], address: str, port: int, workers: int = 1) -> None:
    """Run an ASGI application under Granian, which keeps no access log: keys arrive in the query string."""
    server = Server(
        "comity",
        address,
        port,
        interface=Interfaces.ASGI,
        workers=workers,
        # Clients that offer HTTP/2 carry on in 1.1. Granian sets no time limit on a silent HTTP/2 connection.
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(header_read_timeout=1000 * IDLE_SECONDS, max_buffer_size=MAX_HEADER_BYTES),
        websockets=False,
        backlog=2048,
        backpressure=2048,
        respawn_failed_workers=True,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.warning,
        log_dictconfig=_LOGGING,
    )
    if sys.platform != "win32":  # Granian takes a hang-up as a call to restart, and would outlive its terminal
        server.on_startup(functools.partial(signal.signal, signal.SIGHUP, signal.getsignal(signal.SIGHUP)))
    server.serve(target_loader=make_app, wrap_loader=False)


def _rehearse(settings: ServerOptions) -> None:
    from comity.review.database import Database
    from comity.server.live import LiveModel

    LiveModel(settings)
    if settings.feedback:
        Database(settings.feedback).close()


def _worker_app(settings: ServerOptions) -> Any:
    follow_parent()
    from comity.server.app import create_app

    app = create_app(settings)
    # A thread that works on a large request must hand the interpreter back quickly to the small ones, and the
    # collector must not stop them to walk through every module.
    sys.setswitchinterval(0.0001)
    gc.freeze()
    return app


def follow_parent() -> None:
    """Stop when the parent is gone, even if it was killed outright."""

    def follow(parent: Any) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SHUTDOWN_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback for a Ctrl-C during the start
    threading.Thread(target=follow, args=(multiprocessing.parent_process(),), daemon=True).start()


def _free_address(host: str, port: int) -> str:
    """Granian would share a port with another server of its kind, and each would get half of the requests."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[0]
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. Try another --port or --host."
        ) from None


def _announce(address: str, port: int, announce: Callable[[], None]) -> None:
    """Wait for a worker to listen, since a script may connect as soon as it reads the message."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    while True:
        with contextlib.suppress(OSError), socket.create_connection((address, port)):
            return announce()
        time.sleep(0.05)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
