"""What the server answers. No part of a request is ever joined to a path: names are only looked up."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus
from importlib import resources
from pathlib import PurePath
from typing import Any

import orjson
from pydantic import ValidationError
from tornado.web import Application, HTTPError

from wsiseg.errors import UsageError
from wsiseg.files import printable
from wsiseg.geometry import Box
from wsiseg.results.summary import THUMBNAIL
from wsiseg.viewer import listing, reviewing
from wsiseg.viewer.catalogue import NO_SUCH_SLIDE, Catalogue
from wsiseg.viewer.guard import Guarded, Nothing
from wsiseg.viewer.shown import Json, Map, ShownSlide

CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# A review is answered once it is in the batch's tables, or after this long in a large batch.
TABLES_PATIENCE_S = 1


class Route(Guarded):
    @property
    def catalogue(self) -> Catalogue:
        catalogue: Catalogue = self.settings["catalogue"]
        return catalogue

    def send(self, content: bytes, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        self.write(content)

    def send_json(self, content: Json) -> None:
        self.send(orjson.dumps(content, default=list), "application/json")

    def numbers(self, name: str, count: int | None = None) -> list[int]:
        """An argument that is whole numbers with commas between."""
        try:
            numbers = [int(part) for part in self.get_argument(name, "").split(",") if part]
        except ValueError as error:
            raise HTTPError(HTTPStatus.BAD_REQUEST) from error
        if count not in (None, len(numbers)) or any(abs(number) >= 2**31 for number in numbers):
            raise HTTPError(HTTPStatus.BAD_REQUEST)
        return numbers


class Page(Route):
    def get(self, name: str = "index.html") -> None:
        page = {file.name: file for file in (resources.files("wsiseg.viewer") / "page").iterdir()}
        if name not in page:
            raise HTTPError(HTTPStatus.NOT_FOUND)
        self.settings["on_visit"]()
        self.send(page[name].read_bytes(), f"{CONTENT_TYPES[PurePath(name).suffix]}; charset=utf-8")


class WithoutSlash(Route):
    def get(self) -> None:
        self.redirect(f"{self.request.path}/")


class Batch(Route):
    async def get(self) -> None:
        slides = await asyncio.to_thread(lambda: listing.batch_list(list(self.catalogue.rows().values())))
        name = printable(self.catalogue.results.name)
        self.send_json({"name": name, "slides": slides, "problem": self.settings["tables"].problem})


class Details(Route):
    async def get(self, slide: str) -> None:
        rows = await asyncio.to_thread(self.catalogue.rows)
        if slide not in rows:
            raise UsageError(NO_SUCH_SLIDE)
        self.send_json(await asyncio.to_thread(listing.details, list(rows.values()), list(rows).index(slide)))


class Thumbnail(Route):
    async def get(self, slide: str) -> None:
        path = (await asyncio.to_thread(self.catalogue.row, slide)).folder / THUMBNAIL
        if path.is_symlink() or not path.is_file():
            raise HTTPError(HTTPStatus.NOT_FOUND)
        self.send(await asyncio.to_thread(path.read_bytes), "image/jpeg")


class Review(Route):
    async def put(self, slide: str, version: str) -> None:
        try:
            said = reviewing.Said.model_validate_json(self.request.body)
        except ValidationError as error:
            raise HTTPError(HTTPStatus.BAD_REQUEST) from error
        row = await asyncio.to_thread(self.catalogue.row, slide)
        await asyncio.to_thread(reviewing.record, row, version, said)
        tables: reviewing.Tables = self.settings["tables"]
        await asyncio.wait([asyncio.wrap_future(tables.update())], timeout=TABLES_PATIENCE_S)
        self.send_json(await asyncio.to_thread(reviewing.review_state, row) | {"problem": tables.problem})


class Drawn(Route):
    """A part of the picture. The path starts with the slide's id and its results' version."""

    async def read[T](self, part: Callable[[ShownSlide], T]) -> T:
        def checked() -> T:
            slide, version = self.path_args[:2]
            shown = self.catalogue.shown(slide, version)
            try:
                return part(shown)
            finally:  # The slide or its results may have been replaced meanwhile.
                self.catalogue.shown(slide, version)

        return await asyncio.to_thread(checked)

    def send_map(self, image: Map) -> None:
        self.set_header("X-Facts", json.dumps(image.facts))
        self.send(image.png, "image/png")


class Scene(Drawn):
    async def get(self, *_: str) -> None:
        self.send_json(await self.read(ShownSlide.scene))


class Tile(Drawn):
    async def get(self, _slide: str, _version: str, *place: str) -> None:
        self.send(await self.read(lambda shown: shown.pixels.tile(*map(int, place))), "image/jpeg")


class Colouring(Drawn):
    async def get(self, *_: str) -> None:
        name = self.get_argument("by")
        self.send_json(await self.read(lambda shown: shown.colouring(name)))


class Outlines(Drawn):
    async def get(self, *_: str) -> None:
        box, name = Box(*self.numbers("box", 4)), self.get_argument("by")
        self.send(await self.read(lambda shown: shown.outlines(box, name)), "application/octet-stream")


class Nucleus(Drawn):
    async def get(self, _slide: str, _version: str, number: str) -> None:
        box = Box(*self.numbers("box", 4))
        self.send_json(await self.read(lambda shown: shown.nucleus(int(number), box)))


class Density(Drawn):
    async def get(self, *_: str) -> None:
        name, hidden = self.get_argument("by", None), self.numbers("hide")
        self.send_map(await self.read(lambda shown: shown.density(name, hidden)))


class LeftOut(Drawn):
    async def get(self, *_: str) -> None:
        self.send_map(await self.read(ShownSlide.left_out))


def application(token: str, catalogue: Catalogue, tables: reviewing.Tables, on_visit: Callable[[], Any]) -> Application:
    slide, number = "/slides/([^/]+)", "([0-9]{1,9})"
    drawn = f"{slide}/([0-9a-f-]+)"
    routes = {
        "": WithoutSlash,
        "/": Page,
        "/page/([^/]+)": Page,
        "/batch": Batch,
        slide: Details,
        f"{slide}/thumbnail": Thumbnail,
        f"{drawn}/review": Review,
        f"{drawn}/scene": Scene,
        f"{drawn}/tiles/{number}/{number}/{number}": Tile,
        f"{drawn}/colouring": Colouring,
        f"{drawn}/nuclei": Outlines,
        f"{drawn}/nuclei/{number}": Nucleus,
        f"{drawn}/density": Density,
        f"{drawn}/left-out": LeftOut,
    }
    return Application(
        [(f"/[^/]+{path}", handler) for path, handler in routes.items()],
        default_handler_class=Nothing,
        log_function=lambda _: None,
        token=token,
        catalogue=catalogue,
        tables=tables,
        on_visit=on_visit,
    )
