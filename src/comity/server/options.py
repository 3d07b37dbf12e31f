"""The server's settings and limits."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from comity.errors import SettingsError
from comity.files.locations import in_store

MAX_HEADER_BYTES = 32 * 2**10
MAX_BODY_BYTES = 4 * 2**20
MAX_ANSWER_BYTES = 16 * 2**20
MAX_BATCH = 1000
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 50_000
MAX_PERSPECTIVE_BYTES = 20_480
MAX_SPANS = 100_000
"""In an answer of /v1/check."""
MAX_SPAN_SCORES = 6 * MAX_BATCH
"""In an answer of analyze, over all its attributes."""

SMALL_BYTES = 4096
"""A body up to this size needs no room in its caller's account, and no turn."""
MAX_WAITING = 64
"""Large requests of one key that may wait for their turn in one worker."""
MAX_HELD_BYTES = 96 * 2**20
"""Bodies and answers under way in one worker. One key may hold half."""

IDLE_SECONDS = 75
"""To send a request's headers, counted from the last answer. Proxies reuse a connection for up to a minute."""
SHUTDOWN_SECONDS = 30
LEAST_REVIEW_KEY = 12
"""Characters. Nothing limits the rate of guesses."""


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """`rules` are the arguments of `Model.with_rules`. `scratch` is a folder that the workers share.

    The review page is there if there are `review_keys`. Without `scores`, nothing else is.
    """

    model: str = "default"
    rules: dict[str, Any] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    no_auth: bool = False
    feedback: str | None = None
    review_keys: tuple[str, ...] = ()
    review_limit: int = 10_000
    review_days: float = 7
    scores: bool = True
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    cors_origins: tuple[str, ...] = ()
    drop_unknown_attributes: bool = False
    timeout: int = 20
    scratch: str | None = None

    @property
    def model_file(self) -> Path | None:
        """The file to watch. Successors of the bundled model, or of one in an object store, go beside the labels."""
        if self.model != "default" and not in_store(self.model):
            return Path(self.model)
        return Path(f"{self.feedback}.comity") if self.review_keys else None

    @property
    def model_source(self) -> str:
        """What to load now."""
        return str(self.model_file) if self.model_file and self.model_file.exists() else self.model

    def __post_init__(self) -> None:
        if not all(re.fullmatch(f"[!-~]{{{LEAST_REVIEW_KEY},}}", key) for key in self.review_keys):
            raise SettingsError(f"A review key needs {LEAST_REVIEW_KEY} or more ASCII letters, digits or signs.")
        if set(self.review_keys) & set(self.keys):
            raise SettingsError("A review key must differ from every API key: it can read stored texts.")
        if not 0 < self.review_days < float("inf"):
            raise SettingsError(f"--review-days must be above 0; got {self.review_days:g}.")
        if "" in self.keys:
            raise SettingsError("An API key cannot be empty.")
        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise SettingsError(f"The public URL must start with http:// or https://; got {self.public_url!r}.")
        for name in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise SettingsError(f"--allow-host takes a name with no port, such as comity.internal; got {name!r}.")
        for origin in self.cors_origins:
            if not re.fullmatch(r"[a-z][a-z+-]*://[\w.:\[\]-]+", origin, re.ASCII):
                raise SettingsError(
                    f"--cors-origin takes a site with no path, such as https://forum.example; got {origin!r}."
                )
