"""What a user may choose about a run."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from warpsmith._judge import ProblemError

Record = dict[str, Any]

DTYPES = ("f32", "f16", "bf16")
PRECISIONS = ("f32", "tf32", "f16", "bf16")
# As PyTorch, CUDA, cuBLAS and cuDNN say it.
OUT_OF_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED")


def parse_size(text: str, what: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15})([kmg]?)", text.strip().lower())
    if not found or int(found[1]) == 0:
        raise ProblemError(f"{what} is {text!r}, but must be a positive number such as 4096 or 64m")
    return int(found[1]) << {"": 0, "k": 10, "m": 20, "g": 30}[found[2]]


@dataclass(frozen=True)
class Settings:
    """The fields are the command line's options."""

    timed: bool = True
    seed: int = field(default_factory=lambda: secrets.randbits(32))
    dtype: str = "f32"
    precision: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)
    fit: int | None = None
    full: bool = False
    official: bool = False
    timeout: float = 10
    dump: str = ""
    kernels: bool = False
    profiler: str = ""  # The path of ncu, for --profile.

    def __post_init__(self) -> None:
        def require(holds: bool, name: str, wanted: str) -> None:
            if not holds:
                raise ProblemError(f"{name} is {getattr(self, name)!r}, but must be {wanted}")

        require(self.dtype in DTYPES, "dtype", "f32, f16 or bf16")
        require(self.precision in (None, *PRECISIONS), "precision", "f32, tf32, f16 or bf16")
        require(type(self.seed) is int and 0 <= self.seed < 2**64, "seed", "from 0 to 2^64 - 1")
        require(0 < self.timeout <= 1e6, "timeout", "above 0 and at most 1e6 seconds")
        require(self.fit is None or self.fit > 0, "fit", "a positive number of bytes")
        whole = all(type(it) is int and it > 0 for it in self.sizes.values())
        require(whole, "sizes", "positive whole numbers by name")
        if self.full and self.fit:
            raise ProblemError("--full keeps the suite's sizes, so it does not go with --fit")
        if self.official and self.precision:
            raise ProblemError("--official has the suite's own precision, so it takes no other")
