// The middle step of spectral.cu: each column of the input's spectra is convolved with the same
// column of the filter's.
#include "ops/common/ptx.cuh"
#include "ops/conv/spectral_batch.cuh"
#include "ops/conv/spectral_lines.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

/// A warp takes a tile at a time.
__device__ void set_guards(const SpectralPlan& plan, const Batch& batch) {
  const int lane = threadIdx.x % 32;
  double weight = 0;
  LargestTap largest{};
#pragma unroll 4
  for (int i = lane; i < 2 * plan.filter_lines; i += 32) {
    const FilterFacts facts = batch.filter[i];
    weight += facts.weight;
    if (facts.largest.magnitude > largest.magnitude) largest = facts.largest;
  }
  weight = warp_sum(weight);
  const bool leads = has_largest(largest.magnitude);
  for (int tile = threadIdx.x / 32; tile < batch.tiles; tile += blockDim.x / 32) {
    const float2* const peaks = reinterpret_cast<const float2*>(batch.peaks) + tile * plan.step;
    const int pairs = batch.pairs + plan.filter_lines - 1 - tile * plan.step;
    float peak = 0;
    bool non_finite = false;
#pragma unroll
    for (int i = 0; i < kPoints; i += 32) {
      const float2 pair = i + lane < pairs ? peaks[i + lane] : float2{};
      peak = fmaxf(peak, fmaxf(fabsf(pair.x), fabsf(pair.y)));
      non_finite |= signbit(pair.x) || signbit(pair.y);
    }
    peak = warp_max(peak);
    non_finite = __any_sync(~0U, non_finite);
    const double limit = isfinite(weight) ? kDoubtful * weight * peak : NAN;
    if (leads) batch.guards[tile] = {limit, largest, non_finite};
  }
}

__device__ void copy_point(Complex* to, const Complex* from, bool exists) {
  copy_or_zero<4>(reinterpret_cast<float*>(to), reinterpret_cast<const float*>(from), exists);
}

constexpr int kColumns = 4;
constexpr int kBlocksAcross = kPoints / kColumns;
constexpr int kColumnThreads = kColumns * kFourierThreads;

struct ColumnRoom {
  Fourier<kColumns>::Room transforms;
  Complex next[kRadix][kColumnThreads];  ///< Each thread's own points, on their way in.
};

/// A block takes kColumns columns of every few tiles. The last block sets the guards.
__global__ void __launch_bounds__(kColumnThreads, 2)
    columns_kernel(const SpectralPlan plan, const Batch batch) {
  extern __shared__ ColumnRoom rooms[];
  ColumnRoom& room = rooms[0];
  const Fourier<kColumns> fourier(room.transforms);
  await_spectra();
  if (blockIdx.x == gridDim.x - 1) return set_guards(plan, batch);
  const int first_tile = blockIdx.x / kBlocksAcross, apart = gridDim.x / kBlocksAcross;

  const int own =
      fourier.thread() * kPoints + blockIdx.x % kBlocksAcross * kColumns + threadIdx.x % kColumns;
  const auto fetch = [&](int tile) {
    const int top = plan.filter_lines + tile * plan.step;
    const int left = batch.pairs + 2 * plan.filter_lines - 1 - top - fourier.thread();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      const Complex* const from = batch.spectra + (top + i * kFourierThreads) * kPoints + own;
      copy_point(&room.next[i][threadIdx.x], from, i * kFourierThreads < left);
    }
  };
  fetch(first_tile);
  Points filter;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const bool exists = i * kFourierThreads + fourier.thread() < plan.filter_lines;
    filter[i] = exists ? batch.spectra[i * kFourierThreads * kPoints + own] : Complex{};
  }
  fourier.forward(filter);
  // The conjugate makes a correlation, and the scale is that of both backward transforms.
  constexpr double kScale = 1.0 / (kPoints * kPoints);
#pragma unroll
  for (Complex& point : filter) point = {kScale * point.re, -kScale * point.im};
  __syncthreads();

#pragma unroll 1
  for (int tile = first_tile; tile < batch.tiles; tile += apart) {
    Points points;
    cp_async_wait_all();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) points[i] = room.next[i][threadIdx.x];
    fourier.forward(points);
    if (tile + apart < batch.tiles) fetch(tile + apart);
#pragma unroll
    for (int i = 0; i < kRadix; ++i) points[i] = points[i] * filter[i];
    fourier.backward(points);

    const int top = tile * plan.step;
    const int left = min(plan.step, batch.pairs - top) - fourier.thread();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      if (i * kFourierThreads < left) {
        batch.products[(top + i * kFourierThreads) * kPoints + own] = points[i];
      }
    }
  }
}

constexpr int kMostDirectTaps = 40;
constexpr int kDirectColumns = 8;
constexpr int kDirectAcross = kPoints / kDirectColumns;
constexpr int kDirectDown = 16;
constexpr int kRun = 4;
constexpr int kDirectLines = kDirectDown * kRun;

/// As columns_kernel, by direct sums, for filters of few lines. A thread has kRun lines of a
/// column, and the first block sets the guards.
__global__ void __launch_bounds__(kDirectColumns* kDirectDown)
    direct_columns_kernel(const SpectralPlan plan, const Batch batch) {
  __shared__ Complex filter[kMostDirectTaps][kDirectColumns];
  __shared__ Complex input[kDirectLines + kMostDirectTaps][kDirectColumns];
  await_spectra();
  if (blockIdx.x == 0) return set_guards(plan, batch);
  const int own = threadIdx.x % kDirectColumns;
  const int column = (blockIdx.x - 1) % kDirectAcross * kDirectColumns + own;
  const int top = (blockIdx.x - 1) / kDirectAcross * kDirectLines;
  const int taps = cuda::round_up(plan.filter_lines, kRun);
  const auto copy = [&](Complex(*to)[kDirectColumns], int count, int first, int existing) {
    for (int line = threadIdx.x / kDirectColumns; line < count; line += kDirectDown) {
      copy_point(&to[line][own], batch.spectra + (first + line) * kPoints + column,
                 line < existing);
    }
  };
  copy(filter, taps, 0, plan.filter_lines);
  copy(input, kDirectLines + taps, plan.filter_lines + top,
       batch.pairs + plan.filter_lines - 1 - top);
  finish_copies();

  const int first = threadIdx.x / kDirectColumns * kRun;
  if (top + first >= batch.pairs) return;
  Complex sums[kRun] = {};
  Complex x[2 * kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) x[kRun + i] = input[first + i][own];
#pragma unroll 2
  for (int u = 0; u < taps; u += kRun) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      x[i] = x[kRun + i];
      x[kRun + i] = input[first + u + kRun + i][own];
    }
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const Complex tap = filter[u + j][own].conjugate();
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i].add_product(x[i + j], tap);
    }
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (top + first + i >= batch.pairs) break;
    batch.products[(top + first + i) * kPoints + column] = {sums[i].re / kPoints,
                                                            sums[i].im / kPoints};
  }
}

}  // namespace

bool sums_columns_directly(const SpectralPlan& plan, int pairs) {
  return plan.filter_lines <= kMostDirectTaps && pairs <= 2 * kPoints;
}

void convolve_columns(const KernelQueue& queue, const SpectralPlan& plan, const Batch& batch) {
  if (sums_columns_directly(plan, batch.pairs)) {
    const int blocks = kDirectAcross * cuda::ceil_div(batch.pairs, kDirectLines) + 1;
    return queue.launch_dependent(direct_columns_kernel, {blocks, kDirectColumns * kDirectDown},
                                  plan, batch);
  }
  // Each block transforms its columns of the filter, so there are no more than run at once.
  const int groups = std::clamp(2 * queue.multiprocessors() / kBlocksAcross, 1, batch.tiles);
  queue.launch_dependent(columns_kernel,
                         {kBlocksAcross * groups + 1, kColumnThreads, sizeof(ColumnRoom)}, plan,
                         batch);
}

}  // namespace warpsmith::detail::conv
