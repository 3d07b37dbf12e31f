"""The Perspective API's analyze and suggestscore methods. Clients match on these names and messages."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from comity.model import views
from comity.model.decision import NOT_JUDGED, ClassDecision
from comity.model.model import Model
from comity.model.pipeline import Pipeline, Reading
from comity.model.rules import codes
from comity.model.verdict import Verdict
from comity.server.live import attribute_name
from comity.server.native import storable_labels
from comity.server.options import MAX_BATCH, MAX_PERSPECTIVE_BYTES, MAX_SPAN_SCORES
from comity.server.requests import Call, Question, Refusal, check_shape, decoded
from comity.text.packing import character_offsets, pack_one

Spans = list[tuple[int, int, dict[str, float]]]
Body = TypeVar("Body")
_VERSION_SUFFIX = re.compile(r"(_EXPERIMENTAL|_FAST)?(@\d+)?$")
_SNAKE_CASE = re.compile(rb"_[a-z]")
_ATTRIBUTE_MAPS = ("requestedAttributes", "attributeScores")
_STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
_UNDETERMINED = "und"
_UNSUPPORTED = "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
_MAX_SCORES_ON_LOOP = 200
_MAX_SPAN_OVERLAP = 16


class Message(Struct, rename="camel"):
    pass


class TextEntry(Message):
    text: str = ""
    type: str = "PLAIN_TEXT"


class ArticleAndParentComment(Message):
    article: TextEntry | None = None
    parent_comment: TextEntry | None = None


class Context(Message):
    entries: list[TextEntry] = []
    article_and_parent_comment: ArticleAndParentComment | None = None


class AttributeParameters(Message):
    score_type: str = "PROBABILITY"
    score_threshold: float = 0.0


class Score(Message):
    value: Annotated[float, Meta(ge=0, le=1)] = 0.0
    type: str = "PROBABILITY"


class SpanScore(Message):
    score: Score
    begin: int | None = None
    end: int | None = None


class AttributeScores(Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] = []


class CommentRequest(Message):
    comment: TextEntry | None = None
    context: Context | None = None
    languages: list[str] = []
    client_token: str | None = None
    community_id: str | None = None
    session_id: str | None = None


class AnalyzeCommentRequest(CommentRequest):
    requested_attributes: dict[str, AttributeParameters | None] = {}
    span_annotations: bool = False
    do_not_store: bool = False
    drop_unsupported_attributes: bool = False


class SuggestCommentScoreRequest(CommentRequest):
    attribute_scores: dict[str, AttributeScores] = {}


class AnalyzeCommentResponse(Message):
    attribute_scores: dict[str, AttributeScores] = {}
    languages: list[str] = []
    detected_languages: list[str] = []
    client_token: str | None = None
    corrected: Annotated[bool, Meta(description="There, and true, if a moderator overruled the model.")] = False


class SuggestCommentScoreResponse(Message):
    requested_languages: list[str] = []
    detected_languages: list[str] = []
    client_token: str | None = None


_DEFAULTS = AttributeParameters()


def analyze(call: Call) -> dict[str, Any] | Question:
    request, model = _parsed(call, AnalyzeCommentRequest), call.served.model
    text = _text_of(request)
    if not request.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    labels = _labels(call, request.requested_attributes, request.drop_unsupported_attributes)
    hint = _hint(request.languages, model) if request.languages else None
    foreign = request.languages if hint == () else []
    answer = functools.partial(_analysis, call, request, text, labels)
    if not (foreign or request.span_annotations):
        return Question(text, answer, language=hint)
    reading = model.pipeline.read(pack_one(text), language=hint)
    if reading.parsed.blocked is not None:  # the operator's ruling holds in any language
        foreign = []
    wants_spans = request.span_annotations and labels and not foreign
    spans = _span_scores(call, model.pipeline, reading, text, len(labels)) if wants_spans else None
    return answer(views.verdict(model.pipeline, reading), spans, foreign)


def _analysis(
    call: Call,
    request: AnalyzeCommentRequest,
    text: str,
    labels: dict[str, str],
    verdict: Verdict,
    spans: Spans | None = None,
    foreign: Sequence[str] = (),
) -> dict[str, Any]:
    service, model, detected = call.service, call.served.model, [verdict.language or _UNDETERMINED]
    metrics = service.metrics
    metrics.judged(verdict)
    if foreign:
        verdict = Verdict.of(model.decision, [math.nan] * len(verdict.scores), NOT_JUDGED, None)
    ruling = service.ruling(model, text, verdict) if service.corrections else None
    if ruling:
        known = {name: label for name, label in labels.items() if not math.isnan(ruling.scores[label])}
        if len(known) == len(labels) or (known and request.drop_unsupported_attributes):
            verdict, labels, spans = ruling, known, None
    elif service.intake and not request.do_not_store:
        service.intake.offer(model, text, verdict)
    if not verdict.judged:
        if not request.drop_unsupported_attributes:
            raise _unsupported(next(iter(labels)), foreign, detected)
        metrics.refusals.labels("analyze", _UNSUPPORTED).inc()
        labels = {}
    elif not labels:
        metrics.refusals.labels("analyze", "INVALID_REQUEST").inc()

    spans = spans or [(0, _units(text), verdict.scores)]
    results = {}
    for name, label in labels.items():
        if result := _attribute_scores(request.requested_attributes[name] or _DEFAULTS, label, verdict.scores, spans):
            results[name] = result
    answer: dict[str, Any] = {"attributeScores": results} if results else {}
    answer["languages"], answer["detectedLanguages"] = request.languages or detected, detected
    if request.client_token:
        answer["clientToken"] = request.client_token
    if verdict is ruling:
        answer["corrected"] = True
    return answer


def _attribute_scores(
    parameters: AttributeParameters, label: str, summary: dict[str, float], spans: Spans
) -> dict[str, Any]:
    _check_type(parameters.score_type)
    least = parameters.score_threshold
    kept = [
        {"begin": begin, "end": end, "score": _score(scores[label])}
        for begin, end, scores in spans
        if scores[label] >= least
    ]
    result: dict[str, Any] = {"spanScores": kept} if kept else {}
    if summary[label] >= least:
        result["summaryScore"] = _score(summary[label])
    return result


def suggest(call: Call) -> dict[str, Any]:
    store, request, model = call.desk().store, _parsed(call, SuggestCommentScoreRequest), call.served.model
    text = _text_of(request)
    if not request.attribute_scores:
        raise Refusal(400, "Missing attribute_scores")
    if sum(len(scores.span_scores) for scores in request.attribute_scores.values()) > MAX_BATCH:
        raise Refusal(400, f"A suggestion can have at most {MAX_BATCH} spans.")
    by_text: dict[str, dict[str, float]] = {}
    for name, label in _labels(call, request.attribute_scores, False).items():
        scores = request.attribute_scores[name]
        parts = [(_span_text(text, span), span.score) for span in scores.span_scores]
        parts += [(text, scores.summary_score)] if scores.summary_score else []
        if not parts:
            raise Refusal(400, f"Attribute {name} needs a summary score or span scores.")
        for part, score in parts:
            _check_type(score.type)
            by_text.setdefault(part, {})[label] = score.value
    if sum(map(len, by_text)) > _MAX_SPAN_OVERLAP * len(text):
        raise Refusal(400, f"The spans of a suggestion can cover the comment at most {_MAX_SPAN_OVERLAP} times.")
    entries = {part: storable_labels(model.decision, labels) for part, labels in by_text.items()}
    store.suggest(entries, exclusive=isinstance(model.decision, ClassDecision), community=request.community_id)
    detected = [model.check(text, language=_hint(request.languages, model) or None).language or _UNDETERMINED]
    answer = {
        "detectedLanguages": detected,
        "requestedLanguages": request.languages,
        "clientToken": request.client_token,
    }
    return {name: value for name, value in answer.items() if value}


def problem(refusal: Refusal) -> tuple[int, dict[str, Any]]:
    """Google's error body. Clients index `details[0]`, so it is always there."""
    status = 403 if refusal.kind == "API_KEY_MISSING" else refusal.status if refusal.status in _STATUSES else 400
    name = "FAILED_PRECONDITION" if refusal.kind == "FEEDBACK_OFF" else _STATUSES.get(status, "INVALID_ARGUMENT")
    detail = {
        "@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error",
        "errorType": refusal.kind,
        **refusal.detail,
    }
    return status, {"error": {"code": status, "message": refusal.message, "status": name, "details": [detail]}}


def _parsed(call: Call, kind: type[Body]) -> Body:
    """Not strict, since real clients send "true" for true. Google also took JSON5, and its quickstart sends that."""
    check_shape(call.body)
    if not _SNAKE_CASE.search(call.body):  # the usual case, in one step
        try:
            return msgspec.json.decode(call.body, type=kind, strict=False)
        except (ValueError, msgspec.DecodeError):
            pass
    try:
        return msgspec.convert(_camel_cased(decoded(call.body, json5=True)), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(400, f"Invalid JSON payload received. {error}") from None


def _camel_cased(value: Any, are_names: bool = False) -> Any:
    """Fields by their camel-case names, less the blank ones. Attribute names stay as they are.

    PHP writes an empty object as [].
    """
    if type(value) is list:
        return [_camel_cased(item) for item in value]
    if type(value) is not dict:
        return value
    if are_names:
        return {name: {} if item == [] else _camel_cased(item) for name, item in value.items()}
    fields = (
        (re.sub(r"_([a-z])", lambda match: match[1].upper(), name) if "_" in name else name, item)
        for name, item in value.items()
    )
    return {name: _camel_cased(item, name in _ATTRIBUTE_MAPS) for name, item in fields if item not in (None, [])}


def _text_of(request: CommentRequest) -> str:
    comment = request.comment or TextEntry()
    if not comment.text:
        raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
    if (size := len(comment.text.encode(errors="surrogatepass"))) > MAX_PERSPECTIVE_BYTES:
        raise Refusal(
            400,
            f"Comment text was too many bytes. Value ({size}) exceeded limit ({MAX_PERSPECTIVE_BYTES}).",
            "COMMENT_TOO_LONG",
        )
    if comment.type not in ("PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"):
        raise Refusal(400, "Currently, only 'PLAIN_TEXT' comments are supported")
    if request.context and request.context.entries and request.context.article_and_parent_comment:
        raise Refusal(
            400, "Context can have either entries or article_and_parent_comment, but both fields were populated."
        )
    return comment.text


def _labels(call: Call, names: dict[str, Any], may_drop: bool) -> dict[str, str]:
    """The label for each attribute. Unless the caller asks for it, an answer never leaves out all of them."""
    if len(names) > 100:
        raise Refusal(400, "A request can name at most 100 attributes.")
    labels, known = {}, call.served.attributes
    for name in names:
        if label := known.get(name) or known.get(_VERSION_SUFFIX.sub("", attribute_name(name[:200]))):
            labels[name] = label
        elif not (may_drop or call.service.settings.drop_unknown_attributes):
            raise _unknown(name, "To leave it out of answers, start the server with --drop-unknown-attributes.")
    if not (labels or may_drop):
        raise _unknown(next(iter(names)), f"Ask for at least one of: {', '.join(known)}.")
    return labels


def _unknown(name: str, remedy: str) -> Refusal:
    return Refusal(400, f"Unknown requested attribute: {name[:200]}. {remedy}")


def _unsupported(attribute: str, requested: Sequence[str], detected: list[str]) -> Refusal:
    detail = {"attribute": attribute} | (
        {"requestedLanguages": requested} if requested else {"detectedLanguages": detected}
    )
    message = f"Attribute {attribute} does not support request languages: {', '.join(requested or detected)}"
    return Refusal(400, message, _UNSUPPORTED, {"languageNotSupportedByAttributeError": detail})


def _check_type(score_type: str) -> None:
    if score_type not in ("PROBABILITY", "SCORE_TYPE_UNSPECIFIED"):
        raise Refusal(400, "Only the score type PROBABILITY is supported.")


def _hint(requested: list[str], model: Model) -> tuple[str, ...] | None:
    """Those of the requested languages that the model reads; None if it cannot name its own."""
    known = model.languages
    return tuple([code for code in codes(requested) if code in known]) if known else None


def _span_scores(call: Call, pipeline: Pipeline, reading: Reading, text: str, attributes: int) -> Spans:
    """The passages that the model can read. Past a limit the rest are one span, with their highest scores."""
    passages, decided = pipeline.by_passages(reading)
    is_judged, limit = decided.choices != NOT_JUDGED, min(MAX_BATCH, MAX_SPAN_SCORES // attributes)
    scores = decided.scores[is_judged]
    if len(scores) * attributes > _MAX_SCORES_ON_LOOP:
        call.leave_loop()
    places = character_offsets(text, passages.byte_ranges(reading.parsed.tokens))[is_judged]
    if not text.isascii():
        is_pair = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4") > 0xFFFF
        places = places + np.append(0, is_pair.cumsum())[places]
    if len(scores) > limit:
        places[limit - 1, 1], scores[limit - 1] = places[-1, 1], scores[limit - 1 :].max(axis=0)
    return [
        (begin, end, dict(zip(pipeline.decision.labels, row, strict=True)))
        for (begin, end), row in zip(places[:limit].tolist(), scores[:limit].tolist(), strict=True)
    ]


def _span_text(text: str, span: SpanScore) -> str:
    if span.begin is None or span.end is None or not 0 <= span.begin < span.end <= _units(text):
        raise Refusal(400, "A span needs a begin and an end within the comment.")
    return text.encode("utf-16-le", "surrogatepass")[2 * span.begin : 2 * span.end].decode("utf-16-le", "replace")


def _units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def _score(value: float) -> dict[str, Any]:
    return {"value": value, "type": "PROBABILITY"}
