"""What is known of a GPU without having one."""

import ctypes
import functools
import re
from collections.abc import Iterable

from warpsmith._aot.tables import Error, shown

DEFAULT_ARCHITECTURES = [80, 90]
FALLBACK_ARCHITECTURE = 80
"""Later targets end in "a" from sm_90 on, and no other GPU takes their PTX."""
THOR = (101, 110)
"""One GPU, as the drivers before CUDA 13 and since name it."""
TENSOR_MEMORY_COLUMNS = 512

_NAMED = {"orin": (87,), "thor": THOR}
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 120: 99, 121: 99}
_SM_COUNTS = {80: 108, 86: 84, 87: 16, 89: 128, 90: 132, 101: 20, 110: 20, 120: 170, 121: 48}


def shared_memory(architecture: int) -> int:
    """The most bytes for one block."""
    return _SHARED_KIB.get(architecture, 227) * 1024


def typical_sm_count(architecture: int) -> int:
    return _SM_COUNTS.get(architecture, 148)


def architectures(values: Iterable[object]) -> list[int]:
    found: set[int] = set()
    for text in (part.strip() for value in values for part in re.split("[,;]", str(value))):
        if text.lower() in _NAMED:
            found.update(_NAMED[text.lower()])
        elif match := re.fullmatch(r"(?:sm_?)?([89][0-9]|1[0-9][0-9])a?", text.lower()):
            found.add(int(match[1]))
        else:
            raise Error(
                f"arch has {shown(text)}, but must be sm_80 or later, as sm_90, orin or thor"
            )
    if not found:
        raise Error("arch is empty")
    return sorted(found)


@functools.cache
def is_present() -> bool:
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    except (OSError, AttributeError):
        return False
    return not failed and count.value > 0
