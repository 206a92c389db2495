#!/usr/bin/env python3
"""Times attention in the forms that models use, beside PyTorch's fastest back end."""

import statistics
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpsmith

Case = tuple[str, list[Tensor], dict[str, Any]]

BACK_ENDS = (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
REPEATS = 4


def microseconds(work: Callable[[], object]) -> float:
    """The GPU's time, in the best of three turns. It is kept busy while the host enqueues."""
    work()
    times = []
    for _ in range(3):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        torch.cuda._sleep(1_000_000 * REPEATS)  # type: ignore[no-untyped-call]
        start.record()
        for _ in range(REPEATS):
            work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / REPEATS)
    return min(times)


def heads(batch: int, tokens: int, count: int, width: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(batch, tokens, count, width, dtype=dtype).transpose(1, 2)


def model_forms(dtype: torch.dtype) -> Iterator[Case]:
    for batch, tokens, width in ((32, 256, 32), (16, 512, 64), (4, 2048, 128)):
        name = f"{batch} x {tokens} tokens of width {width}"
        q, k, v = (heads(batch, tokens, 16, width, dtype) for _ in range(3))
        padding = torch.arange(tokens) < torch.randint(tokens // 4, tokens, (batch, 1, 1, 1))
        yield f"{name}, dense", [q, k, v], {}
        yield f"{name}, padded", [q, k, v], {"mask": padding}
        yield f"{name}, bias", [q, k, v], {"mask": torch.randn(1, 16, tokens, tokens, dtype=dtype)}
        yield f"{name}, causal and grouped", [q, k[:, :4], v[:, :4]], {"causal": True}


def decoding() -> Iterator[Case]:
    for batch, queries, keys in ((1, 1, 4096), (1, 1, 32768), (8, 4, 8192), (32, 1, 4096)):
        q = heads(batch, queries, 32, 128, torch.bfloat16)
        k, v = (heads(batch, keys, 8, 128, torch.bfloat16) for _ in range(2))
        yield f"{batch} x {queries} queries over {keys} keys", [q, k, v], {}


def hard_values() -> Iterator[Case]:
    q, k, v = (heads(16, 512, 16, 64, torch.float32) for _ in range(3))
    massive = torch.where(torch.arange(512)[:, None] == 77, 1e6, 1)
    yield "a massive value token", [q, k, v * massive], {}
    yield "a massive key", [q, k * massive, v], {}
    yield "q and k of magnitude 100", [100 * q, 100 * k, v], {}
    yield "lognormal values", [3 * q, k, (4 * v).exp()], {}
    yield "sharp scores, values half zeros", [12 * q, k, v.relu()], {}
    yield "width 63", [x[..., :63].contiguous() for x in (q, k, v)], {}


def wide() -> Iterator[Case]:
    yield "width 512", [heads(8, 1024, 4, 512, torch.float16) for _ in range(3)], {}


def pytorchs(q: Tensor, k: Tensor, v: Tensor, mask: Any = None, causal: bool = False) -> Tensor:
    grouped = q.shape[1] != k.shape[1]
    return functional.scaled_dot_product_attention(q, k, v, mask, 0, causal, enable_gqa=grouped)


def step(attend: Callable[..., Tensor], case: Case, trains: bool) -> None:
    _, arrays, options = case
    leaves = [x.detach().requires_grad_(trains) for x in arrays]
    output = attend(*leaves, **options)
    if trains:
        torch.autograd.grad(output, leaves, output.detach())


def fastest_of_pytorch(case: Case, trains: bool) -> float:
    times = []
    for back_end in BACK_ENDS:
        with sdpa_kernel(back_end), suppress(RuntimeError):  # It does not have this form.
            times.append(microseconds(partial(step, pytorchs, case, trains)))
    return min(times) if times else microseconds(partial(step, pytorchs, case, trains))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for title, cases, trains in (
        ("FP32 forward", model_forms(torch.float32), False),
        ("FP32 forward and backward", model_forms(torch.float32), True),
        ("FP32 on hard values", hard_values(), False),
        ("BF16 forward", model_forms(torch.bfloat16), False),
        ("BF16 decoding", decoding(), False),
        ("FP16", wide(), False),
    ):
        print(f"\n| {title} | Time, us | vs PyTorch |\n|---|---:|---:|")
        ratios = []
        for case in cases:
            ours = microseconds(partial(step, warpsmith.scaled_dot_attention, case, trains))
            ratios.append(fastest_of_pytorch(case, trains) / ours)
            print(f"| {case[0]} | {ours:.1f} | {ratios[-1]:.2f}x |", flush=True)
        print(f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f}x |")


if __name__ == "__main__":
    main()
