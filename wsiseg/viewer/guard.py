"""What every request must pass, and the headers of every answer. Slides are patient data."""

import logging
import secrets
from http import HTTPStatus
from types import TracebackType
from typing import Any

from tornado.web import HTTPError, RequestHandler

from wsiseg.errors import UsageError, WsisegError
from wsiseg.files import printable
from wsiseg.results.source import SlideChangedError

# With any port, since an SSH tunnel may start at another. A page that points its own name at loopback is refused.
HOST_NAMES = ("127.0.0.1", "localhost", "[::1]")
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger("wsiseg")


class Guarded(RequestHandler):
    """The token is the first part of every path. In a cookie it would go to every other port of this machine."""

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        request = self.request
        if "Host" not in request.headers or request.host_name not in HOST_NAMES:
            raise HTTPError(HTTPStatus.FORBIDDEN)
        token = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(token.encode(), self.settings["token"].encode()):
            raise HTTPError(HTTPStatus.FORBIDDEN)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        if isinstance(error, SlideChangedError):
            status, message = HTTPStatus.CONFLICT, str(error)
        elif isinstance(error, WsisegError):
            status = HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            message = str(error)
        elif isinstance(error, OSError):
            status, message = HTTPStatus.INTERNAL_SERVER_ERROR, f"{error}. Check its permissions and the free space."
        elif (status := HTTPStatus(status_code)) == HTTPStatus.FORBIDDEN:
            message = "Open the whole address that `wsiseg view` printed. It is new each time."
        else:
            message = f"{status.phrase}."
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(printable(message))

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        """Only what the page cannot explain, and without the address, which holds the token."""
        if not isinstance(value, HTTPError | WsisegError | OSError):
            log.error("The viewer met an unexpected error.", exc_info=value)


class Nothing(Guarded):
    def prepare(self) -> None:
        super().prepare()
        raise HTTPError(HTTPStatus.NOT_FOUND)
