"""Rewrites each element from a statistic of its line.

A statistic is a pair of numbers with a count. One function merges statistics along a tile's lines,
and an element is a statistic of count 1, so the same function serves elements and parts of lines.
A line that fits in registers is read once. A longer one is measured in parts, and read again.
"""

from dataclasses import dataclass
from typing import Any

import triton.language as tl
from torch import Tensor

from warpsmith._triton.launch import (
    Block,
    Pointer,
    Scalar,
    at_least,
    cdiv,
    device_function,
    kernel,
    load,
    scratch,
)
from warpsmith._triton.lines import Lines, tile_elements, tile_lines

_MERGED_AT_ONCE = 512


@device_function
def _merge_elements(
    x: Block, inside: Block, TERM: tl.constexpr, MERGE: tl.constexpr
) -> tuple[Block, Block, Block]:
    first, second = TERM(x)
    first, second, count = MERGE(first, second, inside.to(tl.float32))
    return first, second, count


@device_function
def _merge_parts(
    parts_ptr: Pointer, part: Block, inside: Block, MERGE: tl.constexpr
) -> tuple[Block, Block, Block]:
    at = parts_ptr + 3 * part
    first, second, count = MERGE(load(at, inside), load(at + 1, inside), load(at + 2, inside))
    return first, second, count


@device_function
def _store_part(at: Pointer, first: Block, second: Block, count: Block, exists: Block) -> None:
    tl.store(at, first, mask=exists)
    tl.store(at + 1, second, mask=exists)
    tl.store(at + 2, count, mask=exists)


@kernel("pitch")
def _measure_kernel(
    x_ptr: Pointer,
    parts_ptr: Pointer,
    outer: Scalar,
    length: Scalar,
    pitch: Scalar,
    groups: Scalar,
    parts: Scalar,
    TERM: tl.constexpr,
    MERGE: tl.constexpr,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Writes (groups, parts, 3). Lines that are `groups` apart share their statistic."""
    steps = tl.cdiv(length.to(tl.int64), SPAN).to(tl.int32)
    tile, step = tl.program_id(0) // steps, tl.program_id(0) % steps
    line, exists, start = tile_lines(tile, outer, length, pitch, LINES, COLUMNS)
    j = step.to(tl.int64) * SPAN + tl.arange(0, SPAN)
    offsets, inside = tile_elements(exists, start, j, length, pitch, COLUMNS)
    first, second, count = _merge_elements(load(x_ptr + offsets, inside), inside, TERM, MERGE)
    part = line % groups * parts + line // groups * steps + step
    _store_part(parts_ptr + 3 * part, first, second, count, exists)


@kernel(wide_loads=False)
def _merge_kernel(
    parts_ptr: Pointer,
    fewer_ptr: Pointer,
    groups: Scalar,
    parts: Scalar,
    MERGE: tl.constexpr,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    fewer = tl.cdiv(parts, SPAN)
    tile, step = tl.program_id(0) // fewer, tl.program_id(0) % fewer
    group, exists, start = tile_lines(tile, groups, parts, parts, LINES, False)
    j = step * SPAN + tl.arange(0, SPAN)
    part, inside = tile_elements(exists, start, j, parts, parts, False)
    first, second, count = _merge_parts(parts_ptr, part, inside, MERGE)
    _store_part(fewer_ptr + 3 * (group * fewer + step), first, second, count, exists)


@kernel("pitch")
def _write_kernel(
    x_ptr: Pointer,
    gamma_ptr: Pointer,
    beta_ptr: Pointer,
    parts_ptr: Pointer,
    out_ptr: Pointer,
    outer: Scalar,
    length: Scalar,
    pitch: Scalar,
    groups: Scalar,
    parts: Scalar,
    population: Scalar,
    TERM: tl.constexpr,
    MERGE: tl.constexpr,
    WRITE: tl.constexpr,
    PARTS: tl.constexpr,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Without parts, a tile holds whole lines."""
    tile = tl.program_id(0)
    j = tl.arange(0, SPAN)
    if parts_ptr is not None:
        # Backwards, to start on what the measuring left in L2, and with all lines of a step
        # together, so that they find gamma and beta there.
        program = tl.num_programs(0) - 1 - tile
        steps = tl.cdiv(length.to(tl.int64), SPAN).to(tl.int32)
        if gamma_ptr is None:
            tile, step = program // steps, program % steps
        else:
            tiles = tl.num_programs(0) // steps
            tile, step = program % tiles, program // tiles
        j = step.to(tl.int64) * SPAN + j
    line, exists, start = tile_lines(tile, outer, length, pitch, LINES, COLUMNS)
    offsets, inside = tile_elements(exists, start, j, length, pitch, COLUMNS)
    x = load(x_ptr + offsets, inside)
    if parts_ptr is None:
        first, second, _ = _merge_elements(x, inside, TERM, MERGE)
    else:
        own = line % groups * parts
        part, known = tile_elements(exists, own, tl.arange(0, PARTS), parts, parts, False)
        first, second, _ = _merge_parts(parts_ptr, part, known, MERGE)
    y = WRITE(x, first[:, None], second[:, None], population)
    if gamma_ptr is not None:
        y = y * load(gamma_ptr + j, j < pitch)[None, :] + load(beta_ptr + j, j < pitch)[None, :]
    tl.store(out_ptr + offsets, y, mask=inside)


def _tile(lines: Lines, shared: bool) -> tuple[int, int]:
    """LINES and SPAN."""
    if lines.are_columns:
        tiles = {4: 512, 128: 32, 256: 32, 1024: 16}
        if lines.length > 1024:
            return (4, 1024) if lines.inner <= 4 else (32, 256)
        span = at_least(lines.length, tuple(tiles))
        return tiles[span], span
    span = at_least(lines.length, (4, 16, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384))
    if lines.length > (4096 if shared else span):
        span = 4096
    return max(1, 1024 // span), span


@dataclass(frozen=True)
class Normalization:
    term: Any  # (x) -> the element's pair
    merge: Any  # (first, second, count) -> the same, along axis 1. A count of 0 marks no element.
    write: Any  # (x, first, second, count) -> y

    def __call__(
        self,
        x: Tensor,
        out: Tensor,
        lines: Lines,
        gamma: Tensor | None = None,
        beta: Tensor | None = None,
        groups: int | None = None,
    ) -> None:
        if x.numel() == 0:
            return
        groups = groups or lines.count
        members = lines.count // groups
        together, span = _tile(lines, members > 1)
        steps = cdiv(lines.length, span)
        programs, parts = lines.tiles(together) * steps, members * steps
        constants = {"TERM": self.term, "MERGE": self.merge, **lines.constants(together, span)}
        most = max(1, _MERGED_AT_ONCE // together // (1 if together == 1 else 2))
        measured = None
        if parts > 1:
            measured = scratch(x, groups, parts, 3)
            _measure_kernel(programs, x, measured, *lines.sizes, groups, parts, **constants)
            while parts > most:
                measured, parts = self._merged(measured, groups, parts)
        _write_kernel(
            programs,
            *(x, gamma, beta, measured, out, *lines.sizes, groups, parts),
            float(members * lines.length),
            WRITE=self.write,
            PARTS=most,
            **constants,
        )

    def _merged(self, measured: Tensor, groups: int, parts: int) -> tuple[Tensor, int]:
        span = at_least(parts, (8, 512))
        together, fewer = 2048 // span, cdiv(parts, span)
        merged = scratch(measured, groups, fewer, 3)
        _merge_kernel(
            cdiv(groups, together) * fewer,
            *(measured, merged, groups, parts),
            MERGE=self.merge,
            LINES=together,
            SPAN=span,
        )
        return merged, fewer
