"""The server's settings and limits."""

from dataclasses import dataclass, field
from typing import Any

from comity.errors import SettingsError

MAX_BODY_BYTES = 4 * 2**20
MAX_BATCH = 1000
MAX_JSON_DEPTH = 32
MAX_PERSPECTIVE_BYTES = 20_480
MAX_WAITING = 64
"""Large requests that may wait for their turn in one worker."""


@dataclass(frozen=True)
class ServerOptions:
    """`rules` are the arguments of `Model.with_rules`. `scratch` is a folder that the workers share."""

    model: str = "default"
    rules: dict[str, Any] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    feedback: str | None = None
    public_url: str | None = None
    scratch: str | None = None

    def __post_init__(self) -> None:
        if "" in self.keys:
            raise SettingsError("An API key cannot be empty.")
        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise SettingsError(f"The public URL must start with http:// or https://; got {self.public_url!r}.")
