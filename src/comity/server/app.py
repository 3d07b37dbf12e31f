"""The routes, and their OpenAPI description."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from comity import __version__
from comity.server import discovery, native, pages, perspective, review
from comity.server.options import ServerOptions
from comity.server.requests import Refusal
from comity.server.service import ANALYZE, CHECK, FEEDBACK, SUGGEST, UNDO, Route, Service

# Whatever is added to the FastAPI app and not listed here is hidden from all but reviewers.
_PUBLIC = frozenset(["/healthz", "/metrics", "/v1/model", "/openapi.json", "/$discovery/rest"])
_REVIEW_POSTS = {
    "next": review.next_item,
    "decide": native.feedback,
    "undo": native.undo,
    "decisions": review.decisions,
    "export": review.export,
    "learning": review.learning,
    "retrain": review.retrain,
    "apply": review.apply,
    "rollback": review.roll_back,
}
# Route, request, response and summary.
_POSTS: dict[str, tuple[Any, Any, Any, str]] = {
    "/v1alpha1/comments:analyze": (
        ANALYZE,
        perspective.AnalyzeCommentRequest,
        perspective.AnalyzeCommentResponse,
        "Perspective: score a comment",
    ),
    "/v1/check": (CHECK, native.CheckRequest, (native.Result, native.Results), "Verdicts, spans and redacted text"),
    "/v1/feedback": (FEEDBACK, native.FeedbackRequest, native.Stored, "Correct a verdict, and store the label"),
    "/v1/feedback/undo": (UNDO, native.UndoRequest, native.Undone, "Take a correction back"),
    "/v1alpha1/comments:suggestscore": (
        SUGGEST,
        perspective.SuggestCommentScoreRequest,
        perspective.SuggestCommentScoreResponse,
        "Perspective: store a moderator's label",
    ),
}


def create_app(settings: ServerOptions) -> ASGIApp:
    """The model is loaded and warm before the first request is taken."""
    service, files, scraping = Service(settings), pages.responses(settings), asyncio.Lock()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        chores = [
            asyncio.create_task(chore) for chore in (service.watch_model(), service.keep_time(), service.keep_desk())
        ]
        yield
        for chore in chores:
            chore.cancel()
        service.close()

    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(title="comity", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)

    @app.get("/healthz", summary="Ready, with the model's checksum")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": service.live.served.model.fingerprint}

    @app.get("/v1/model", summary="The model's labels and thresholds")
    async def model() -> dict[str, Any]:
        served = service.live.served
        offered = {
            "feedback": service.desk is not None,
            "review": bool(settings.review_keys),
            "needs_key": bool(settings.keys),
        }
        return native.about(served.model) | {"attributes": list(served.attributes)} | offered

    @app.get("/metrics", response_class=Response, summary="Prometheus metrics")
    async def metrics() -> Response:
        async with scraping:  # needs no key, so it gets one thread at most
            body, content_type = await asyncio.to_thread(service.metrics.exposition)
        return Response(body, media_type=content_type)

    @app.get("/$discovery/rest", summary="Perspective: the discovery document")
    async def discover(request: Request) -> JSONResponse:
        return JSONResponse(discovery.document(str(settings.public_url or request.base_url).rstrip("/") + "/"))

    _describe_posts(app.openapi())
    posts = {path: route for path, (route, *_) in _POSTS.items()}
    posts |= dict.fromkeys(["/batch", "/batch/commentanalyzer/v1alpha1"], service.batch)
    posts = posts if settings.scores else {}
    posts |= {f"/v1/review/{name}": Route(f"review/{name}", handle) for name, handle in _REVIEW_POSTS.items()}

    # Limits must hold before a body is parsed, and FastAPI's routing and parsing cost more than scoring does.
    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        route = posts.get(scope.get("path", ""))
        if route and scope["method"] == "POST":
            await service.serve(route, scope, receive, send)
        elif route:
            await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
        else:
            await guarded(scope)(scope, receive, send)

    def guarded(scope: Scope) -> ASGIApp:
        if scope["type"] == "lifespan":
            return app
        path, headers = scope["path"], dict(scope["headers"])
        try:
            service.guard.check_host(headers)
            if path in files and scope["method"] in ("GET", "HEAD"):
                return files[path]
            if path not in _PUBLIC and not service.guard.is_reviewer(headers):
                raise Refusal(404, "There is no such route.", "NOT_FOUND")
        except Refusal as refusal:
            status, problem = native.problem(refusal)
            return JSONResponse(problem, status)
        return app

    if not settings.cors_origins:
        return dispatch
    return CORSMiddleware(dispatch, settings.cors_origins, allow_methods=["GET", "POST"], allow_headers=["*"])


def _describe_posts(openapi: dict[str, Any]) -> None:
    components = openapi.setdefault("components", {})
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "key": {"type": "apiKey", "in": "query", "name": "key"},
    }
    for path, (route, request, response, summary) in _POSTS.items():
        problem = native.Problem if route.problem is native.problem else dict[str, Any]
        kinds = [request, problem, *(response if isinstance(response, tuple) else [response])]
        (taken, refused, *given), named = msgspec.json.schema_components(
            kinds, ref_template="#/components/schemas/{name}"
        )
        components.setdefault("schemas", {}).update(named)
        body, answer, error = (
            {"content": {"application/json": {"schema": schema}}} for schema in (taken, {"anyOf": given}, refused)
        )
        operation = {
            "summary": summary,
            "operationId": route.name,
            "security": [{}, {"bearer": []}, {"key": []}],
            "requestBody": {"required": True, **body},
            "responses": {"200": {"description": "Done", **answer}, "4XX": {"description": "Refused", **error}},
        }
        openapi["paths"][path] = {"post": operation}
