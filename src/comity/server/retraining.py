"""Retraining from the review page. It runs in a process of its own, and its state is a file that all workers read."""

import contextlib
import json
import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from comity.errors import ComityError
from comity.files.atomic import write_file
from comity.model.installing import has_previous, install, previous_path, roll_back
from comity.model.model import load
from comity.server.live import LiveModel
from comity.server.options import ServerOptions
from comity.server.requests import Refusal

_ORDINARY_TEXTS = 4000
_SILENT_SECONDS = 30
_STOPPED = {"state": "failed", "error": "The training stopped before it was done. The server's log may say why."}


class Retraining:
    def __init__(self, settings: ServerOptions, live: LiveModel) -> None:
        self._settings, self._live = settings, live

    def status(self) -> dict[str, Any]:
        """`run.state` is idle, running, done or failed."""
        self._live.refresh()  # another worker may have just replaced the model
        return {
            "model": self._live.served.model.fingerprint,
            "file": self._file.name,
            "can_roll_back": has_previous(self._file),
            "run": self._run(),
        }

    def start(self) -> None:
        if self._run()["state"] == "running":
            return
        arguments = self._settings, self._report, self._live.served.model.fingerprint
        process = multiprocessing.get_context("spawn").Process(target=_train, args=arguments, daemon=True)
        write_file(self._report, json.dumps({"state": "running"}))
        process.start()
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def apply(self, replaced: str) -> None:
        with self._replacing(replaced):
            run = self._run()
            if run["state"] != "done" or run["is_worse"]:
                raise Refusal(409, "There is no better model to apply. Retrain first.", "NOTHING_TO_APPLY")
            child = self._live.fit_to_serve(self._report.with_suffix(".comity"))
            if not self._file.exists():
                load(self._settings.model_source).save(self._file)  # so that there is one to go back to
            install(child, self._file)
            self._report.unlink(missing_ok=True)

    def roll_back(self, replaced: str) -> None:
        with self._replacing(replaced):
            if not has_previous(self._file):
                raise Refusal(409, "There is no previous model to go back to.", "NOTHING_TO_APPLY")
            self._live.fit_to_serve(previous_path(self._file))
            roll_back(self._file)

    @property
    def _file(self) -> Path:
        assert self._settings.model_file
        return self._settings.model_file

    @property
    def _report(self) -> Path:
        assert self._settings.scratch
        return Path(self._settings.scratch, "retraining.json")

    def _run(self) -> dict[str, Any]:
        try:
            run, age = json.loads(self._report.read_bytes()), time.time() - self._report.stat().st_mtime
        except FileNotFoundError:
            return {"state": "idle"}
        if run["state"] == "done" and run["parent"] != self._live.served.model.fingerprint:
            return {"state": "idle"}
        return _STOPPED if run["state"] == "running" and age > _SILENT_SECONDS else run

    def _watch(self, process: Any) -> None:
        """The report's age tells other workers that this one still lives."""
        while process.is_alive():
            with contextlib.suppress(FileNotFoundError):
                os.utime(self._report)
            process.join(1)
        if process.exitcode:
            write_file(self._report, json.dumps(_STOPPED))

    @contextlib.contextmanager
    def _replacing(self, replaced: str) -> Iterator[None]:
        with self._live.changing:
            self._live.refresh()
            if replaced != self._live.served.model.fingerprint:
                raise Refusal(409, "The model has changed in the meantime, so nothing was done.", "MODEL_CHANGED")
            try:
                yield
            except (ComityError, OSError) as error:
                raise Refusal(409, f"The model was not replaced. {error}", "MODEL_NOT_REPLACED") from None


def _train(settings: ServerOptions, report: Path, parent: str) -> None:
    from comity.datasets.labelled import read_dataset
    from comity.experiment.succession import retrain
    from comity.review.database import Database
    from comity.review.queue import Queue
    from comity.server.running import follow_parent

    follow_parent()
    if hasattr(os, "nice"):
        os.nice(5)  # scoring comes first
    assert settings.feedback
    try:
        with Database(settings.feedback, create=False) as database:
            ordinary = Queue(database).sample(_ORDINARY_TEXTS)
        labels, model = read_dataset(settings.feedback), load(settings.model_source)
        result = retrain(labels, model, unlabelled=ordinary, rules=settings.rules)
        result.model.save(report.with_suffix(".comity"))
        run = {"state": "done", "parent": parent, "is_worse": result.is_worse, "sentences": result.sentences()}
    except (ComityError, OSError) as error:
        run = {"state": "failed", "error": str(error)}
    write_file(report, json.dumps(run))
