"""Finds, types and measures every nucleus in whole-slide images. docs/python.md describes what is exported here."""

from typing import TYPE_CHECKING, Any

from wsiseg.errors import SlideError, UsageError, WsisegError

if TYPE_CHECKING:
    from wsiseg.api import Result, Segmentation, open_result, run, segment

__version__ = "0.3.0"
__all__ = ["Result", "Segmentation", "SlideError", "UsageError", "WsisegError", "open_result", "run", "segment"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `wsiseg --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'wsiseg' has no attribute {name!r}")
    from wsiseg import api

    return getattr(api, name)
