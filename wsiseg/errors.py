"""The errors that wsiseg raises on purpose. Each message names the file, the cause and the remedy."""


class WsisegError(Exception):
    """A problem that the user can put right."""


class UsageError(WsisegError):
    """The command, its settings or its manifest are wrong, so no slide was tried."""


class WorkerError(WsisegError):
    """A worker is unfit for the run, so no slide can be trusted to it."""


class SlideError(WsisegError):
    """One slide, or a file that belongs to it, cannot be used."""


class UnreadableRegionError(SlideError):
    """The slide opens, but some of its pixels cannot be decoded."""


def without_name(message: str, slide: str) -> str:
    """A message for a place where its slide is named already."""
    return message.removeprefix(f"{slide}: ").removeprefix(f"{slide.rpartition('/')[2]}: ")
