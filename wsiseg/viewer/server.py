"""Listening on loopback, and opening the browser."""

import asyncio
import os
import secrets
import sys
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from wsiseg.errors import UsageError
from wsiseg.results.ledger import require_results
from wsiseg.viewer.catalogue import Catalogue
from wsiseg.viewer.reviewing import Tables
from wsiseg.viewer.routes import application

LOOPBACK = "127.0.0.1"
LARGEST_REQUEST_BYTES = 1 << 17


class Server:
    """It has its port and its `address` from the start, and answers while `serve` runs. Port 0 is any free one."""

    def __init__(self, results: Path, port: int = 0) -> None:
        require_results(results)
        try:
            self._sockets = bind_sockets(port, LOOPBACK)
        except OSError as error:
            raise UsageError(f"--port {port}: {error.strerror}. Choose another port, or leave --port out.") from error
        self._results, self._token = results.resolve(), secrets.token_hex(16)
        self._launcher: Path | None = None
        self.port: int = self._sockets[0].getsockname()[1]
        self.address = f"http://{LOOPBACK}:{self.port}/{self._token}/"

    async def serve(self) -> None:
        """Until cancelled. Reviews that have yet to reach the batch's tables are written first."""
        catalogue, tables = Catalogue(self._results), Tables(self._results)
        routes = application(self._token, catalogue, tables, self._remove_launcher)
        server = HTTPServer(routes, max_body_size=LARGEST_REQUEST_BYTES)
        server.add_sockets(self._sockets)
        try:
            await asyncio.to_thread(_warm_up, catalogue)
            await asyncio.Event().wait()
        finally:
            self._remove_launcher()
            server.stop()
            await server.close_all_connections()
            tables.finish()
            catalogue.close()

    def open_browser(self) -> None:
        """Through a private file that leads on to the address, since other users can read a command line."""
        if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
            return  # A text browser would take over the terminal.
        # The address has been printed, so nothing is lost if this fails. A browser in a sandbox cannot read /tmp.
        with suppress(OSError):
            handle, name = tempfile.mkstemp(".html", "wsiseg-view-", Path.home())
            self._launcher = Path(name)
            with open(handle, "w", encoding="utf-8") as file:
                file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={self.address}">')
            threading.Thread(target=webbrowser.open, args=[self._launcher.as_uri()], daemon=True).start()

    def _remove_launcher(self) -> None:
        if self._launcher:
            self._launcher.unlink(missing_ok=True)
            self._launcher = None


def _warm_up(catalogue: Catalogue) -> None:
    """Use the time that a browser takes to start. Arrow imports pandas with its first array, if that is installed."""
    catalogue.rows()
    pa.array([0])
