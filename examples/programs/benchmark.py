"""Times whole PyTorch programs in FP32, under warpsmith.enable() and in TF32, with their errors.

    pip install transformers gpytorch e3nn
    python examples/programs/benchmark.py [PROGRAM ...]

A time is the median of the turns, which the three take in rotation. A training step includes AdamW.
An error is the norm of the difference from the same program in FP64, over that program's norm: of
the output in inference, and of all gradients in training.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from programs import PROGRAMS, TRANSFORMERS, Program, build
from torch import Tensor

import warpsmith


@contextmanager
def tf32() -> Iterator[None]:
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


MODES: dict[str, Callable[[], AbstractContextManager[None]]] = {
    "PyTorch": nullcontext,
    "warpsmith": warpsmith.enabled,
    "TF32": tf32,
}


def milliseconds(program: Program, turns: int) -> dict[str, float]:
    # With a rate of 0 the step does all its work, and every turn sees the same weights.
    optimizer = torch.optim.AdamW(program.model.parameters(), lr=0, fused=True)
    times: dict[str, list[float]] = {name: [] for name in MODES}
    for _ in range(1 + turns):
        for name, mode in MODES.items():
            with mode():
                torch.cuda.synchronize()
                start = time.perf_counter()
                program.run(optimizer)
                torch.cuda.synchronize()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def errors(program: Program) -> dict[str, float]:
    """This leaves the program in FP64."""

    def squared_norm(parts: Iterator[Tensor]) -> float:
        return sum(torch.linalg.vector_norm(part).item() ** 2 for part in parts)

    results = {}
    for name, mode in MODES.items():
        with mode():
            results[name] = [part.clone() for part in program.run()]
    program.widen()
    exact = program.run()
    size = squared_norm(iter(exact))
    return {
        name: (squared_norm(x - y for x, y in zip(parts, exact, strict=True)) / size) ** 0.5
        for name, parts in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--summary", action="store_true", help="say which products were taken")
    options = parser.parse_args()
    if unknown := [name for name in options.programs if name not in PROGRAMS]:
        parser.error(f"there is no program named {unknown[0]}; choose from {', '.join(PROGRAMS)}")
    if options.turns < 1:
        parser.error("--turns must be 1 or more")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    # Otherwise cuDNN works in TF32, whose error would hide that of the products.
    torch.backends.cudnn.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Program | PyTorch, ms | warpsmith | TF32 | PyTorch's error | warpsmith's | TF32's |")
    print("|---|" + "---:|" * 6)
    gains = []
    for name in options.programs or PROGRAMS:
        try:
            program = build(name, "cuda")
        except ModuleNotFoundError as missing:
            print(f"| {name} | needs {missing.name} |")
            continue
        base, ours, rounded = milliseconds(program, options.turns).values()
        cells = [name, f"{base:.1f}", f"{base / ours:.2f}x", f"{base / rounded:.2f}x"]
        cells += [f"{error:.1e}" for error in errors(program).values()]
        print(f"| {' | '.join(cells)} |", flush=True)
        if options.summary:
            print(warpsmith.summary(reset=True))
        if name.startswith(TRANSFORMERS):
            gains.append((base / ours, base / rounded))
        del program
    if gains:
        ours, rounded = map(statistics.geometric_mean, zip(*gains, strict=True))
        print(f"| Geometric mean of the transformers | | {ours:.2f}x | {rounded:.2f}x | | | |")


if __name__ == "__main__":
    main()
