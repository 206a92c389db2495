"""The index arrays of BEVPoolV2, from camera calibration.

They depend on the calibration alone, so a fixed rig needs them built once.
"""

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

__all__ = ["Grid", "Ranks", "build_ranks"]

_MOST = 2**31 - 1
# In cells. Round calibrations put whole planes of points on borders, where rounding would decide.
_BORDER = 1e-9

_Array = TypeVar("_Array")


class _Axis(NamedTuple):
    start: float
    step: float
    cells: int


def _axis(name: str, bounds: Sequence[float]) -> _Axis:
    try:
        start, stop, step = map(float, bounds)
    except (TypeError, ValueError):
        raise ValueError(f"Grid: {name} is {bounds!r}, but must be (start, stop, step)") from None
    cells = (stop - start) / step if step > 0 else math.nan
    if not 0.5 < cells <= _MOST or abs(cells - round(cells)) > 1e-3:
        raise ValueError(
            f"Grid: {name} is {bounds!r}, but a whole number of positive steps, "
            "from 1 to 2^31 - 1, must lead from its start to its stop"
        )
    return _Axis(start, step, round(cells))


@dataclass(frozen=True)
class Grid:
    """The cells around the vehicle. Each axis is (start, stop, step), in the ego frame."""

    x: tuple[float, float, float]
    y: tuple[float, float, float]
    z: tuple[float, float, float]

    def __post_init__(self) -> None:
        self._axes()

    @property
    def shape(self) -> tuple[int, int, int]:
        """The cells along z, y and x: the output's depth, height and width."""
        x, y, z = self._axes()
        return z.cells, y.cells, x.cells

    def _axes(self) -> tuple[_Axis, _Axis, _Axis]:
        return _axis("x", self.x), _axis("y", self.y), _axis("z", self.z)


@dataclass(frozen=True, eq=False)
class Ranks(Generic[_Array]):
    """The op's five index vectors. They unpack in the order that it takes them."""

    ranks_depth: _Array
    ranks_feat: _Array
    ranks_bev: _Array
    interval_starts: _Array
    interval_lengths: _Array

    def __iter__(self) -> "Iterator[_Array]":
        return iter(vars(self).values())


def _refuse(problem: str) -> ValueError:
    return ValueError(f"build_ranks: {problem}")


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _numbers(name: str, value: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(value.detach().cpu().double() if _is_tensor(value) else value, float)
    except (TypeError, ValueError) as error:
        raise _refuse(f"{name} is not an array of numbers ({error})") from None
    if not np.isfinite(array).all():
        raise _refuse(f"{name} holds NaN or infinity")
    return array


def _matrices(name: str, value: Any, side: int) -> NDArray[np.float64]:
    array = _numbers(name, value)
    if array.ndim not in (3, 4) or array.shape[-2:] != (side, side) or array.size == 0:
        raise _refuse(
            f"{name} has shape {array.shape}, but must have shape (cameras, {side}, {side}) or "
            f"(batch, cameras, {side}, {side}), with at least one camera"
        )
    last_row = np.eye(side)[-1]
    for camera, matrix in enumerate(array.reshape(-1, side, side)):
        if not np.allclose(matrix[-1], last_row, atol=1e-5):
            raise _refuse(
                f"the last row of matrix {camera} of {name} is {matrix[-1].tolist()}, but must be "
                f"{last_row.tolist()}; is it transposed?"
            )
        if np.linalg.matrix_rank(matrix[:-1, :-1]) < side - 1:
            raise _refuse(f"matrix {camera} of {name} has no inverse")
    return array


def _size(name: str, value: Sequence[int]) -> tuple[int, int]:
    problem = f"{name} is {value!r}, but must be (height, width), whole numbers from 1 up"
    try:
        height, width = map(operator.index, value)
    except (TypeError, ValueError):
        raise _refuse(problem) from None
    if min(height, width) < 1:
        raise _refuse(problem)
    return height, width


def _cells(points: NDArray[np.float64], grid: Grid) -> NDArray[np.int64]:
    """The cell of each point, whose x, y and z lie along the first axis, or -1 if it has none."""
    x, y, z = (
        np.floor((along - axis.start) / axis.step + _BORDER)
        for along, axis in zip(points, grid._axes(), strict=True)
    )
    depth, height, width = grid.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (z >= 0) & (z < depth)
    return np.asarray(np.where(inside, (z * height + y) * width + x, -1), np.int64).ravel()


@overload
def build_ranks(
    intrinsics: "Tensor",
    camera_to_ego: "Tensor | ArrayLike",
    *,
    image_size: Sequence[int],
    feature_size: Sequence[int],
    depths: "Tensor | ArrayLike",
    grid: Grid,
    int64: bool = False,
) -> "Ranks[Tensor]": ...


@overload
def build_ranks(
    intrinsics: NDArray[Any] | Sequence[Any],
    camera_to_ego: "Tensor | ArrayLike",
    *,
    image_size: Sequence[int],
    feature_size: Sequence[int],
    depths: "Tensor | ArrayLike",
    grid: Grid,
    int64: bool = False,
) -> Ranks[NDArray[Any]]: ...


def build_ranks(
    intrinsics: Any,
    camera_to_ego: Any,
    *,
    image_size: Sequence[int],
    feature_size: Sequence[int],
    depths: Any,
    grid: Grid,
    int64: bool = False,
) -> Ranks[Any]:
    """Places each feature at every depth, drops the points outside `grid` and sorts the rest.

    The ranks index `depth` as (batch, camera, depth, row, column), `feat` as (batch, camera, row,
    column, channel) and the output as (batch, z, y, x, channel). There may be at most 2^31 - 1
    cells and as many points, dropped ones included.

    Args:
        intrinsics: (cameras, 3, 3) or (batch, cameras, 3, 3), for the image that the network sees.
            If `A` maps a raw pixel (u, v, 1) to its resized and cropped place, pass `A @ K`.
        camera_to_ego: A 4 x 4 matrix for each of those, from the camera's frame (x right, y down,
            z forward) to the grid's.
        image_size: (height, width) of that image.
        feature_size: (height, width) of the features, which span its first to its last pixel.
        depths: The distances along the optical axis, such as `np.arange(1, 60, 0.5)`.
        grid: The cells.
        int64: Makes the indices int64 rather than int32.

    Returns:
        Tensors on the device of `intrinsics` if that is a tensor, and NumPy arrays if not.

    Raises:
        ValueError: For any bad argument.
    """
    lenses = _matrices("intrinsics", intrinsics, 3)
    poses = _matrices("camera_to_ego", camera_to_ego, 4)
    if lenses.shape[:-2] != poses.shape[:-2]:
        raise _refuse(
            f"intrinsics has shape {lenses.shape} and camera_to_ego {poses.shape}, "
            "but they must describe the same cameras"
        )
    height, width = _size("image_size", image_size)
    rows, columns = _size("feature_size", feature_size)
    if rows > height or columns > width:
        raise _refuse(f"feature_size {(rows, columns)} exceeds image_size {(height, width)}")
    distances = _numbers("depths", depths)
    if distances.ndim != 1 or distances.size == 0 or distances.min() <= 0:
        raise _refuse(f"depths is {distances}, but must be a vector of positive distances")
    if not isinstance(grid, Grid):
        raise _refuse(f"grid is {grid!r}, but must be a warpsmith.bev.Grid")

    cameras = lenses.shape[-3]
    lenses, poses = lenses.reshape(-1, 3, 3), poses.reshape(-1, 4, 4)
    features, cells = rows * columns, math.prod(grid.shape)
    frustum = len(distances) * features
    for what, count in ("points", len(lenses) * frustum), ("cells", len(lenses) // cameras * cells):
        if count > _MOST:
            raise _refuse(f"there are {count} {what}, but there may be at most 2^31 - 1")

    u, v = np.meshgrid(np.linspace(0, width - 1, columns), np.linspace(0, height - 1, rows))
    pixels = np.stack([u.ravel(), v.ravel(), np.ones(features)])
    kept_points, kept_cells = [], []
    for camera, (lens, pose) in enumerate(zip(lenses, poses, strict=True)):
        rays = pose[:3, :3] @ np.linalg.solve(lens, pixels)
        found = _cells(rays[:, None] * distances[:, None] + pose[:3, 3, None, None], grid)
        inside = np.flatnonzero(found >= 0)
        kept_points.append(camera * frustum + inside)
        kept_cells.append(camera // cameras * cells + found[inside])

    ranks_bev = np.concatenate(kept_cells)
    order = np.argsort(ranks_bev, kind="stable")
    ranks_bev, ranks_depth = ranks_bev[order], np.concatenate(kept_points)[order]
    ranks_feat = ranks_depth // frustum * features + ranks_depth % features
    starts = np.flatnonzero(np.diff(ranks_bev, prepend=-1))
    lengths = np.diff(starts, append=len(ranks_bev))

    vectors = [
        vector.astype(np.int64 if int64 else np.int32)
        for vector in (ranks_depth, ranks_feat, ranks_bev, starts, lengths)
    ]
    if _is_tensor(intrinsics):
        return Ranks(*(sys.modules["torch"].from_numpy(x).to(intrinsics.device) for x in vectors))
    return Ranks(*vectors)
