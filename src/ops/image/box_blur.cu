// The box blur, as sums down the columns and then along the rows. A thread sums a run of
// neighbouring windows at once: they share their middle, and differ by a suffix of what lies before
// it and a prefix of what lies after. That costs about as little as a running sum, but subtracts
// nothing, so a huge pixel leaves no trace in the windows that follow it.
#include <algorithm>
#include <cuda/cmath>
#include <limits>

#include "ops/common/divisor.cuh"
#include "ops/common/sliding.cuh"
#include "ops/image/checks.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/image.hpp"

namespace warpsmith {
namespace detail::image {
namespace {

constexpr const char* kName = "box_blur";
constexpr int kTileRows = 32;
/// Outputs of a thread in each direction.
constexpr int kPerThread = 16;
/// Up to this size, a tile of 128 columns has outputs in at least three quarters of them.
constexpr int kMostNarrowSize = 33;
constexpr int kMostTiledSize = 129;
constexpr std::int64_t kMostExtent = 1 << 29;

/// Gives `put(t, sum of at(t) to at(t + size - 1))` for t < kRun, which is at most size + 1.
template <int kRun, class At, class Put>
__device__ void sum_windows(int size, At at, Put put) {
  constexpr int kBatch = 6;  // Loads of the middle that are in flight together.
  float before[kRun - 1];
  float after[kRun - 1];
#pragma unroll
  for (int t = 0; t < kRun - 1; ++t) before[t] = at(t);
#pragma unroll
  for (int t = 0; t < kRun - 1; ++t) after[t] = at(size + t);

  float middle = 0;
#pragma unroll 1
  for (int first = kRun - 1; first < size; first += kBatch) {
    float batch[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) batch[j] = first + j < size ? at(first + j) : 0;
#pragma unroll
    for (int j = 1; j < kBatch; ++j) batch[0] += batch[j];
    middle += batch[0];
  }

#pragma unroll
  for (int t = kRun - 2; t >= 0; --t) before[t] += t == kRun - 2 ? middle : before[t + 1];
#pragma unroll
  for (int t = 1; t < kRun - 1; ++t) after[t] += after[t - 1];
  put(0, before[0]);
#pragma unroll
  for (int t = 1; t < kRun - 1; ++t) put(t, before[t] + after[t - 1]);
  put(kRun - 1, middle + after[kRun - 2]);
}

/// The positions of the window about `centre` that lie on an axis.
__device__ float covered(int centre, int radius, int length) {
  return min(centre, radius) + min(length - 1 - centre, radius) + 1;
}

struct Image {
  int height;
  int width;
};

template <int kColumns>
constexpr int kTileThreads = kColumns * kTileRows / kPerThread;
/// Leaves a thread 48 registers. With fewer, the sums spill.
constexpr int kResidentThreads = 1280;

/// A block sums kColumns columns for each of its rows, and gets `tile_width` outputs from them.
template <int kRun, int kColumns>
__global__ void __launch_bounds__(kTileThreads<kColumns>, kResidentThreads / kTileThreads<kColumns>)
    blur_tiles(const float* __restrict__ input, float* __restrict__ output, const Image image,
               const int size, const int tile_width, const unsigned tiles_across) {
  // The odd pitch lets a warp read along a row or down a column without bank conflicts.
  __shared__ float sums[kTileRows][kColumns + 1];
  const int radius = size / 2;
  const int left = blockIdx.x % tiles_across * tile_width;
  const int top = blockIdx.x / tiles_across * kTileRows;
  const int x = threadIdx.x % kColumns;
  const int y = threadIdx.x / kColumns * kPerThread;

  const int column = left - radius + x;
  const bool wanted = column >= 0 && column < image.width && x < tile_width + size - 1;
#pragma unroll
  for (int run = y; run < y + kPerThread; run += kRun) {
    const int row = top + run - radius;
    const float* const source = input + std::int64_t{row} * image.width + column;
    const auto at = [&](int i) { return source[std::int64_t{i} * image.width]; };
    const auto put = [&](int t, float sum) { sums[run + t][x] = sum; };
    if (!wanted) {
#pragma unroll
      for (int t = 0; t < kRun; ++t) put(t, 0);
    } else if (row >= 0 && row + size + kRun - 1 <= image.height) {
      sum_windows<kRun>(size, at, put);
    } else {
      const auto at_or_zero = [&](int i) {
        return static_cast<unsigned>(row + i) < image.height ? at(i) : 0;
      };
      sum_windows<kRun>(size, at_or_zero, put);
    }
  }
  __syncthreads();

  const int first = threadIdx.x / kTileRows * kPerThread;
  float* const line = sums[threadIdx.x % kTileRows] + first;
  float totals[kPerThread];
  if (first < tile_width) {
#pragma unroll
    for (int run = 0; run < kPerThread; run += kRun) {
      sum_windows<kRun>(
          size, [&](int i) { return line[run + i]; },
          [&](int t, float sum) { totals[run + t] = sum; });
    }
  }
  // Back through shared memory, so that a warp stores along a row.
  __syncthreads();
  if (first < tile_width) {
#pragma unroll
    for (int t = 0; t < kPerThread; ++t) line[t] = totals[t];
  }
  __syncthreads();

  if (x >= tile_width || left + x >= image.width) return;
  const float across = covered(left + x, radius, image.width);
  const int row = top + y;
  output += std::int64_t{row} * image.width + left + x;
  if (row >= radius && row + kPerThread + radius <= image.height) {
    const Divisor count(across * size);
#pragma unroll
    for (int t = 0; t < kPerThread; ++t) {
      output[std::int64_t{t} * image.width] = count.divide(sums[y + t][x]);
    }
  } else {
#pragma unroll 4
    for (int t = 0; t < min(kPerThread, image.height - row); ++t) {
      const Divisor count(across * covered(row + t, radius, image.height));
      output[std::int64_t{t} * image.width] = count.divide(sums[y + t][x]);
    }
  }
}

struct Sum {
  static constexpr float kPadding = 0;
  __device__ static float combine(float a, float b) { return a + b; }
};

struct MeanAlongAxis {
  __device__ float operator()(float sum, std::int64_t centre) const {
    return Divisor(covered(static_cast<int>(centre), radius, length)).divide(sum);
  }

  int radius;
  int length;
};

template <int kRun, int kColumns>
void blur_in_tiles(const float* input, float* output, Image image, int size, cudaStream_t stream) {
  const int most = (kColumns - (size - 1)) / kPerThread * kPerThread;
  const unsigned across = cuda::ceil_div(image.width, most);
  const int tile_width = cuda::ceil_div(image.width, across * kPerThread) * kPerThread;
  const Grid grid{std::int64_t{across} * cuda::ceil_div(image.height, kTileRows),
                  kTileThreads<kColumns>};
  KernelQueue(kName, stream)
      .launch(blur_tiles<kRun, kColumns>, grid, input, output, image, size, tile_width, across);
}

void blur_in_passes(const float* input, float* output, Image image, int size, cudaStream_t stream) {
  const KernelQueue queue(kName, stream);
  const auto pass = [&](const float* from, float* to, int outer, int length, int inner) {
    // A window need reach no further than the whole axis.
    const int radius = std::min(size / 2, length + sliding::kRun);
    sliding::slide<Sum>(queue, from, to, {outer, length, inner, length, -radius, 2 * radius + 1},
                        MeanAlongAxis{radius, length});
  };
  const Scratch scratch = queue.scratch(sizeof(float) * image.height * image.width);
  auto* const columns = static_cast<float*>(scratch.data());
  pass(input, columns, 1, image.height, image.width);
  pass(columns, output, image.height, image.width, 1);
}

void blur(const In<float>& input, int size, const View<float>& output, cudaStream_t stream) {
  check_filter(kName, input, output);
  if (size < 1 || size % 2 == 0) {
    fail(kName, ": kernel_size is ", size, ", but must be odd and positive");
  }
  if (output.size() == 0) return;
  if (std::max(input.shape[0], input.shape[1]) > kMostExtent) {
    fail(kName, ": the image has shape ", input.shape, ", but each side must be at most 2^29");
  }
  const Image image{static_cast<int>(input.shape[0]), static_cast<int>(input.shape[1])};
  if (size == 1) {
    return check_cuda(kName, cudaMemcpyAsync(output.data, input.data, input.size() * sizeof(float),
                                             cudaMemcpyDeviceToDevice, stream));
  }
  const auto method = size < 7                  ? blur_in_tiles<4, 128>
                      : size < 15               ? blur_in_tiles<8, 128>
                      : size <= kMostNarrowSize ? blur_in_tiles<16, 128>
                      : size <= kMostTiledSize  ? blur_in_tiles<16, 256>
                                                : blur_in_passes;
  method(input.data, output.data, image, size, stream);
}

}  // namespace
}  // namespace detail::image

void box_blur(In<float> image, int kernel_size, View<float> blurred, cudaStream_t stream) {
  detail::image::blur(image, kernel_size, blurred, stream);
}

}  // namespace warpsmith
