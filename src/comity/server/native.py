"""comity's own JSON API."""

import math
from itertools import repeat
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from comity.errors import SettingsError
from comity.model import explanation
from comity.model.decision import ClassDecision, Decision, GradedDecision
from comity.model.model import Model
from comity.model.rules import codes
from comity.model.verdict import Verdict
from comity.review.corrections import superseding
from comity.server.options import MAX_BATCH, MAX_SPANS
from comity.server.requests import Call, Question, Refusal, check_shape, decoded

Probability = Annotated[float, Meta(ge=0, le=1)]
Body = TypeVar("Body")
_MAX_TEXTS_ON_LOOP = 16
_MAX_VARIANTS = 32


class CheckRequest(Struct, forbid_unknown_fields=True):
    """Give `text` for one result, or `texts` for a list of `results`."""

    text: Annotated[str, Meta(examples=["You are an idiot."])] | None = None
    texts: Annotated[list[str | None], Meta(max_length=MAX_BATCH)] | None = None
    thresholds: dict[str, Probability] = {}
    explain: Annotated[bool, Meta(description="Whether to give `spans` and `redacted`.")] = True
    language: Annotated[str, Meta(max_length=200, description="The likely ones: `de`, or `de,en`.")] | None = None
    do_not_store: Annotated[bool, Meta(description="Keep the text out of the review queue.")] = False


class Span(Struct, gc=False):
    """Offsets count Unicode code points; `end` is excluded."""

    start: int
    end: int
    weight: float


class Result(Struct):
    """`flagged` and the scores are null when the text was not `judged`. That never means clean."""

    scores: dict[str, float | None]
    prediction: Any
    flagged: bool | None
    judged: bool
    language: str | None
    spans: list[Span] = []
    redacted: str | None = None
    corrected: Annotated[bool, Meta(description="There, and true, if a moderator overruled the model.")] = False


class Results(Struct):
    results: list[Result]


class FeedbackRequest(Struct, forbid_unknown_fields=True):
    """Give `labels` (0 to 1 for each), or for a model of classes the one `label`."""

    text: Annotated[str, Meta(examples=["Camping noob."])]
    labels: Annotated[dict[str, Probability | bool], Meta(examples=[{"toxicity": 0}])] = {}
    label: str | int | None = None
    community: str | None = None
    request_id: Annotated[str, Meta(description="Send the same one with a retry, and it is stored once.")] | None = None


class Stored(Struct):
    id: int
    undo: Annotated[str, Meta(description="Send this to /v1/feedback/undo to take the label back.")]


class UndoRequest(Struct, forbid_unknown_fields=True):
    undo: str


class Undone(Struct):
    id: int


class Problem(Struct):
    error: str
    kind: str


def check(call: Call) -> dict[str, Any] | Question:
    request, model, service = parsed(call, CheckRequest), call.served.model, call.service
    if request.thresholds:
        model = _with_thresholds(call, request.thresholds)
    if (request.text is None) == (request.texts is None):
        raise Refusal(422, "Give either `text` or `texts`.")
    hint = codes(request.language) if request.language else None
    if hint and model.languages and not set(hint).issubset(model.languages):
        raise Refusal(422, f"`language` takes the codes {', '.join(model.languages)}.")

    def answer(verdict: Verdict, spans: list[explanation.Span] | None = None) -> dict[str, Any]:
        service.metrics.judged(verdict)
        if service.corrections and (ruling := service.ruling(model, request.text, verdict)):
            return _corrected(request.text, ruling, spans)
        if service.intake and not request.do_not_store:
            service.intake.offer(call.served.model, request.text or "", verdict)
        return _result(request.text, verdict, spans)

    if request.texts is None:
        question = Question(request.text or "", answer, request.explain, hint)
        return question.settle(model) if request.thresholds else question
    if len(request.texts) > _MAX_TEXTS_ON_LOOP:
        call.leave_loop()
    verdicts = model.check_many(request.texts, threads=1, spans=request.explain, language=hint)
    service.metrics.judged_many(verdicts)
    if service.intake and not request.do_not_store:
        service.intake.offer_many(call.served.model, request.texts, verdicts, len(call.body))
    limit = MAX_SPANS // len(verdicts) if sum(map(len, verdicts.spans or ())) > MAX_SPANS else MAX_SPANS

    def result(text: str | None, verdict: Verdict, spans: list[explanation.Span] | None, limit: int) -> dict[str, Any]:
        ruling = service.ruling(model, text, verdict)
        return _corrected(text, ruling, spans, limit) if ruling else _result(text, verdict, spans, limit)

    each = result if service.corrections else _result
    return {"results": list(map(each, request.texts, verdicts, verdicts.spans or repeat(None), repeat(limit)))}


def _with_thresholds(call: Call, thresholds: dict[str, float]) -> Model:
    variants, key = call.served.variants, tuple(thresholds.items())
    if model := variants.get(key):
        return model
    try:
        model = call.served.model.with_rules(thresholds=thresholds)
    except SettingsError as error:
        raise Refusal(422, str(error)) from None
    if len(variants) >= _MAX_VARIANTS:
        del variants[next(iter(variants))]
    variants[key] = model
    return model


def _result(
    text: str | None, verdict: Verdict, spans: list[explanation.Span] | None, limit: int = MAX_SPANS
) -> dict[str, Any]:
    """From the `limit`th span on, they are given as one. The text is redacted exactly all the same."""
    result = verdict.to_json()
    if spans is not None:
        result["spans"] = [Span(*span) for span in spans[:limit]]
        if len(spans) > limit:
            rest = spans[limit - 1 :]
            result["spans"][-1] = Span(rest[0].start, rest[-1].end, sum(span.weight for span in rest))
        result["redacted"] = explanation.redacted(text, spans) if text and spans else text
    return result


def _corrected(
    text: str | None, ruling: Verdict, spans: list[explanation.Span] | None, limit: int = MAX_SPANS
) -> dict[str, Any]:
    """If only the moderator found harm, the whole text is to blame: `redacted` must not give it back as it was."""
    if spans is not None and ruling.flagged is not None:
        spans = (spans or [explanation.Span(0, len(text or ""), 1.0)]) if ruling.flagged else []
    scores = {label: None if math.isnan(score) else score for label, score in ruling.scores.items()}
    return _result(text, ruling, spans, limit) | {"scores": scores, "corrected": True}


def about(model: Model) -> dict[str, Any]:
    """What a page needs to show a verdict, and to offer the right labels."""
    decision = model.decision
    return {
        "labels": model.labels,
        "thresholds": model.thresholds,
        "language": next(iter(model.languages), None),
        "languages": model.languages,
        "language_thresholds": {own.code: own.decision.thresholds for own in model.pipeline.languages if own.code},
        "label_values": decision.label_values,
        "exclusive": isinstance(decision, ClassDecision),
        "harmless": decision.harmless_label,
        "flagging": [model.labels[column] for column in decision.flagging_columns if decision.can_flag],
        "main_label": decision.main_label if isinstance(decision, GradedDecision) else None,
    }


def feedback(call: Call) -> dict[str, Any]:
    desk, request, decision = call.desk(), parsed(call, FeedbackRequest), call.served.model.decision
    exclusive = isinstance(decision, ClassDecision)
    if (request.label is None) != bool(request.labels) or (request.label is not None and not exclusive):
        wanted = "`label`, one of" if exclusive else "`labels`, with 0 or 1 for any of"
        raise Refusal(422, f"Give {wanted}: {', '.join(decision.labels)}.")
    if not request.text.strip():
        raise Refusal(422, "The text is empty.")
    labels = superseding(storable_labels(decision, request.labels or {str(request.label): 1.0}), decision)
    comment, token = desk.correct(
        request.text, labels, exclusive=exclusive, community=request.community, request_id=request.request_id
    )
    return {"id": comment, "undo": token}


def undo(call: Call) -> dict[str, Any]:
    if (comment := call.desk().undo(parsed(call, UndoRequest).undo)) is None:
        raise Refusal(404, "There is no such decision. It may have been undone or deleted already.", "NOT_FOUND")
    return {"id": comment}


def storable_labels(decision: Decision, given: dict[str, Any]) -> dict[str, float]:
    """Labels by the model's names. Of classes, the one that the values point to."""
    try:
        labels = {decision.labels[decision.column(name)]: float(value) for name, value in given.items()}
    except SettingsError as error:
        raise Refusal(422, str(error)) from None
    if not isinstance(decision, ClassDecision):
        return labels
    best, others = (max(labels, key=labels.__getitem__), [label for label in decision.labels if label not in labels])
    if labels[best] < 0.5 and len(others) != 1:
        raise Refusal(
            422, f"That does not say which class the text has. Give 1 for one of: {', '.join(decision.labels)}."
        )
    return {best if labels[best] >= 0.5 else others[0]: 1.0}


def parsed(call: Call, kind: type[Body]) -> Body:
    check_shape(call.body)
    try:
        return msgspec.json.decode(call.body, type=kind)
    except (ValueError, msgspec.DecodeError):
        value = decoded(call.body)
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(422, str(error)) from None


def problem(refusal: Refusal) -> tuple[int, dict[str, Any]]:
    return refusal.status, {"error": refusal.message, "kind": refusal.kind}
