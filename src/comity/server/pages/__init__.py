"""The two pages. Their files hold no user data, need no build step, and load nothing from another site."""

from pathlib import Path

from starlette.responses import RedirectResponse, Response

from comity.server.options import ServerOptions

_FOLDER = Path(__file__).parent
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def responses(settings: ServerOptions) -> dict[str, Response]:
    """By path. Every link is relative, so that a proxy can serve them under a path of its own."""
    found = {f"/static/{file.name}": _response(file) for file in _FOLDER.iterdir() if file.suffix in (".css", ".js")}
    found["/"] = _response(_FOLDER / "check.html") if settings.scores else RedirectResponse("review")
    if settings.review_keys:
        found |= {"/review": _response(_FOLDER / "review.html"), "/review/": RedirectResponse("../review")}
    return found


def _response(file: Path) -> Response:
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.suffix])
