"""Optional dependencies."""

import importlib
from types import ModuleType

from wsiseg.errors import WsisegError


def optional(module: str, purpose: str) -> ModuleType:
    """Import a module of the extra that is named after its package, or say what to install for `purpose`."""
    extra = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise WsisegError(
            f"{purpose} needs the extra wsiseg[{extra}]. In wsiseg's source folder, run: pip install '.[{extra}]'"
        ) from error


def tiatoolbox(module: str, purpose: str) -> ModuleType:
    return optional(f"tiatoolbox.{module}", purpose)
