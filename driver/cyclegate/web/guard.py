"""Who may use the page: the owner's own browser, and no other site or user of the machine.

The token leads every path. A cookie would be sent to every other port of this host as well.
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
    def answer(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, slash, path = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if objection := _objection(environ, port, given, token):
            return Response(objection, 403, HEADERS, mimetype="text/plain")(environ, start)
        return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + path}, start)

    return answer


def _objection(environ: WSGIEnvironment, port: int, given: str, token: str) -> str | None:
    host = environ.get("HTTP_HOST")
    # Another name that leads here is another site's, by DNS rebinding.
    if host not in (f"{LOOPBACK}:{port}", f"localhost:{port}"):
        return f"Refused: this page answers only as {LOOPBACK}:{port} or localhost:{port}.\n"
    if not hmac.compare_digest(given.encode(), token.encode()):
        return "Refused: each start has its own address. Open the one that `serve` printed.\n"
    ours = f"http://{host}"
    only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
    if environ.get("HTTP_ORIGIN", ours if only_reads else None) != ours:
        return "Refused: the request didn't come from this page.\n"
    return None
