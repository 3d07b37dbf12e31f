"""What the review page asks of the server. These routes show stored text, so each needs a review key."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from comity.model.model import Model
from comity.model.verdict import Verdict
from comity.review.queue import Item, Order
from comity.server import native
from comity.server.requests import Answer, Call

_LISTED_DECISIONS, _LISTED_CHARACTERS = 50, 300
Id = Annotated[int, Meta(ge=0, lt=2**62)]


class NextRequest(Struct, forbid_unknown_fields=True):
    moderator: Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{1,64}$")]
    """Any name for one open page."""
    order: Order = "worst"
    wanted: Id | None = None
    skip: Id | None = None
    forget_skips: bool = False


class ExportRequest(Struct, forbid_unknown_fields=True):
    format: Literal["csv", "xlsx", "jsonl"] = "csv"


class ChangeRequest(Struct, forbid_unknown_fields=True):
    model: str
    """The checksum of the model to replace, so that two moderators' clicks do not cancel each other."""


def next_item(call: Call) -> dict[str, Any]:
    request, desk, model = native.parsed(call, NextRequest), call.desk(), call.served.model
    if request.skip is not None:
        desk.queue.skip(request.moderator, request.skip)
    if request.forget_skips:
        desk.queue.forget_skips(request.moderator)
    item = desk.queue.take(model, request.moderator, request.order, request.wanted)
    return {"item": item and _card(model, item), "waiting": desk.queue.waiting(), "about": native.about(model)}


def _card(model: Model, item: Item) -> dict[str, Any]:
    verdict, spans = model.check_with_spans(item.text)
    shown = {"spans": [span._asdict() for span in spans], "passage": _worst_passage(model, item.text, verdict)}
    return item._asdict() | verdict.to_json() | shown


def _worst_passage(model: Model, text: str, verdict: Verdict) -> dict[str, int] | None:
    """For a text that was not judged, the first that could not be read."""
    passages = [each for each in model.passages(text) if each.judged == verdict.judged]
    if not (passages and model.decision.can_flag):
        return None
    harms = np.nan_to_num(model.decision.harm(np.array([list(each.scores.values()) for each in passages])))
    worst = passages[np.argmax(harms + [bool(each.flagged) for each in passages])]
    return {"start": worst.start, "end": worst.end}


def decisions(call: Call) -> dict[str, Any]:
    store = call.desk().store
    latest = store.latest_decisions(_LISTED_DECISIONS, _LISTED_CHARACTERS)
    return {
        "decisions": [each._asdict() for each in latest],
        "count": store.count(),
        "about": native.about(call.served.model),
    }


def export(call: Call) -> Answer:
    from comity.files.writing import write_table

    with tempfile.TemporaryDirectory(dir=call.service.settings.scratch) as folder:
        path = Path(folder, f"decisions.{native.parsed(call, ExportRequest).format}")
        write_table(call.desk().store.training_table(), path)
        return 200, path.read_bytes(), b"application/octet-stream"


def learning(call: Call) -> dict[str, Any]:
    return call.service.retraining.status() | {"count": call.desk().store.count()}


def retrain(call: Call) -> dict[str, Any]:
    call.service.retraining.start()
    return learning(call)


def apply(call: Call) -> dict[str, Any]:
    call.service.retraining.apply(native.parsed(call, ChangeRequest).model)
    return learning(call)


def roll_back(call: Call) -> dict[str, Any]:
    call.service.retraining.roll_back(native.parsed(call, ChangeRequest).model)
    return learning(call)
