"""The model being served, swapped when its file changes."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from comity.errors import ComityError, ModelFileError
from comity.model.model import Model, load
from comity.server.options import ServerOptions

_log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A request takes this once, so that it sees one model from start to end."""

    model: Model
    attributes: dict[str, str]
    """Perspective's name for each label."""
    variants: dict[tuple[tuple[str, float], ...], Model]
    """The model under thresholds that requests have lately asked for."""
    is_slow: bool
    """Whether even one short text is too much work for the event loop."""


def attribute_name(label: str) -> str:
    return re.sub(r"[\s-]+", "_", label.upper())


class LiveModel:
    def __init__(self, settings: ServerOptions) -> None:
        self._settings = settings
        self._path = None if settings.model == "default" else Path(settings.model)
        # A worker that restarts while the file is bad must still come up, with the last good model.
        self._last_good = Path(settings.scratch, "model.comity") if settings.scratch and self._path else None
        is_restart = self._last_good is not None and self._last_good.exists()
        self._seen: tuple[int, ...] | None = None
        self.served = self._opened(self._last_good if is_restart and self._last_good else settings.model, [])

    def refresh(self) -> bool | None:
        """Load the file if it has changed. Return whether a new model is served, or None if nothing changed."""
        if self._path is None:
            return None
        try:
            status = self._path.stat()
            stamp: tuple[int, ...] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:
            stamp = ()
        if stamp == self._seen:
            return None
        self._seen, before = stamp, self.served.model
        try:
            served = self._opened(self._path, before.labels)
        except (ComityError, OSError) as error:
            _log.warning("Still serving the previous model. %s", error)
            return False
        if served.model.fingerprint == before.fingerprint:
            return None
        self.served = served
        _log.warning("Now serving the new %s (%s).", self._path, served.model.fingerprint[:16])
        return True

    def _opened(self, source: str | Path, needed: list[str]) -> Served:
        bare = load(source)
        if lacking := [label for label in needed if label not in bare.labels]:
            raise ModelFileError(f"{source} lacks labels that clients may be using: {', '.join(lacking)}.")
        model = bare.with_rules(**self._settings.rules)
        model.check_many(["warm up", "Warm up. You idiot."], threads=1, spans=True)
        model.explain("warm up, you idiot")
        model.passages("warm up " * 30)
        _ = model.fingerprint
        if self._last_good and source != self._last_good:
            bare.save(self._last_good)
        attributes = {attribute_name(label): label for label in model.labels}
        return Served(model, attributes, variants={}, is_slow=model.scorer.kind == "transformer")
