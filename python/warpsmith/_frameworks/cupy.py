"""CuPy's arrays, on its current stream for their device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy

from warpsmith._ops.registry import Op


def _dense(array: Any) -> Any:
    return array if array.flags.c_contiguous else array.copy(order="C")


def _capsule(array: Any) -> Any:
    # The op runs on CuPy's own stream, so -1 says that there is nothing to wait for.
    return array.__dlpack__(stream=-1)


def _run(op: Op, *arguments: Any) -> Any:
    arguments = op.checked(arguments, cupy.ndarray, "a CuPy array")
    first = arguments[0]
    device = first.device
    for i in op.arrays:
        if arguments[i] is not None and arguments[i].device.id != device.id:
            raise ValueError(
                f"{op.name}: {op.parameters[i]} is on cuda:{arguments[i].device.id}, "
                f"but {op.parameters[0]} is on cuda:{device.id}"
            )
    with device:
        outputs = [
            cupy.empty(shape, first.dtype if dtype is None else dtype)
            for shape, dtype in op.outputs(arguments)
        ]
        capsules = op.with_arrays(arguments, lambda x: _capsule(x if op.strided else _dense(x)))
        op.launch(capsules, list(map(_capsule, outputs)), cupy.cuda.get_current_stream().ptr)
    return op.returned(outputs)


def bind(op: Op) -> Callable[..., Any]:
    return partial(_run, op)
