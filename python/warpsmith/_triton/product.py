"""The matrix product behind the matmul family.

Deep FP32 products split their operands to FP16 pairs, and add three products of those. Tiles whose
results cannot hide what the split lost are flagged, and done again directly: as three TF32
products of the operands as they are. Small, shallow and 16-bit products are all done directly.
"""

import torch
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsmith._triton.launch import (
    MULTIPROCESSORS,
    Block,
    Pointer,
    Scalar,
    Tiling,
    cdiv,
    device_function,
    has_large_shared_memory,
    kernel,
    larger,
    load,
    scratch,
)
from warpsmith._triton.split import split_operands

# An epilogue is chosen at run time, so that all ops share their compiled kernels.
ADD_BIAS = tl.constexpr(1)
RELU = tl.constexpr(2)
GATED_LEAKY_RELU = tl.constexpr(4)
SWISH = tl.constexpr(8)
SIGMOID = tl.constexpr(16)

UPPER, LOWER = 1, -1

_Ending = tuple[int, int, float]  # The triangle, the epilogue and its scalar.


@device_function
def _place_tile(
    tile: Scalar, m: Scalar, n: Scalar, triangle: Scalar, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tuple[Scalar, Scalar]:
    """Runs down bands of 8 tiles, which share operands in L2. Deep tiles of a triangle go first."""
    down, across = tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS)
    top = tile // (8 * across) * 8
    height = tl.minimum(down - top, 8)
    row, column = top + tile % (8 * across) % height, tile % (8 * across) // height
    row = tl.where(triangle < 0, down - 1 - row, row)
    column = tl.where(triangle > 0, across - 1 - column, column)
    return row * ROWS, column * COLUMNS


@device_function
def _depths(
    top: Scalar,
    left: Scalar,
    k: Scalar,
    triangle: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> tuple[Scalar, Scalar]:
    """The steps along k at which a tile has terms."""
    first = tl.where(triangle > 0, top, tl.where(triangle < 0, left, 0))
    last = tl.where(triangle > 0, left + COLUMNS, tl.where(triangle < 0, top + ROWS, k))
    return first // STEP, tl.cdiv(tl.minimum(last, k), STEP)


@device_function
def _finish(
    z: Block,
    extra_ptr: Pointer,
    out_ptr: Pointer,
    row: Block,
    column: Block,
    m: Scalar,
    n: Scalar,
    triangle: Scalar,
    epilogue: Scalar,
    scalar: Scalar,
) -> None:
    offsets, inside = row.to(tl.int64) * n + column, (row < m) & (column < n)
    if (epilogue & ADD_BIAS) != 0:
        z += load(extra_ptr + column, column < n)
    if (epilogue & RELU) != 0:
        z = larger(z, 0.0)
    if (epilogue & GATED_LEAKY_RELU) != 0:
        z *= load(extra_ptr + offsets, inside)
        z = tl.where(z > 0, z, scalar * z)
    if (epilogue & (SWISH | SIGMOID)) != 0:
        z = tl.where((epilogue & SWISH) != 0, scalar * z, 1.0) * tl.sigmoid(z)
    tl.store(out_ptr + offsets, tl.where(triangle * (column - row) >= 0, z, 0.0), mask=inside)


@device_function
def _direct_tile(
    a_ptr: Pointer,
    b_ptr: Pointer,
    top: Scalar,
    left: Scalar,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    part: Scalar,
    parts: Scalar,
    triangle: Scalar,
    TRANSPOSED: tl.constexpr,
    TRIANGULAR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> tuple[Block, Block, Block]:
    """The sums of every `parts`-th step, and their rows and columns."""
    row, column = (top + tl.arange(0, ROWS))[:, None], (left + tl.arange(0, COLUMNS))[None, :]
    a_rows = a_ptr + row.to(tl.int64) * k
    b_columns = b_ptr + (column.to(tl.int64) * k if TRANSPOSED else column)
    z = tl.zeros((ROWS, COLUMNS), tl.float32)
    first, last = _depths(top, left, k, triangle, ROWS, COLUMNS, STEP)
    for step in range(first + part, last, parts):
        j = step * STEP + tl.arange(0, STEP)
        across, down = j[None, :], j[:, None]
        a = tl.load(a_rows + across, mask=(row < m) & (across < k), other=0.0)
        b_offsets = down if TRANSPOSED else down.to(tl.int64) * n
        b = tl.load(b_columns + b_offsets, mask=(column < n) & (down < k), other=0.0)
        if TRIANGULAR:
            a = tl.where(triangle * (across - row) >= 0, a, tl.zeros_like(a))
            b = tl.where(triangle * (column - down) >= 0, b, tl.zeros_like(b))
        z = tl.dot(a, b, z, input_precision="tf32x3")
    return z, row, column


@kernel("n", "k")
def _direct_kernel(
    a_ptr: Pointer,
    b_ptr: Pointer,
    extra_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    parts: Scalar,
    triangle: Scalar,
    epilogue: Scalar,
    scalar: Scalar,
    TRANSPOSED: tl.constexpr,
    TRIANGULAR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Writes (parts, m, n)."""
    tile, part = tl.program_id(0) // parts, tl.program_id(0) % parts
    top, left = _place_tile(tile, m, n, triangle, ROWS, COLUMNS)
    z, row, column = _direct_tile(
        a_ptr,
        b_ptr,
        top,
        left,
        m,
        n,
        k,
        part,
        parts,
        triangle,
        TRANSPOSED,
        TRIANGULAR,
        ROWS,
        COLUMNS,
        STEP,
    )
    out_ptr += part.to(tl.int64) * m * n
    _finish(z, extra_ptr, out_ptr, row, column, m, n, triangle, epilogue, scalar)


@kernel("n", "k")
def _redo_kernel(
    a_ptr: Pointer,
    b_ptr: Pointer,
    flags_ptr: Pointer,
    extra_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    flag_rows: Scalar,
    flag_columns: Scalar,
    triangle: Scalar,
    epilogue: Scalar,
    scalar: Scalar,
    TRANSPOSED: tl.constexpr,
    TRIANGULAR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Does what lies in flagged tiles. That is mostly nothing, so a few programs share all tiles,
    and each looks at the flags of 128 of its own at once."""
    tiles, programs = tl.cdiv(m, ROWS) * tl.cdiv(n, COLUMNS), tl.num_programs(0)
    lane = tl.arange(0, 128)
    for first in range(tl.program_id(0), tiles, 128 * programs):
        tile = first + lane * programs
        tops, lefts = _place_tile(tl.minimum(tile, tiles - 1), m, n, triangle, ROWS, COLUMNS)
        flag = tops // flag_rows * tl.cdiv(n, flag_columns) + lefts // flag_columns
        waiting = tl.where(tl.load(flags_ptr + flag, mask=tile < tiles, other=0) != 0, tile, tiles)
        for _ in range(tl.sum((waiting < tiles).to(tl.int32), 0)):
            chosen = tl.min(waiting, 0)
            waiting = tl.where(waiting == chosen, tiles, waiting)
            top, left = _place_tile(chosen, m, n, triangle, ROWS, COLUMNS)
            z, row, column = _direct_tile(
                a_ptr,
                b_ptr,
                top,
                left,
                m,
                n,
                k,
                0,
                1,
                triangle,
                TRANSPOSED,
                TRIANGULAR,
                ROWS,
                COLUMNS,
                STEP,
            )
            _finish(z, extra_ptr, out_ptr, row, column, m, n, triangle, epilogue, scalar)


@kernel("n")
def _add_parts_kernel(
    parts_ptr: Pointer,
    extra_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    parts: Scalar,
    triangle: Scalar,
    epilogue: Scalar,
    scalar: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    top, left = _place_tile(tl.program_id(0), m, n, triangle, ROWS, COLUMNS)
    row, column = (top + tl.arange(0, ROWS))[:, None], (left + tl.arange(0, COLUMNS))[None, :]
    z = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, parts, 8):
        for i in tl.static_range(8):
            inside = (row < m) & (column < n) & (first + i < parts)
            z += load(parts_ptr + ((first + i) * m + row) * n + column, inside)
    _finish(z, extra_ptr, out_ptr, row, column, m, n, triangle, epilogue, scalar)


@kernel("n")
def _halves_kernel(
    a_high: Pointer,
    a_low: Pointer,
    b_high: Pointer,
    b_low: Pointer,
    a_facts_ptr: Pointer,
    b_facts_ptr: Pointer,
    flags_ptr: Pointer,
    extra_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    triangle: Scalar,
    epilogue: Scalar,
    scalar: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    top, left = _place_tile(tl.program_id(0), m, n, triangle, ROWS, COLUMNS)
    z = tl.zeros((ROWS, COLUMNS), tl.float32)
    first, last = _depths(top, left, k, triangle, ROWS, COLUMNS, STEP)
    for step in range(first, last):
        a, a_rest = a_high.load([top, step * STEP]), a_low.load([top, step * STEP])
        b, b_rest = b_high.load([left, step * STEP]), b_low.load([left, step * STEP])
        # Tensor cores truncate as they add, so each step's sum leaves them. Doing that every few
        # steps, under an `if`, is not safe: Triton 3.6 then reads the sum before wgmma has ended.
        z += tl.dot(a, b.T, tl.dot(a, b_rest.T, tl.dot(a_rest, b.T)))

    row, column = (top + tl.arange(0, ROWS))[:, None], (left + tl.arange(0, COLUMNS))[None, :]
    small = load(a_facts_ptr + m + row, row < m) + load(b_facts_ptr + n + column, column < n)
    # Each small element is off by 2^-25, times at most 2^15. All may add up to 2^-20 of the result.
    matters = (row < m) & (column < n) & (triangle * (column - row) >= 0)
    doubtful = matters & ~(tl.abs(z) >= small * 2.0**10)
    flag = tl.max(tl.max(doubtful.to(tl.int32), 1), 0)
    if flag != 0:
        # A result that is small as its terms cancel may lose what rounding one step of them would.
        middle = (first + last) // 2 * STEP
        sizes = tl.dot(tl.abs(a_high.load([top, middle])), tl.abs(b_high.load([left, middle])).T)
        flag = tl.max(tl.max((doubtful & ~(sizes >= small * 2.0**14)).to(tl.int32), 1), 0)
    tl.store(flags_ptr + top // ROWS * tl.cdiv(n, COLUMNS) + left // COLUMNS, flag)
    z *= load(a_facts_ptr + row, row < m) * load(b_facts_ptr + column, column < n)
    _finish(z, extra_ptr, out_ptr, row, column, m, n, triangle, epilogue, scalar)


_DIRECT = Tiling(64, 64, 32, warps=4, stages=3)
_DIRECT_TALL = Tiling(128, 64, 32, warps=4, stages=3)
_DIRECT_16_BIT = Tiling(128, 128, 64, warps=8, stages=3)
_LARGE = Tiling(128, 128, 64, warps=8, stages=3)
_SMALL = Tiling(64, 64, 64, warps=4, stages=3)


def _splits(m: int, n: int, k: int, transposed: bool) -> bool:
    """Whether the quicker main loop repays two more launches and a pass over the operands."""
    if min(m, n) < 16 or k < 128:
        return False
    if k > 2048:
        return True
    # wgmma reads TF32 only along k, so the direct kernel is quicker on a transposed b.
    return m * n * k > (2**29 if transposed else 2**27) and (k >= 512 or min(m, n) >= 512)


def _split_tiling(m: int, n: int) -> Tiling:
    fills_gpu = _LARGE.tiles(m, n) > MULTIPROCESSORS // 2
    return _LARGE if fills_gpu and has_large_shared_memory() else _SMALL


def _direct_tiling(m: int, n: int, dtype: torch.dtype) -> Tiling:
    if dtype != torch.float32:
        return _DIRECT_16_BIT
    return _DIRECT_TALL if _DIRECT_TALL.tiles(m, n) >= 2 * MULTIPROCESSORS else _DIRECT


def add_parts(parts: Tensor, out: Tensor, extra: Tensor, ending: _Ending = (0, 0, 0.0)) -> None:
    count, m, n = parts.shape
    programs = cdiv(m, 8) * cdiv(n, 64)
    _add_parts_kernel(programs, parts, extra, out, m, n, count, *ending, ROWS=8, COLUMNS=64)


def multiply(
    a: Tensor,
    b: Tensor,
    out: Tensor,
    m: int,
    n: int,
    k: int,
    *,
    transposed: bool = False,
    triangle: int = 0,
    epilogue: int = 0,
    extra: Tensor | None = None,
    scalar: float = 0.0,
) -> None:
    """out = epilogue(a (m x k) times b), where b is k x n, or n x k if it is `transposed`."""
    if max(m, n, k) > 2**31 - 2**20:
        raise ValueError(f"matmul: m, n and k are {m}, {n} and {k}, but must be under 2^31")
    extra = out if extra is None else extra
    ending = (triangle, int(epilogue), scalar)
    layout = {"TRANSPOSED": transposed, "TRIANGULAR": triangle != 0}
    if a.dtype == torch.float32 and _splits(m, n, k, transposed):
        left, right = split_operands(a, b, m, n, k, transposed, triangle)
        tiling = _split_tiling(m, n)
        flags = scratch(a, tiling.tiles(m, n), dtype=torch.int32)
        _halves_kernel(
            tiling.tiles(m, n),
            *(TensorDescriptor.from_tensor(x, [tiling.rows, tiling.step]) for x in left.halves),
            *(TensorDescriptor.from_tensor(x, [tiling.columns, tiling.step]) for x in right.halves),
            *(left.facts, right.facts, flags, extra, out, m, n, k, *ending),
            **tiling.constants,
        )
        _redo_kernel(
            min(_DIRECT.tiles(m, n), 2 * MULTIPROCESSORS),
            *(a, b, flags, extra, out, m, n, k, tiling.rows, tiling.columns, *ending),
            **layout | _DIRECT.constants,
        )
        return
    tiling = _direct_tiling(m, n, a.dtype)
    tiles = tiling.tiles(m, n)
    # Few tiles are cut along k, so that they still fill the GPU.
    parts = min(2 * MULTIPROCESSORS // max(tiles, 1), k // (2 * tiling.step))
    if parts < 2:
        _direct_kernel(tiles, a, b, extra, out, m, n, k, 1, *ending, **layout | tiling.constants)
        return
    sums = scratch(a, parts, m, n)
    _direct_kernel(
        tiles * parts,
        *(a, b, extra, sums, m, n, k, parts, triangle, 0, 0.0),
        **layout | tiling.constants,
    )
    add_parts(sums, out, extra, ending)
