"""Accounts for every parameter of a compiled kernel, so that none can surprise the first launch."""

from collections.abc import Mapping
from typing import Any

from warpsmith._aot import ptx
from warpsmith._aot.signature import SIZES, Argument, flattened
from warpsmith._aot.tables import Error, Json

HIDDEN = ("global_scratch", "profile_scratch")
_DRIVER_TYPES = {8: 10, 9: 8, 10: 9}
"""Triton numbers TMA's element types as the device does, and the driver has these otherwise."""


def _descriptor(own: list[Json], argument: Argument, tma: Json | None, flags: int) -> list[Json]:
    """`own` are its address, extents and strides."""
    first, *rest = own
    if tma is None:  # Without TMA it is a pointer, with the extents and strides twice.
        wide = [part | {"size": 8, "widened": True} for part in rest]
        settings = [("padding", argument.nan), ("round_to_tf32", False)][:flags]
        fixed = [
            {"name": f"{first['name']}.{key}", "size": 1, "constant": int(value)}
            for key, value in settings
        ]
        return [first, *wide, *fixed, *rest]
    if tma["fp4_padded"]:
        raise Error(f"{first['name']} holds padded FP4, which a host descriptor cannot here")
    encoding = {
        "type": _DRIVER_TYPES.get(tma["elem_type"], tma["elem_type"]),
        "swizzle": tma["swizzle"],
        "tile": list(tma["block_size"]),
        "nan": argument.nan,
    }
    return [first | {"size": 128, "map": encoding}, *rest]


def _expected(
    made: Any, arguments: Mapping[str, Argument], dtypes: Mapping[str, str], flags: int
) -> list[Json]:
    maps = iter(getattr(made, "tensordesc_meta", None) or [])
    places = list(flattened(arguments))
    parameters: list[Json] = []
    for name, argument in arguments.items():
        own = [
            {
                "name": n,
                "size": 8 if a.pointer else SIZES[a.dtype(dtypes)],
                "argument": places.index(n),
            }
            for n, a in flattened({name: argument}).items()
            if a.hint != 1
        ]
        parameters += _descriptor(own, argument, next(maps, None), flags) if argument.tile else own
    return parameters + [
        {
            "name": name,
            "size": 8,
            "scratch_size": getattr(made, f"{name}_size") or 0,
            "scratch_alignment": getattr(made, f"{name}_align") or 1,
        }
        for name in HIDDEN
    ]


def listed(
    code: str, made: Any, arguments: Mapping[str, Argument], dtypes: Mapping[str, str]
) -> list[Json]:
    """`made` is Triton's metadata. Each "argument" is an index into the flattened arguments."""
    sizes = ptx.parameter_sizes(code, made.name)
    for flags in (1, 2):  # Those of a descriptor without TMA, in Triton 3.6 and in 3.9.
        parameters = _expected(made, arguments, dtypes, flags)
        if sizes == (expected := [p["size"] for p in parameters]):
            return parameters
    raise Error(
        f"this Triton gave the kernel parameters of {sizes} bytes, "
        f"but its arguments and scratch pointers have {expected}"
    )
