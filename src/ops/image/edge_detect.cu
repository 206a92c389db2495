// Edge detection in one cooperative kernel. Every output depends on the largest gradient, so the
// blocks first find that, and keep as many gradients as fit in shared memory meanwhile. Once all
// have found it they work out the rest again, backwards, since L2 still has what was read last.
//
// If the largest square leaves FP32's range, they start again with the gradients scaled.
#include <cooperative_groups.h>

#include <algorithm>
#include <cuda/atomic>
#include <cuda/cmath>
#include <limits>

#include "ops/common/divisor.cuh"
#include "ops/image/checks.hpp"
#include "warpsmith/combine.cuh"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/image.hpp"

namespace warpsmith {
namespace detail::image {
namespace {

constexpr const char* kName = "edge_detect";
constexpr int kMostThreads = 1024;
/// Narrow patches are taller, so that a thread still has enough loads in flight.
template <int kWidth>
constexpr int kRowsFor = kWidth == 1 ? 10 : 4;

/// The image below its top row, cut into patches that are one pack wide. In each round, each thread
/// of the grid takes one.
struct Patches {
  std::int64_t height;
  std::int64_t width;
  std::int64_t across;
  IndexDivisor by_across;
  int rounds;
  int kept_rounds;  ///< The first ones, whose gradients stay in shared memory.
};

template <int kWidth>
struct Patch {
  static constexpr int kPatchRows = kRowsFor<kWidth>;

  __device__ Patch(const Patches& patches, int round) {
    const std::int64_t index =
        (std::int64_t{round} * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    const std::int64_t band = patches.by_across.quotient(index);
    const std::int64_t column = (index - band * patches.across) * kWidth;
    const std::int64_t row = 1 + band * kPatchRows;
    start = row * patches.width + column;
    rows_left = max(min(patches.height - row, std::int64_t{kPatchRows + 1}), std::int64_t{0});
    at_left = column == 0;
    at_right = column + kWidth == patches.width;
  }

  /// Sets `squares` to those of the gradients times `scale`, and to 0 on the border and beyond.
  __device__ void measure(const float* image, std::int64_t width, float scale, CachePolicy policy) {
    Pack<float, kWidth> packs[kPatchRows + 2] = {};
    float lefts[kPatchRows] = {};
    float rights[kPatchRows] = {};
#pragma unroll
    for (int r = -1; r <= kPatchRows; ++r) {
      const float* const source = image + start + r * width;
      if (max(r, 0) < rows_left) packs[r + 1] = load_pack<kWidth>(source, policy);
    }
#pragma unroll
    for (int r = 0; r < kPatchRows; ++r) {
      // The top and bottom rows are never measured, so these stay inside the image.
      const float* const source = image + start + r * width;
      if (r + 1 < rows_left) {
        lefts[r] = load_pack<1>(source - 1, policy)[0];
        rights[r] = load_pack<1>(source + kWidth, policy)[0];
      }
    }
#pragma unroll
    for (int r = 0; r < kPatchRows; ++r) {
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        const float left = c == 0 ? lefts[r] : packs[r + 1][c - 1];
        const float right = c == kWidth - 1 ? rights[r] : packs[r + 1][c + 1];
        const float gx = scale * (right - left);
        const float gy = scale * (packs[r + 2][c] - packs[r][c]);
        const bool border =
            r + 1 >= rows_left || (c == 0 && at_left) || (c == kWidth - 1 && at_right);
        squares[r].words[c] = border ? 0 : __float_as_uint(fmaf(gx, gx, gy * gy));
      }
    }
  }

  /// Calls `copy(pack, its place in shared memory)`. The places are the thread's own.
  template <class Copy>
  __device__ void with_shelf(int round, Copy copy) {
    extern __shared__ uint4 shelf[];
    auto* const places = reinterpret_cast<Pack<float, kWidth>*>(shelf) + threadIdx.x;
#pragma unroll
    for (int r = 0; r < kPatchRows; ++r)
      copy(squares[r], places[(round * kPatchRows + r) * blockDim.x]);
  }

  Pack<float, kWidth> squares[kPatchRows];
  std::int64_t start;
  int rows_left;  ///< From the patch's top to the image's bottom, as far as that matters.
  bool at_left;
  bool at_right;
};

/// As bits, the squares order like unsigned numbers, with NaN above them all.
__device__ unsigned block_max(unsigned bits, unsigned (&warps)[kMostThreads / 32]) {
  const unsigned lane = threadIdx.x % 32;
  bits = __reduce_max_sync(~0U, bits);
  if (lane == 0) warps[threadIdx.x / 32] = bits;
  __syncthreads();
  return __reduce_max_sync(~0U, lane < blockDim.x / 32 ? warps[lane] : 0);
}

/// Within one unit in the last place, and free of the branch in sqrtf.
__device__ float root(float x) {
  float result;
  asm("sqrt.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// `maxima` has a word for each block and each of two tries.
template <int kWidth>
__global__ void __launch_bounds__(kMostThreads)
    edge_kernel(const float* image, float* output, unsigned* maxima, const Patches patches) {
  constexpr int kPatchRows = kRowsFor<kWidth>;
  __shared__ unsigned warps[2][kMostThreads / 32];
  // A block announces its maximum by making its word nonzero. The barrier that this needs, after
  // the zeroing, passes while the blocks measure.
  using Word = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;
  const auto grid = cooperative_groups::this_grid();
  if (threadIdx.x == 0) maxima[blockIdx.x] = maxima[gridDim.x + blockIdx.x] = 0;
  auto zeroed = grid.barrier_arrive();

  float scale = 1;
  unsigned bits = 0;
#pragma unroll 1
  for (;; maxima += gridDim.x) {
    float largest = 0;
#pragma unroll 1
    for (int round = 0; round < patches.rounds; ++round) {
      const bool kept = round < patches.kept_rounds;
      Patch<kWidth> patch(patches, round);
      patch.measure(image, patches.width, scale, CachePolicy::reused());
      if (kept) patch.with_shelf(round, [](const auto& pack, auto& place) { place = pack; });
#pragma unroll
      for (int i = 0; i < kPatchRows * kWidth; ++i) {
        largest = max_nan(largest, patch.squares[i / kWidth][i % kWidth]);
      }
    }

    bits = block_max(__float_as_uint(largest), warps[0]);
    if (threadIdx.x == 0) Word(maxima[blockIdx.x]).store(bits + 1, cuda::memory_order_relaxed);
    // NOLINTNEXTLINE(performance-move-const-arg,bugprone-use-after-move): once, by an rvalue.
    if (scale == 1) grid.barrier_wait(std::move(zeroed));
#pragma unroll 1
    for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
      unsigned word = 0;
      while (word == 0) word = Word(maxima[block]).load(cuda::memory_order_relaxed);
      bits = max(bits, word - 1);
    }
    bits = block_max(bits, warps[1]);
    largest = __uint_as_float(bits);
    if (scale != 1 || !(largest == INFINITY || largest < 0x1p-60F)) break;
    scale = largest == INFINITY ? 0x1p-65F : 0x1p90F;
  }

  const Divisor by_largest(bits == 0 ? 1 : root(__uint_as_float(bits)));
  const auto scaled = [&](float square) { return by_largest.divide(root(square)) * 255; };
#pragma unroll 1
  for (int round = patches.rounds - 1; round >= 0; --round) {
    Patch<kWidth> patch(patches, round);
    if (round < patches.kept_rounds) {
      patch.with_shelf(round, [](auto& pack, const auto& place) { pack = place; });
    } else {
      patch.measure(image, patches.width, scale, CachePolicy::last_use());
    }
#pragma unroll
    for (int r = 0; r < kPatchRows; ++r) {
      if (r >= patch.rows_left) break;
      // Streaming, so that the output does not push the image out of L2.
      store_pack<kWidth>(
          output + patch.start + r * patches.width,
          [&](int c) { return scaled(patch.squares[r][c]); }, true);
    }
  }

  // The top row, which is in no patch.
  const std::int64_t threads = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < patches.width; i += threads) {
    output[i] = scaled(0);
  }
}

template <int kWidth>
void detect_edges(const In<float>& image, const View<float>& edges, cudaStream_t stream) {
  constexpr int kPatchRows = kRowsFor<kWidth>;
  constexpr int kLeastThreads = 128;
  constexpr int kStaticBytes = 1024;
  const KernelQueue queue(kName, stream);
  const std::int64_t height = image.shape[0];
  const std::int64_t width = image.shape[1];
  const std::int64_t across = width / kWidth;
  const std::int64_t count =
      std::max<std::int64_t>(cuda::ceil_div(height - 1, kPatchRows), 1) * across;
  const std::int64_t blocks =
      std::min<std::int64_t>(cuda::ceil_div(count, kLeastThreads), queue.multiprocessors());
  const std::int64_t rounds = cuda::ceil_div(count, blocks * kMostThreads);
  if (rounds > std::numeric_limits<int>::max()) {
    fail(kName, ": the image has shape ", image.shape, ", which is more than a GPU's memory holds");
  }
  const std::int64_t threads = cuda::ceil_div(count, blocks * rounds * 32) * 32;
  const std::int64_t round_bytes = threads * kPatchRows * kWidth * sizeof(float);
  const int kept_rounds =
      std::min<std::int64_t>(rounds, (queue.shared_limit() - kStaticBytes) / round_bytes);
  const Patches patches{height,     width, across, IndexDivisor(across), static_cast<int>(rounds),
                        kept_rounds};

  const Scratch maxima = queue.scratch(2 * blocks * sizeof(unsigned));
  const Grid grid{blocks, threads, static_cast<std::size_t>(kept_rounds * round_bytes)};
  queue.launch_cooperative(edge_kernel<kWidth>, grid, image.data, edges.data,
                           static_cast<unsigned*>(maxima.data()), patches);
}

}  // namespace
}  // namespace detail::image

void edge_detect(In<float> image, View<float> edges, cudaStream_t stream) {
  using detail::is_aligned;
  detail::image::check_filter(detail::image::kName, image, edges);
  if (edges.size() == 0) return;
  if (image.shape[1] % 4 == 0 && is_aligned(image.data, 16) && is_aligned(edges.data, 16)) {
    detail::image::detect_edges<4>(image, edges, stream);
  } else {
    detail::image::detect_edges<1>(image, edges, stream);
  }
}

}  // namespace warpsmith
