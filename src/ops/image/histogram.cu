// The histogram. Each block counts its share of the image in shared memory, and adds its counts to
// the totals with atomics. Those additions are all exact, so their order leaves no mark: the totals
// are the output's floats while no count can pass 2^24, and 64-bit integers beyond that.
#include <cooperative_groups.h>

#include <algorithm>
#include <cuda/cmath>
#include <limits>

#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/image.hpp"

namespace warpsmith {
namespace detail::image {
namespace {

constexpr const char* kName = "histogram";
constexpr int kThreads = 1024;
constexpr int kPacks = 4;  ///< That a thread has in flight while it counts as many.
/// What fits the 48 KB of shared memory that any block may have, with one for NaN.
constexpr int kMostCounters = 12 * 1024;
constexpr std::int64_t kMostExactInFloat = std::int64_t{1} << std::numeric_limits<float>::digits;

/// The image as aligned packs of four, with up to three pixels before and after them.
struct Pixels {
  const float* data;
  std::int64_t packs;
  int before;
  int after;
};

/// Calls `count(pixel)` for this thread's share of the image, and `prepare()` before that, while
/// the first loads are in flight.
template <class Prepare, class Count>
__device__ void for_each_pixel(const Pixels& pixels, Prepare prepare, Count count) {
  const std::int64_t threads = std::int64_t{gridDim.x} * kThreads;
  const float* const aligned = pixels.data + pixels.before;
  Pack<float, 4> packs[kPacks] = {};
  const auto load = [&](std::int64_t first) {
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) {
      const std::int64_t i = first + slot * threads;
      if (i < pixels.packs) packs[slot] = load_pack<4>(aligned + 4 * i, CachePolicy::last_use());
    }
  };
  std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  load(i);
  prepare();
  if (i < pixels.before) count(pixels.data[i]);
  if (i < pixels.after) count(aligned[4 * pixels.packs + i]);
#pragma unroll 1
  for (; i < pixels.packs; i += kPacks * threads) {
    Pack<float, 4> arrived[kPacks];
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) arrived[slot] = packs[slot];
    load(i + kPacks * threads);
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) {
      if (i + slot * threads >= pixels.packs) break;
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) count(arrived[slot][lane]);
    }
  }
}

/// `bins` for NaN. The conversion saturates, which clamps from below.
__device__ unsigned bin_of(float pixel, unsigned bins) {
  return isnan(pixel) ? bins : min(__float2uint_rz(pixel), bins - 1);
}

/// Cooperative, so that it can zero the totals itself: the barrier after that passes while the
/// blocks count, which costs less than a memset before the kernel.
template <class Total>
__global__ void __launch_bounds__(kThreads)
    count_in_blocks(const Pixels pixels, Total* totals, const unsigned bins) {
  extern __shared__ unsigned counters[];
  const auto grid = cooperative_groups::this_grid();
  cooperative_groups::grid_group::arrival_token zeroed;
  for_each_pixel(
      pixels,
      [&] {
#pragma unroll 1
        for (unsigned bin = threadIdx.x; bin < bins; bin += kThreads) {
          counters[bin] = 0;
          if (blockIdx.x == 0) totals[bin] = 0;
        }
        __syncthreads();
        zeroed = grid.barrier_arrive();
      },
      [&](float pixel) { atomicAdd(counters + bin_of(pixel, bins), 1); });
  __syncthreads();
  // NOLINTNEXTLINE(performance-move-const-arg): it takes an rvalue.
  grid.barrier_wait(std::move(zeroed));
#pragma unroll 1
  for (unsigned bin = threadIdx.x; bin < bins; bin += kThreads) {
    if (counters[bin] != 0) atomicAdd(totals + bin, static_cast<Total>(counters[bin]));
  }
}

/// For more bins than shared memory holds.
template <class Total>
__global__ void __launch_bounds__(kThreads)
    count_in_place(const Pixels pixels, Total* totals, const unsigned bins) {
  for_each_pixel(
      pixels, [] {},
      [&](float pixel) {
        // One lane speaks for all with its bin, or a flat image would queue at one address.
        const unsigned bin = bin_of(pixel, bins);
        const unsigned alike = __match_any_sync(__activemask(), bin);
        if (bin < bins && threadIdx.x % 32 == __ffs(alike) - 1) {
          atomicAdd(totals + bin, static_cast<Total>(__popc(alike)));
        }
      });
}

__global__ void round_totals(const unsigned long long* totals, float* counts, const unsigned bins) {
  const unsigned bin = blockIdx.x * blockDim.x + threadIdx.x;
  if (bin < bins) counts[bin] = static_cast<float>(totals[bin]);
}

template <class Total>
void count_pixels(const In<float>& image, Total* totals, unsigned bins, cudaStream_t stream) {
  const std::int64_t to_aligned =
      -reinterpret_cast<std::uintptr_t>(image.data) % 16 / sizeof(float);
  const int before = std::min(to_aligned, image.size());
  const std::int64_t rest = image.size() - before;
  const Pixels pixels{image.data, rest / 4, before, static_cast<int>(rest % 4)};

  const KernelQueue queue(kName, stream);
  const std::int64_t blocks = std::clamp<std::int64_t>(cuda::ceil_div(image.size(), 4 * kThreads),
                                                       1, queue.multiprocessors());
  if (image.size() > blocks << 31) {  // A block's counters have 32 bits.
    fail(kName, ": ", image.size(), " pixels are given, but this GPU counts at most ",
         blocks << 31);
  }
  if (bins >= kMostCounters) {
    check_cuda(kName, cudaMemsetAsync(totals, 0, bins * sizeof(Total), stream));
    return queue.launch(count_in_place<Total>, {blocks, kThreads}, pixels, totals, bins);
  }
  queue.launch_cooperative(count_in_blocks<Total>,
                           {blocks, kThreads, (bins + 1) * sizeof(unsigned)}, pixels, totals, bins);
}

void make_histogram(const In<float>& image, const View<float>& counts, cudaStream_t stream) {
  if (counts.size() < 1 || counts.size() > std::numeric_limits<int>::max()) {
    fail(kName, ": there are ", counts.size(), " bins, but there must be from 1 to 2^31 - 1");
  }
  check_reduction<float>(kName, {&image, 1}, counts, counts.size());
  const auto bins = static_cast<unsigned>(counts.size());
  if (image.size() <= kMostExactInFloat) return count_pixels(image, counts.data, bins, stream);

  const Scratch scratch(kName, bins * sizeof(unsigned long long), stream);
  auto* const totals = static_cast<unsigned long long*>(scratch.data());
  count_pixels(image, totals, bins, stream);
  KernelQueue(kName, stream)
      .launch(round_totals, {cuda::ceil_div(bins, kThreads), kThreads}, totals, counts.data, bins);
}

}  // namespace
}  // namespace detail::image

void histogram(In<float> image, View<float> counts, cudaStream_t stream) {
  detail::image::make_histogram(image, counts, stream);
}

}  // namespace warpsmith
