"""A graph and its plugins with no manifest and no GPU: `export` records the Python launcher."""

import argparse
from pathlib import Path

import torch
import triton
from kernel import _bevpool_kernel
from scenes import SCENES
from torch import Tensor

from warpsmith import deploy


def bev_pool(depth: Tensor, feat: Tensor, *indices: Tensor, grid: tuple[int, int, int]) -> Tensor:
    batch, channels = feat.shape[0], feat.shape[-1]
    points, intervals = indices[0].shape[0], indices[3].shape[0]
    out = feat.new_zeros(batch, *grid, channels)
    sizes = depth.numel(), feat.numel() // channels, points, intervals, out.numel() // channels
    vector = next(width for width in (8, 4, 1) if channels % width == 0)
    _bevpool_kernel[triton.cdiv(intervals, 16), triton.cdiv(channels, 64)](
        *(depth, feat, *indices, out, *sizes, channels),
        VECTOR=vector,
        BLOCK_C=64,
        BLOCK_I=16,
        BLOCK_P=64,
        RUN=1,
        num_stages=1,
    )
    return out


class ViewTransformer(torch.nn.Module):
    def __init__(self, grid: tuple[int, int, int]) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, logits: Tensor, feat: Tensor, *indices: Tensor) -> Tensor:
        return bev_pool(logits.softmax(2), feat, *indices, grid=self.grid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--scene", choices=SCENES, default="occ-c44")
    parser.add_argument("--emit", default="library", help="also tensorrt and onnxruntime")
    parser.add_argument("--arch", help="such as orin,thor")
    parser.add_argument("--cpu", help="such as aarch64")
    options = parser.parse_args()

    scene = SCENES[options.scene]
    inputs = [torch.randn(shape).half() for shape in (scene.depth_shape, scene.feat_shape)]
    inputs += map(torch.from_numpy, scene.ranks())
    exported = deploy.export(
        ViewTransformer(scene.grid.shape),
        tuple(inputs),
        options.out,
        dynamic_shapes=(None, None, *[{0: "points"}] * 3, *[{0: "intervals"}] * 2),
        name="bev",
        arch=options.arch,
        emit=options.emit,
        cpu=options.cpu,
    )
    print(exported.graph, *exported.libraries, sep="\n")


if __name__ == "__main__":
    main()
