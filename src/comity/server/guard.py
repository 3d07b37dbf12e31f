"""Who may call: keys, host names and origins."""

import functools
import hashlib
import ipaddress
from urllib.parse import unquote_to_bytes, urlsplit

from comity.server.options import ServerOptions
from comity.server.requests import Headers, Refusal


class Guard:
    def __init__(self, settings: ServerOptions) -> None:
        self._settings, public = settings, urlsplit(settings.public_url or "")
        # Looked up by digest, so that timing tells nothing about any key.
        self._callers = {_digest(key.encode(errors="replace")): number for number, key in enumerate(settings.keys)}
        self._reviewers = {_digest(key.encode()) for key in settings.review_keys}
        self._needs_keys = bool(settings.keys) or not settings.scores
        self._public_site = public.netloc
        self._names = {"localhost", public.hostname, *(name.lower() for name in settings.allowed_hosts)} - {None}
        self._is_ours = functools.lru_cache(64)(self._is_own_host)
        self._known = functools.lru_cache(64)(self._key_number)

    def caller(self, query: bytes, headers: Headers) -> int:
        """The number of the request's key. With no keys configured any is accepted: Perspective's clients send one."""
        if not self._callers:
            return 0
        return self._known(query, headers.get(b"x-goog-api-key"), headers.get(b"authorization", b""))

    def is_reviewer(self, headers: Headers) -> bool:
        """A review key is never taken from the address, which proxies log. No address or API key stands in for it."""
        return _digest(_bearer(headers.get(b"authorization", b""))) in self._reviewers

    def check_reviewer(self, headers: Headers) -> None:
        if not self._reviewers:
            raise Refusal(404, "Reviewing is off. Start the server with --review.", "REVIEW_OFF")
        if not self.is_reviewer(headers):
            raise Refusal(401, "This needs a review key. An API key will not do.", "REVIEW_KEY_INVALID")

    def check_host(self, headers: Headers) -> None:
        """A site can point its own name at this machine, and its pages may then read what needs no key."""
        if not (self._needs_keys or self._is_ours(headers.get(b"host", b"localhost"))):
            message = "This server does not answer to that host name. Start it with --allow-host NAME, or with keys."
            raise Refusal(403, message, "FOREIGN_HOST")

    def check_origin(self, headers: Headers) -> None:
        """Browsers name the site that a POST comes from. Other clients send no Origin."""
        if b"origin" not in headers or self.is_reviewer(headers):
            return
        origin, host = headers[b"origin"].decode("latin-1"), headers.get(b"host", b"")
        site = origin.partition("://")[2]
        is_own = site == self._public_site or (site == host.decode("latin-1") and self._is_ours(host))
        if not (site and is_own) and origin not in self._settings.cors_origins:
            raise Refusal(403, "A page on another site cannot post feedback.", "CROSS_SITE")

    def _key_number(self, query: bytes, google_key: bytes | None, authorization: bytes) -> int:
        in_query = (b"&" + query).partition(b"&key=")[2].partition(b"&")[0]
        offered = (unquote_to_bytes(in_query.replace(b"+", b" ")), google_key, _bearer(authorization))
        for key in offered:
            if key and (number := self._callers.get(_digest(key))) is not None:
                return number
        if any(offered):
            raise Refusal(401, "API key not valid. Please pass a valid API key.", "API_KEY_INVALID")
        raise Refusal(401, "The request is missing a valid API key.", "API_KEY_MISSING")

    def _is_own_host(self, host: bytes) -> bool:
        try:
            name = (urlsplit(f"//{host.decode()}").hostname or "").removesuffix(".")
            # Only the local network, which --no-auth trusts, can give out a name without a dot, such as a container's.
            is_local = name.endswith(".localhost") or (self._settings.no_auth and "." not in name)
            return is_local or name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _bearer(authorization: bytes) -> bytes:
    scheme, _, token = authorization.partition(b" ")
    return token if scheme.lower() == b"bearer" else b""


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
