"""Converts NumPy arrays to a graph's inputs, and its outputs to arrays."""

from collections.abc import Iterable
from typing import Any

# ONNX's numbers for the element types.
TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}
NAMES = {number: name for name, number in TYPES.items()}


def to_input(name: str, given: Any) -> dict[str, Any]:
    """Returns the fields of a Tensor message, for anything that NumPy can make an array of."""
    import numpy as np

    array = np.asarray(given)
    if array.dtype.name not in TYPES:
        raise TypeError(f"input {name} has the type {array.dtype}, which no graph takes")
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"name": name, "type": TYPES[array.dtype.name], "shape": array.shape, "data": data}


def from_outputs(events: Iterable[Any]) -> dict[str, Any]:
    """Joins the Tensor events of a Run request into arrays, by name and in the graph's order."""
    import numpy as np

    joined: list[tuple[Any, bytearray]] = []
    for tensor in (event.tensor for event in events if event.HasField("tensor")):
        if tensor.HasField("name"):
            joined.append((tensor, bytearray()))
        joined[-1][1].extend(tensor.data)
    arrays = {}
    for tensor, data in joined:
        if NAMES[tensor.type] == "bfloat16":
            # NumPy lacks this type, which is the upper half of a float32.
            array = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            array = np.frombuffer(data, NAMES[tensor.type])
        arrays[tensor.name] = array.reshape(tuple(tensor.shape))
    return arrays
