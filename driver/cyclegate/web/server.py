"""Starts the web server, which listens only on loopback."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

from waitress.server import create_server

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.web.guard import LOOPBACK, guarded
from cyclegate.web.pages import create_app


def serve(root: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. ``announce`` is called with the URL once the port is open."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise SetupError(
            f"Port {port} can't be used: {error.strerror}. Name another, or leave --port out."
        ) from None
    with listener:
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        server = create_server(
            guarded(create_app(root), token, port),
            sockets=[listener],
            threads=8,
            ident="cyclegate",
            max_request_body_size=limits.MB,
        )
        announce(f"http://{LOOPBACK}:{port}/{token}/")
        server.run()
