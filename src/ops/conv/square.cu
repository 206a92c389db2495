// Small square and cubic filters, by FP32 arithmetic. A block copies its tile and the border around
// it to shared memory. Each thread then holds a plane of the filter in registers, and sums four
// columns of a few rows, so that each element it reads serves every output that needs it.
#include <cuda/cmath>

#include "ops/common/ptx.cuh"
#include "ops/conv/elements.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

/// How a block of `across` x `down` x `layers` threads covers its tile.
struct Layout {
  int across;
  int down;
  int rows;  ///< Of one thread.
  int layers;
  /// Layers take a plane of the filter each and add up their sums, not a plane of the output each.
  bool layers_share = false;
};

template <int kTaps_, int kTapPlanes_, Layout kLayout>
struct Tile {
  static constexpr int kTaps = kTaps_;
  static constexpr int kTapPlanes = kTapPlanes_;
  static constexpr int kAcross = kLayout.across;
  static constexpr int kDown = kLayout.down;
  static constexpr int kLayers = kLayout.layers;
  static constexpr int kRows = kLayout.rows;
  static constexpr bool kLayersShare = kLayout.layers_share;
  static constexpr int kThreads = kAcross * kDown * kLayers;

  static constexpr int kWidth = 4 * kAcross;
  static constexpr int kHeight = kRows * kDown;
  static constexpr int kDepth = kLayersShare ? 1 : kLayers;

  /// Columns on either side of the tile, in whole quads.
  static constexpr int kMargin = (kTaps / 2 + 3) / 4 * 4;
  static constexpr int kPatchWidth = kWidth + 2 * kMargin;
  static constexpr int kPatchHeight = kHeight + kTaps - 1;
  static constexpr int kPatchDepth = kDepth + kTapPlanes - 1;
  static constexpr int kFilterPitch = (kTaps * kTaps + 3) / 4 * 4;
  static constexpr int kPatchSize = kPatchDepth * kPatchHeight * kPatchWidth;
  static constexpr int kSharedBytes = sizeof(float) * (kPatchSize + kTapPlanes * kFilterPitch);
};

template <int kTaps>
using ImageTile = Tile<kTaps, 1, Layout{16, 8, 4, 1}>;
/// Gives a thread fewer rows, for filters so small that only memory limits them.
template <int kTaps>
using LightTile = Tile<kTaps, 1, Layout{16, 16, 2, 1}>;
template <int kTaps>
using VolumeTile = Tile<kTaps, kTaps, Layout{8, 8, 4, 4}>;
/// Gives a thread more rows, for filters so narrow that it would wait for shared memory.
template <int kTaps>
using TallTile = Tile<kTaps, kTaps, Layout{8, 4, 8, 4}>;
template <int kTaps>
using DeepTile = Tile<kTaps, kTaps, Layout{8, 4, 8, 8}>;
/// Makes more blocks of a volume that would leave some multiprocessors without one.
template <int kTaps>
using FineTile = Tile<kTaps, kTaps, Layout{8, 8, 2, 2}>;
/// Spreads a volume that is too small to fill the GPU over more threads.
template <int kTaps>
using SmallVolumeTile = Tile<kTaps, kTaps, Layout{8, 8, 1, kTaps, true}>;

struct Tiling {
  unsigned across;
  unsigned down;
  bool aligned;
};

/// Starts copying the box whose first element is `corner`, with a group of copies for each plane. A
/// thread stays on one quad of columns.
template <class T>
__device__ void copy_patch(float* patch, const Convolution& job, const Box<std::int64_t>& corner,
                           bool aligned) {
  constexpr int kPerRow = T::kPatchWidth / 4;
  constexpr int kRowsPerPass = T::kThreads / kPerRow;
  const int line = threadIdx.x / kPerRow;
  const std::int64_t row = corner.height + line, column = corner.width + threadIdx.x % kPerRow * 4;
  const std::int64_t width = job.size.width;
  const int lines = line < kRowsPerPass ? T::kPatchHeight - line : 0;
  const int begin = max(-row, std::int64_t{0});
  const int end = inside(column, width) ? min(job.size.height - row, std::int64_t{lines}) : 0;
  const float* from = job.x + (corner.depth * job.size.height + row) * width + column;
  patch += 4 * threadIdx.x;
#pragma unroll 1
  for (int plane = 0; plane < T::kPatchDepth; ++plane) {
    const int stop = inside(corner.depth + plane, job.size.depth) ? end : 0;
    if (aligned) {
#pragma unroll
      for (int i = 0; i < T::kPatchHeight; i += kRowsPerPass) {
        if (i < lines)
          copy_or_zero<4>(patch + i * T::kPatchWidth, from + i * width, i >= begin && i < stop);
      }
    } else {
#pragma unroll 1
      for (int i = 0; i < lines; i += kRowsPerPass) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          copy_or_zero<1>(patch + i * T::kPatchWidth + j, from + i * width + j,
                          i >= begin && i < stop && column + j < width);
        }
      }
    }
    cp_async_commit();
    patch += T::kPatchHeight * T::kPatchWidth;
    from += job.size.height * width;
  }
}

template <class T>
__device__ void add_plane(float (&sums)[T::kRows][4], const float* patch, const float* filter) {
  float weights[T::kFilterPitch];
#pragma unroll
  for (int i = 0; i < T::kFilterPitch; i += 4) read_quad(weights + i, filter + i);
#pragma unroll
  for (int line = 0; line < T::kRows + T::kTaps - 1; ++line) {
    float x[4 + 2 * T::kMargin];
#pragma unroll
    for (int i = 0; i < 4 + 2 * T::kMargin; i += 4) {
      read_quad(x + i, patch + line * T::kPatchWidth + i);
    }
#pragma unroll
    for (int row = 0; row < T::kRows; ++row) {
      const int u = line - row;
      if (u < 0 || u >= T::kTaps) continue;
#pragma unroll
      for (int v = 0; v < T::kTaps; ++v) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[row][i] =
              fmaf(x[T::kMargin - T::kTaps / 2 + v + i], weights[u * T::kTaps + v], sums[row][i]);
        }
      }
    }
  }
}

/// Leaves the totals of all layers in layer 0. `room` is shared memory that may still be in use.
template <class T>
__device__ void add_layers(float (&sums)[4], float* room) {
  constexpr int kPerLayer = T::kAcross * T::kDown;
  __syncthreads();
  reinterpret_cast<float4*>(room)[threadIdx.x] = {sums[0], sums[1], sums[2], sums[3]};
  __syncthreads();
  if (threadIdx.x >= kPerLayer) return;
#pragma unroll
  for (int layer = 1; layer < T::kLayers; ++layer) {
    float part[4];
    read_quad(part, room + 4 * (layer * kPerLayer + threadIdx.x));
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += part[i];
  }
}

template <class T>
__global__ void __launch_bounds__(T::kThreads)
    square_kernel(const Convolution job, const Tiling tiling) {
  constexpr int kPlaneSize = T::kPatchHeight * T::kPatchWidth;
  extern __shared__ float4 room[];
  float* const patch = reinterpret_cast<float*>(room);
  float* const filter = patch + T::kPatchSize;

  const unsigned band = blockIdx.x / tiling.across;
  const Box<std::int64_t> tile{std::int64_t{band / tiling.down} * T::kDepth,
                               std::int64_t{band % tiling.down} * T::kHeight,
                               std::int64_t{blockIdx.x % tiling.across} * T::kWidth};
  const Box<std::int64_t> corner{tile.depth - T::kTapPlanes / 2, tile.height - T::kTaps / 2,
                                 tile.width - T::kMargin};
  for (unsigned i = threadIdx.x; i < T::kTapPlanes * T::kFilterPitch; i += T::kThreads) {
    const unsigned tap = i % T::kFilterPitch;
    copy_or_zero<1>(filter + i, job.filter + i / T::kFilterPitch * T::kTaps * T::kTaps + tap,
                    tap < T::kTaps * T::kTaps);
  }
  copy_patch<T>(patch, job, corner, tiling.aligned);

  const int layer = threadIdx.x / (T::kAcross * T::kDown);
  const int top = threadIdx.x / T::kAcross % T::kDown * T::kRows;
  const int left = threadIdx.x % T::kAcross * 4;
  const float* const own = patch + layer * kPlaneSize + top * T::kPatchWidth + left;
  float sums[T::kRows][4] = {};
  if constexpr (T::kLayersShare) {
    finish_copies();
    add_plane<T>(sums, own, filter + layer * T::kFilterPitch);
    add_layers<T>(sums[0], patch);
    if (layer != 0) return;
  } else {
#pragma unroll 1
    for (int plane = 0; plane < T::kTapPlanes; ++plane) {
      // Each empty group lets the same wait cover one more plane.
      cp_async_wait<T::kTapPlanes - 1>();
      cp_async_commit();
      __syncthreads();
      add_plane<T>(sums, own + plane * kPlaneSize, filter + plane * T::kFilterPitch);
    }
  }

  const std::int64_t plane = tile.depth + layer;
  const std::int64_t rows_left = job.size.height - tile.height - top;
  const std::int64_t columns_left = job.size.width - tile.width - left;
  if (plane >= job.size.depth || columns_left <= 0) return;
  float* y =
      job.y + (plane * job.size.height + tile.height + top) * job.size.width + tile.width + left;
#pragma unroll
  for (int row = 0; row < T::kRows; ++row, y += job.size.width) {
    if (row >= rows_left) break;
    float(&quad)[4] = sums[row];
#pragma unroll
    for (float& sum : quad) sum = activate(job.activation, sum);
    if (tiling.aligned) {
      *reinterpret_cast<float4*>(y) = {quad[0], quad[1], quad[2], quad[3]};
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i < columns_left) y[i] = quad[i];
      }
    }
  }
}

/// Runs the kernel if the filter is the tile's, and the GPU has room for its patch.
template <class T>
bool try_tile(const Call& call, const Convolution& job) {
  if (job.taps.width != T::kTaps || job.taps.height != T::kTaps ||
      job.taps.depth != T::kTapPlanes) {
    return false;
  }
  const KernelQueue queue(call.op, call.stream);
  if (T::kSharedBytes > queue.shared_limit()) return false;
  const std::int64_t across = cuda::ceil_div(job.size.width, T::kWidth);
  const std::int64_t down = cuda::ceil_div(job.size.height, T::kHeight);
  const std::int64_t blocks = across * down * cuda::ceil_div(job.size.depth, T::kDepth);
  const Tiling tiling{static_cast<unsigned>(across), static_cast<unsigned>(down),
                      rows_aligned(job.x, job.size.width) && rows_aligned(job.y, job.size.width)};
  queue.launch(square_kernel<T>, {blocks, T::kThreads, T::kSharedBytes}, job, tiling);
  return true;
}

template <template <int> class T, int... kTaps>
bool try_tiles(const Call& call, const Convolution& job) {
  return (try_tile<T<kTaps>>(call, job) || ...);
}

}  // namespace

bool try_square(const Call& call, const Convolution& job) {
  constexpr std::int64_t kSmallVolume = 1 << 17;
  if (job.size.count() <= kSmallVolume && try_tiles<SmallVolumeTile, 3, 5, 7, 9>(call, job))
    return true;
  if (job.size.count() <= 8 * kSmallVolume && try_tiles<FineTile, 3, 5>(call, job)) return true;
  return try_tiles<LightTile, 3, 5>(call, job) || try_tiles<ImageTile, 7, 9, 11>(call, job) ||
         try_tiles<DeepTile, 5>(call, job) || try_tiles<TallTile, 7>(call, job) ||
         try_tiles<VolumeTile, 3, 9, 11>(call, job);
}

}  // namespace warpsmith::detail::conv
