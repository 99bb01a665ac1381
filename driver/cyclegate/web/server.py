"""The web server. Only the owner's browser may use it, and no other site or local user.

It listens on loopback, and every path starts with a secret token. A cookie wouldn't do, because
browsers also send it to every other port of the host.
"""

import hmac
import secrets
import socket
from collections.abc import Callable, Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response
from waitress.server import create_server

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.web.pages import create_app

_LOOPBACK = "127.0.0.1"
_HEADERS = {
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


def serve(root: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. ``announce`` is called with the URL once the port is open."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise SetupError(
            f"Port {port} can't be used: {error.strerror}. Name another, or leave --port out."
        ) from None
    with listener:
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        app = create_app(root)
        app.after_request(_add_headers)
        server = create_server(
            _guard(app, token, port),
            sockets=[listener],
            threads=8,
            ident="cyclegate",
            max_request_body_size=limits.MB,
        )
        announce(f"http://{_LOOPBACK}:{port}/{token}/")
        server.run()


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _guard(app: WSGIApplication, token: str, port: int) -> WSGIApplication:
    """Wrap an application so that a request with the wrong host, token or origin gets a 403."""

    def answer(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, slash, path = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if refusal := _refusal(environ, port, given, token):
            return Response(refusal, 403, _HEADERS, mimetype="text/plain")(environ, start)
        return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + path}, start)

    return answer


def _refusal(environ: WSGIEnvironment, port: int, given: str, token: str) -> str | None:
    host = environ.get("HTTP_HOST")
    # Any other host name could be another site's, pointed here by DNS rebinding.
    if host not in (f"{_LOOPBACK}:{port}", f"localhost:{port}"):
        return f"Refused: this page answers only as {_LOOPBACK}:{port} or localhost:{port}.\n"
    if not hmac.compare_digest(given.encode(), token.encode()):
        return "Refused: the address changes at each start. Open the one that `serve` printed.\n"
    own_origin = f"http://{host}"
    only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
    if environ.get("HTTP_ORIGIN", own_origin if only_reads else None) != own_origin:
        return "Refused: the request didn't come from this page.\n"
    return None
