"""Quantisation, bit for bit, against ml_dtypes and torchao, which share no code with warpsmith.

Each test runs on the PyTorch references, which the judge's own are checked against, and on
the library if there is a GPU.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ml_dtypes = pytest.importorskip("ml_dtypes")
torch = pytest.importorskip("torch")

from warpsmith._reference.quant import REFERENCES  # noqa: E402

LIBRARY = Path(__file__).parents[2] / "build/lib/libwarpsmith.so"
ELEMENTS = {4: ml_dtypes.float4_e2m1fn, 8: ml_dtypes.float8_e4m3fn}
Run = Callable[..., list[np.ndarray]]


def run_form(op: str, inputs: list[np.ndarray], like: list[np.ndarray], *sf_g: float) -> Any:
    results = REFERENCES[op](*map(torch.from_numpy, inputs), *sf_g)
    results = results if isinstance(results, tuple) else (results,)
    return [got.numpy().reshape(want.shape) for got, want in zip(results, like, strict=True)]


def run_library(op: str, inputs: list[np.ndarray], like: list[np.ndarray], *sf_g: float) -> Any:
    library = ctypes.CDLL(str(LIBRARY))
    given = [torch.from_numpy(array).cuda() for array in inputs]
    outputs = [torch.from_numpy(np.full_like(array, 0x9B)).cuda() for array in like]
    dense = like[0] if op.endswith("dequantize") else inputs[0]
    getattr(library, "warpsmith_solution_" + op.replace("-", "_"))(
        *(ctypes.c_void_p(tensor.data_ptr()) for tensor in given),
        *map(ctypes.c_float, sf_g),
        *(ctypes.c_void_p(tensor.data_ptr()) for tensor in outputs),
        *map(ctypes.c_size_t, dense.shape),
    )
    return [tensor.cpu().numpy() for tensor in outputs]


@pytest.fixture(params=["form", "library"])
def run(request: pytest.FixtureRequest) -> Run:
    if request.param == "form":
        return run_form
    if not torch.cuda.is_available() or not LIBRARY.exists():
        pytest.skip("no GPU, or the library is not built")
    return run_library


def check(
    run: Run, op: str, inputs: list[np.ndarray], want: list[np.ndarray], *sf_g: float
) -> None:
    for got, wanted in zip(run(op, inputs, want, *sf_g), want, strict=True):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def encode(x: np.ndarray, bits: int) -> np.ndarray:
    largest = float(ml_dtypes.finfo(ELEMENTS[bits]).max)
    codes = np.clip(x, -largest, largest).astype(ELEMENTS[bits]).view(np.uint8)
    return codes if bits == 8 else codes[:, 0::2] | codes[:, 1::2] << 4


def decode(q: np.ndarray, bits: int) -> np.ndarray:
    codes = q if bits == 8 else np.stack([q & 15, q >> 4], -1).reshape(len(q), -1)
    return codes.view(ELEMENTS[bits]).astype(np.float32)


def swizzle(scales: np.ndarray) -> np.ndarray:
    r, c = np.indices(scales.shape)
    tiles = (scales.shape[1] + 3) // 4
    out = np.zeros((len(scales) + 127) // 128 * tiles * 512, np.uint8)
    out[(r // 128 * tiles + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4] = scales
    return out


def pinned(values: np.ndarray, pin: float, block: int) -> np.ndarray:
    """One row of blocks that each start with `pin`."""
    rest = np.pad(values, (0, -len(values) % (block - 1))).reshape(-1, block - 1)
    return np.insert(rest, 0, pin, axis=1).reshape(1, -1)


def codes_and_ties(bits: int, exponents: range) -> np.ndarray:
    """Every value, every tie and both neighbours of each, in a row for each scale."""
    values = np.arange(2 ** (bits - 1), dtype=np.uint8).view(ELEMENTS[bits]).astype(np.float32)
    values = values[np.isfinite(values)]
    ties = values + np.diff(values, append=2 * values[-1] - values[-2]) / 2
    marks = np.concatenate([values, ties])
    marks = np.concatenate([marks, np.nextafter(marks, -1), np.nextafter(marks, 1000)])
    row = pinned(np.concatenate([marks, -marks]), values[-1], 32)
    return np.ldexp(row, np.array(exponents)[:, None])


def every_byte() -> tuple[np.ndarray, np.ndarray]:
    """Rows of every byte of codes, and a column of every scale."""
    codes = np.arange(256, dtype=np.uint8)
    return np.tile(codes, (256, 1)), codes[:, None]


@pytest.mark.parametrize(("bits", "top"), [(4, 2), (8, 8)])
def test_mx_quantize_on_every_code_tie_and_scale(run: Run, bits: int, top: int) -> None:
    exponents = range(-140, 128 - top)
    x = codes_and_ties(bits, exponents)
    used = np.maximum(exponents, -127)[:, None]
    scales = np.broadcast_to(used + 127, (len(x), x.shape[1] // 32)).astype(np.uint8)
    check(run, f"mxfp{bits}-quantize", [x], [encode(np.ldexp(x, -used), bits), scales.copy()])


@pytest.mark.parametrize("bits", [4, 8])
def test_mx_quantize_agrees_with_torchao(run: Run, bits: int) -> None:
    mx_tensor = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    random = np.random.default_rng(1)
    ties = codes_and_ties(bits, range(-100, 100))
    noise = random.standard_normal(ties.shape) * 10 ** random.uniform(-25, 25, (len(ties), 1))
    x = np.concatenate([ties, noise.astype(np.float32)])
    element = torch.float4_e2m1fn_x2 if bits == 4 else torch.float8_e4m3fn
    scales, q = (
        t.view(torch.uint8).numpy() for t in mx_tensor.to_mx(torch.from_numpy(x), element, 32)
    )
    check(run, f"mxfp{bits}-quantize", [x], [q, scales.reshape(len(x), -1)])


@pytest.mark.parametrize("sf_g", [1.0, 2688.0, 0.041015625, 1234.567])
def test_nvfp4_quantize_on_every_half(run: Run, sf_g: float) -> None:
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    random = np.random.default_rng(2)
    # Every FP16 value as a block's largest, then every one up to 6 in blocks whose largest is 6.
    led = (halves[:, None] * random.uniform(-1, 1, (len(halves), 16))).astype(np.float16)
    led[:, 5] = halves
    small = halves[halves <= 6]
    x = np.append(led, pinned(np.concatenate([small, -small]), 6, 16))
    x = np.pad(x, (0, -len(x) % 112)).reshape(-1, 112)

    one, factor = np.float32(1), np.float32(sf_g)
    largest = np.abs(x).reshape(len(x), -1, 16).max(-1).astype(np.float32)
    scales = encode(factor * (largest * (one / 6)), 8)
    with np.errstate(divide="ignore"):
        multipliers = np.where(scales == 0, 0, one / (decode(scales, 8) * (one / factor)))
    q = encode(x * multipliers.repeat(16, 1), 4)
    check(run, "nvfp4-quantize", [x], [q, swizzle(scales)], sf_g)


@pytest.mark.parametrize("bits", [4, 8])
def test_mx_dequantize_on_every_code_and_scale(run: Run, bits: int) -> None:
    q, scales = every_byte()
    with np.errstate(over="ignore"):
        want = decode(q, bits) * scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    check(run, f"mxfp{bits}-dequantize", [q, scales.repeat(64 // bits, 1)], [want])


@pytest.mark.parametrize("sf_g", [1.0, 2688.0, 3e38])
def test_nvfp4_dequantize_on_every_code_and_scale(run: Run, sf_g: float) -> None:
    q, scales = every_byte()
    want = decode(q, 4) * (decode(scales, 8) * (np.float32(1) / np.float32(sf_g)))
    check(run, "nvfp4-dequantize", [q, swizzle(scales.repeat(32, 1))], [want], sf_g)


def test_nvfp4_keeps_a_tensor_of_zeros_whose_factor_is_infinite(run: Run) -> None:
    q, scales = np.zeros((3, 16), np.uint8), np.zeros(512, np.uint8)
    check(run, "nvfp4-quantize", [np.zeros((3, 32), np.float16)], [q, scales], np.inf)
    check(run, "nvfp4-dequantize", [q, scales], [np.zeros((3, 32), np.float32)], np.inf)
