"""The Perspective API's analyze and suggestscore methods. Clients match on these names and messages."""

import re
from itertools import accumulate
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from comity.model.decision import ClassDecision
from comity.model.model import Model
from comity.server.live import Served, attribute_name
from comity.server.native import storable_labels
from comity.server.options import MAX_BATCH, MAX_PERSPECTIVE_BYTES
from comity.server.requests import Call, Refusal

Body = TypeVar("Body")
_VERSION_SUFFIX = re.compile(r"(_EXPERIMENTAL|_FAST)?(@\d+)?$")
_UNUSUAL = re.compile(rb"_[a-z]|null")
_ATTRIBUTE_MAPS = ("requestedAttributes", "attributeScores")
_STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
_UNDETERMINED = "und"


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


class SuggestCommentScoreResponse(Message):
    requested_languages: list[str] = []
    detected_languages: list[str] = []
    client_token: str | None = None


def analyze(call: Call) -> dict[str, Any]:
    request, model = _parsed(call, AnalyzeCommentRequest), call.served.model
    text, codes = _text_of(request), model.languages
    if not request.requested_attributes:
        raise Refusal(400, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    labels = _labels(call.served, request.requested_attributes, request.drop_unsupported_attributes)
    verdict = model.check(text)
    detected = [verdict.language or _UNDETERMINED]
    foreign = [language for language in request.languages if codes and _code(language) not in codes]
    if foreign or not verdict.judged:
        if not request.drop_unsupported_attributes:
            raise _unsupported(next(iter(labels)), foreign, detected)
        labels = {}

    spans = [(0, _units(text), verdict.scores)]
    if request.span_annotations and labels:
        spans = _span_scores(model, text)
    results = {}
    for name, label in labels.items():
        parameters = request.requested_attributes[name] or AttributeParameters()
        _check_type(parameters.score_type)
        least, result = parameters.score_threshold, {}
        if kept := [
            {"begin": begin, "end": end, "score": _score(scores[label])}
            for begin, end, scores in spans
            if scores[label] >= least
        ]:
            result["spanScores"] = kept
        if verdict.scores[label] >= least:
            result["summaryScore"] = _score(verdict.scores[label])  # type: ignore[assignment]
        if result:
            results[name] = result
    answer = {"attributeScores": results, "languages": request.languages or detected, "detectedLanguages": detected}
    return _without_blanks(answer | {"clientToken": request.client_token})


def suggest(call: Call) -> dict[str, Any]:
    store, request, model = (call.feedback_store(), _parsed(call, SuggestCommentScoreRequest), call.served.model)
    text = _text_of(request)
    if not request.attribute_scores:
        raise Refusal(400, "Missing attribute_scores")
    if sum(len(scores.span_scores) for scores in request.attribute_scores.values()) > MAX_BATCH:
        raise Refusal(400, f"A suggestion can have at most {MAX_BATCH} spans.")
    by_text: dict[str, dict[str, float]] = {}
    for name, label in _labels(call.served, request.attribute_scores, False).items():
        scores = request.attribute_scores[name]
        parts = [(_span_text(text, span), span.score) for span in scores.span_scores]
        parts += [(text, scores.summary_score)] if scores.summary_score else []
        if not parts:
            raise Refusal(400, f"Attribute {name} needs a summary score or span scores.")
        for part, score in parts:
            _check_type(score.type)
            by_text.setdefault(part, {})[label] = score.value
    entries = {part: storable_labels(model.decision, labels) for part, labels in by_text.items()}
    store.add(entries, exclusive=isinstance(model.decision, ClassDecision), community=request.community_id)
    detected = [model.check(text).language or _UNDETERMINED]
    return _without_blanks(
        {"detectedLanguages": detected, "requestedLanguages": request.languages, "clientToken": request.client_token}
    )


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
    try:
        # Not strict: real clients send "true" for true.
        return msgspec.convert(
            _camel_cased(call.json()) if _UNUSUAL.search(call.body) else call.json(), kind, strict=False
        )
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(400, f"Invalid JSON payload received. {error}") from None


def _camel_cased(value: Any, are_names: bool = False) -> Any:
    """Fields by their camel-case names, less the null ones. Attribute names stay as they are."""
    if type(value) is list:
        return [_camel_cased(item) for item in value]
    if type(value) is not dict:
        return value
    if are_names:
        return {name: _camel_cased(item) for name, item in value.items()}
    fields = (
        (re.sub(r"_([a-z])", lambda match: match[1].upper(), name) if "_" in name else name, item)
        for name, item in value.items()
    )
    return {name: _camel_cased(item, name in _ATTRIBUTE_MAPS) for name, item in fields if item is not None}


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


def _labels(served: Served, names: dict[str, Any], drop_unknown: bool) -> dict[str, str]:
    if len(names) > 100:
        raise Refusal(400, "A request can name at most 100 attributes.")
    labels = {}
    for name in names:
        label = served.attributes.get(name) or served.attributes.get(
            _VERSION_SUFFIX.sub("", attribute_name(name[:200]))
        )
        if label:
            labels[name] = label
        elif not drop_unknown:
            raise Refusal(400, f"Unknown requested attribute: {name[:200]}")
    return labels


def _unsupported(attribute: str, requested: list[str], detected: list[str]) -> Refusal:
    detail = {"attribute": attribute} | (
        {"requestedLanguages": requested} if requested else {"detectedLanguages": detected}
    )
    message = f"Attribute {attribute} does not support request languages: {', '.join(requested or detected)}"
    return Refusal(
        400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", {"languageNotSupportedByAttributeError": detail}
    )


def _check_type(score_type: str) -> None:
    if score_type not in ("PROBABILITY", "SCORE_TYPE_UNSPECIFIED"):
        raise Refusal(400, "Only the score type PROBABILITY is supported.")


def _code(language: str) -> str:
    return language.lower().replace("_", "-").split("-")[0]


def _span_scores(model: Model, text: str) -> list[tuple[int, int, dict[str, float]]]:
    """The passages that the model can read. Past a limit the rest are one span, with their highest scores."""
    units = (
        range(len(text) + 1) if text.isascii() else [0, *accumulate(1 + (character > "\uffff") for character in text)]
    )
    spans = [(units[each.start], units[each.end], each.scores) for each in model.passages(text) if each.judged]
    if len(spans) > MAX_BATCH:
        rest = spans[MAX_BATCH - 1 :]
        highest = {label: max(scores[label] for _, _, scores in rest) for label in model.labels}
        spans[MAX_BATCH - 1 :] = [(rest[0][0], rest[-1][1], highest)]
    return spans


def _span_text(text: str, span: SpanScore) -> str:
    if span.begin is None or span.end is None or not 0 <= span.begin < span.end <= _units(text):
        raise Refusal(400, "A span needs a begin and an end within the comment.")
    return text.encode("utf-16-le", "surrogatepass")[2 * span.begin : 2 * span.end].decode("utf-16-le", "replace")


def _units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def _score(value: float) -> dict[str, Any]:
    return {"value": value, "type": "PROBABILITY"}


def _without_blanks(answer: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in answer.items() if value}
