"""What the model says of each nucleus."""

import numpy as np

from wsiseg.measurements.inputs import Values, Window


def confidence(window: Window) -> Values:
    return {"confidence": window.found.confidence[window.chosen]}


def cell_type(window: Window) -> Values:
    """The likeliest type and its probability; nothing from a model without types."""
    if window.found.types is None:
        return {}
    probabilities = window.found.types[window.chosen]
    names = np.array(window.types, object)
    return {"cell_type": names[probabilities.argmax(1)], "cell_type_probability": probabilities.max(1)}
