"""The model being served, swapped when its file changes."""

import logging
import re
import threading
from collections.abc import Callable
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
    """`count` is told of each file that is "swapped" in or "rejected"."""

    def __init__(self, settings: ServerOptions, count: Callable[[str], None] = lambda result: None) -> None:
        self._settings, self._count, self._path = settings, count, settings.model_file
        self.changing = threading.RLock()
        # A worker that restarts while the file is bad must still come up, with the last good model.
        self._last_good = Path(settings.scratch, "model.comity") if settings.scratch and self._path else None
        is_restart = self._last_good is not None and self._last_good.exists()
        self._seen: tuple[int, ...] | None = None
        source = self._last_good if is_restart and self._last_good else settings.model_source
        self.served = self._opened(load(source), is_new=not is_restart)

    def refresh(self) -> None:
        """Load the file if it has changed."""
        if self._path:
            with self.changing:
                self._refresh(self._path)

    def fit_to_serve(self, source: str | Path) -> Model:
        """The model in a file, if it can take the place of this one."""
        model = load(source)
        if lacking := [label for label in self.served.model.labels if label not in model.labels]:
            raise ModelFileError(f"{source} lacks labels that clients may be using: {', '.join(lacking)}.")
        return model

    def _refresh(self, path: Path) -> None:
        try:
            status = path.stat()
            stamp: tuple[int, ...] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:
            stamp = ()
        if stamp == self._seen:
            return
        self._seen = stamp
        try:
            served = self._opened(self.fit_to_serve(self._settings.model_source), is_new=True)
        except (ComityError, OSError) as error:
            _log.warning("Still serving the previous model. %s", error)
            self._count("rejected")
            return
        if served.model.fingerprint != self.served.model.fingerprint:
            self.served = served
            _log.warning("Now serving the new %s (%s).", self._settings.model_source, served.model.fingerprint[:16])
            self._count("swapped")

    def _opened(self, bare: Model, is_new: bool) -> Served:
        model = bare.with_rules(**self._settings.rules)
        model.check_many(["warm up", "Warm up. You idiot."], threads=1, spans=True)
        model.check("warm up")
        model.explain("warm up, you idiot")
        model.passages("warm up " * 30)
        _ = model.fingerprint
        if self._last_good and is_new:
            bare.save(self._last_good)
        attributes = {attribute_name(label): label for label in model.labels}
        return Served(model, attributes, variants={}, is_slow=model.scorer.kind == "transformer")
