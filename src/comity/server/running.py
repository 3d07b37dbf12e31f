"""Starting the server's processes."""

import ipaddress
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from uvicorn.supervisors import Multiprocess

from comity.errors import SettingsError
from comity.review.store import FeedbackStore
from comity.server.live import LiveModel
from comity.server.options import ServerOptions

_HANDOVER = "COMITY_WORKER_SETTINGS"


def run(settings: ServerOptions, host: str, port: int, workers: int, no_auth: bool, say: Callable[[str], None]) -> None:
    """Serve until interrupted, then finish the requests under way."""
    if not (settings.keys or no_auth or _is_loopback(host)):
        raise SettingsError(
            f"Other machines could reach {host!r}. Set COMITY_API_KEYS, or pass --no-auth on a network that you trust."
        )
    with tempfile.TemporaryDirectory(prefix="comity-") as scratch, _listen(host, port) as listener:
        settings = replace(settings, scratch=scratch)
        # Faults show here as plain messages, and what needs compiling is compiled once for all workers.
        LiveModel(settings)
        if settings.feedback:
            FeedbackStore(settings.feedback).close()
        handover = Path(scratch, "settings.json")
        handover.write_bytes(msgspec.json.encode(settings))
        os.environ[_HANDOVER] = str(handover)
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        # No access log: keys arrive in the query string.
        config = uvicorn.Config(
            f"{__name__}:worker_app",
            factory=True,
            workers=workers,
            access_log=False,
            log_level="warning",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=30,
        )
        say(
            f"Serving {settings.model} at http://{f'[{host}]' if ':' in host else host}:{port}, "
            f"with feedback {'on' if settings.feedback else 'off'}."
        )
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])


def worker_app() -> Any:
    from comity.server.app import create_app

    # A thread that works on a large request must hand the interpreter back quickly to the small ones.
    sys.setswitchinterval(0.0005)
    return create_app(msgspec.json.decode(Path(os.environ[_HANDOVER]).read_bytes(), type=ServerOptions))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. Try another --port or --host."
        ) from None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
