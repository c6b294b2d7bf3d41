"""A viewer's server on a thread of this process, and a client for it."""

import asyncio
import http.client
import json
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import cv2
import numpy as np

from wsiseg.viewer.server import Server


class Served:
    def __init__(self, address):
        self.address, self.port, self.root = address, urlsplit(address).port, urlsplit(address).path

    def request(self, path, method="GET", body=None, **headers):
        """(status, content, headers). The path is sent as it is, after the token unless it starts with a slash."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path if path.startswith("/") else self.root + path, body, headers)
        with connection.getresponse() as response:
            answer = response.status, response.read(), response.headers
        connection.close()
        return answer

    def get(self, path):
        status, content, headers = self.request(path)
        assert status == 200, content
        if headers["Content-Type"].startswith("image/"):
            return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
        return json.loads(content) if "json" in headers["Content-Type"] else content

    def slide(self, name):
        """The path below which a slide's picture is served."""
        [listed] = (slide for slide in self.get("batch")["slides"] if slide["name"] == name)
        return f"slides/{listed['id']}/{listed['version']}/"

    def review(self, name, verdict, note=""):
        return self.request(self.slide(name) + "review", "PUT", json.dumps({"verdict": verdict, "note": note}))


@contextmanager
def serving(results):
    server, loop = Server(results), asyncio.new_event_loop()
    task = loop.create_task(server.serve())

    def serve():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        loop.run_until_complete(loop.shutdown_default_executor())
        loop.close()

    (thread := threading.Thread(target=serve)).start()
    try:
        yield Served(server.address)
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
