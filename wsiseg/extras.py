"""Optional dependencies."""

import importlib
from types import ModuleType

from wsiseg.errors import WsisegError


def tiatoolbox(module: str, purpose: str) -> ModuleType:
    """Import a part of TIAToolbox, or say what to install for `purpose`."""
    try:
        return importlib.import_module(f"tiatoolbox.{module}")
    except ModuleNotFoundError as error:
        raise WsisegError(
            f"{purpose} needs the extra wsiseg[tiatoolbox]. In wsiseg's source folder, run: pip install '.[tiatoolbox]'"
        ) from error
