"""OpenVINO, imported without its telemetry.

`import openvino` also imports its model converter, which reports that import to an analytics service.
wsiseg does not use the converter, so it is hidden for the length of the import.
"""

import sys

_CONVERTER = "openvino.tools.ovc"
_hidden = _CONVERTER not in sys.modules
if _hidden:
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
try:
    import openvino
    from openvino import opset13 as ops
finally:
    if _hidden:
        del sys.modules[_CONVERTER]

__all__ = ["openvino", "ops"]
