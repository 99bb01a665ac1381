"""Access control: only the owner's browser may use the page, and no other site or local user.

The token is the first part of every path, because a cookie would also be sent to every other
port of this host.
"""

import hmac
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, browsers would send our own forms with the Origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(app: WSGIApplication, token: str, port: int) -> WSGIApplication:
    """Wrap an application so that a request with the wrong host, token or origin gets a 403."""

    def answer(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, slash, path = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if refusal := _refusal(environ, port, given, token):
            return Response(refusal, 403, HEADERS, mimetype="text/plain")(environ, start)
        return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + path}, start)

    return answer


def _refusal(environ: WSGIEnvironment, port: int, given: str, token: str) -> str | None:
    host = environ.get("HTTP_HOST")
    # Any other host name could be another site's, pointed here by DNS rebinding.
    if host not in (f"{LOOPBACK}:{port}", f"localhost:{port}"):
        return f"Refused: this page answers only as {LOOPBACK}:{port} or localhost:{port}.\n"
    if not hmac.compare_digest(given.encode(), token.encode()):
        return "Refused: each start has its own address. Open the one that `serve` printed.\n"
    own_origin = f"http://{host}"
    only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
    if environ.get("HTTP_ORIGIN", own_origin if only_reads else None) != own_origin:
        return "Refused: the request didn't come from this page.\n"
    return None
