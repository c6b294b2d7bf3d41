"""A network as a list of steps in int8, which a model file carries so that running it needs no torch."""

from typing import Literal

from pydantic import BaseModel, TypeAdapter

Operation = Literal["input", "convolve", "add", "join", "double", "pool", "unpool", "maps", "features"]


class Step(BaseModel, frozen=True):
    """`inputs` are the places of earlier steps. A result with a `limit` is rounded to bytes from 0 to that.

    `convolve` names its layers in the model's file. `join` concatenates channels. `unpool` takes what is to be
    spread, then what was pooled. `maps` and `features` are outputs.
    """

    operation: Operation
    inputs: tuple[int, ...] = ()
    limit: float | None = None
    convolution: str | None = None
    batch_norm: str | None = None
    stride: int = 1


Program = list[Step]
PROGRAM = TypeAdapter(Program)
