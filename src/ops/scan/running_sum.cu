// Window sums without subtraction, after van Herk. The outputs are cut into segments no longer than
// the window. With r = window / 2, the window of output i in the segment [s, e) has three parts:
//
//   x[i - r, e - r)   a suffix sum over the segment's left edges
//   x[e - r, s + r)   the middle, which the segment shares
//   x[s + r, i + r]   a prefix sum over its right edges
//
// A block takes one segment, or several of length 2r, whose middles are empty.
#include <algorithm>
#include <bit>
#include <cuda/cmath>

#include "ops/common/quad.cuh"
#include "ops/common/vectors.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/scan.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr unsigned kWarp = 0xffffffffU;
/// A middle longer than this is summed from the totals of chunks, which a first kernel takes.
constexpr int kLongestMiddle = 16384;
constexpr int kChunk = 512;

struct Windows {
  const float* x;
  const float* chunk_totals;  ///< Or null.
  std::int64_t n;
  std::int64_t radius;
  int segment;
  int tile;  ///< Outputs of a block: a multiple of `segment`.
};

__device__ float sum_warp(float value) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) value += __shfl_xor_sync(kWarp, value, mask);
  return value;
}

__device__ float sum_of(const FloatQuad& quad) {
  return (quad.at[0] + quad.at[1]) + (quad.at[2] + quad.at[3]);
}

/// x[i] to x[i + 3], with zeros outside the array. Two aligned loads beat four strided ones, and
/// nothing waits for them until `quad` is called.
class Edge {
 public:
  __device__ Edge(const Windows& windows, std::int64_t i)
      : m_phase(FloatQuad::phase(windows.x + i)) {
    i -= m_phase;
    const float* const source = windows.x + i;
    if (i >= 0 && i + 8 <= windows.n) {
      m_halves[0] = FloatQuad::load_aligned(source);
      m_halves[1] = FloatQuad::load_aligned(source + 4);
    } else if (i + 8 > 0 && i < windows.n) {
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        if (i + k >= 0 && i + k < windows.n) m_halves[k / 4].at[k % 4] = source[k];
      }
    }
  }

  /// The quad that starts `phase` elements into `first`.
  __device__ Edge(const FloatQuad& first, const FloatQuad& second, int phase)
      : m_phase(phase), m_halves{first, second} {}

  __device__ FloatQuad quad() const {
    const auto at = [&](int k) { return m_halves[k / 4].at[k % 4]; };
    const auto by_pairs = [&](int k) { return m_phase & 2 ? at(k + 2) : at(k); };
    FloatQuad quad;
#pragma unroll
    for (int k = 0; k < 4; ++k) quad.at[k] = m_phase & 1 ? by_pairs(k + 1) : by_pairs(k);
    return quad;
  }

 private:
  int m_phase;
  FloatQuad m_halves[2] = {};
};

/// This thread's share of the sum of data[0, count).
__device__ float share_of(const float* data, int count) {
  constexpr int kLoads = 4;
  const int head = min(-FloatQuad::phase(data) & 3, count);
  const int tail = count - (count - head) % 4;
  const int stray = threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
  const float odd_one = stray < count ? data[stray] : 0;
  float sum = 0;
#pragma unroll 1
  for (int i = head + threadIdx.x * 4; i < tail; i += kLoads * 4 * blockDim.x) {
    FloatQuad quads[kLoads] = {};
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const int at = i + k * 4 * blockDim.x;
      if (at < tail) quads[k] = FloatQuad::load_aligned(data + at);
    }
    sum += (sum_of(quads[0]) + sum_of(quads[1])) + (sum_of(quads[2]) + sum_of(quads[3]));
  }
  return sum + odd_one;
}

template <bool kChunked>
__device__ float share_of_middle(const Windows& windows, std::int64_t first_output) {
  const std::int64_t begin = max(first_output + windows.segment - windows.radius, std::int64_t{0});
  const std::int64_t end = min(first_output + windows.radius, windows.n);
  if (begin >= end) return 0;
  const std::int64_t first = (begin + kChunk - 1) / kChunk;
  const std::int64_t last = end / kChunk;
  if (!kChunked || first >= last) return share_of(windows.x + begin, end - begin);
  return share_of(windows.x + begin, first * kChunk - begin) +
         share_of(windows.chunk_totals + first, last - first) +
         share_of(windows.x + last * kChunk, end - last * kChunk);
}

/// What a thread brings to a segment that fills its block.
struct Parts {
  Edge left;
  Edge right;
  float middle;
};

template <bool kChunked>
__device__ Parts load_parts(const Windows& windows) {
  if (kChunked) pdl_wait_then_trigger();
  const std::int64_t first_output = std::int64_t{blockIdx.x} * windows.tile;
  const std::int64_t i = first_output + threadIdx.x * 4;
  return {Edge(windows, i - windows.radius), Edge(windows, i + windows.radius),
          share_of_middle<kChunked>(windows, first_output)};
}

/// The same without chunks, for an input of whole aligned quads and under 2^30 elements. It has no
/// branch before its first trip to memory.
__device__ Parts load_plain_parts(const Windows& windows) {
  constexpr int kLoads = 4;
  const auto n = static_cast<unsigned>(windows.n);
  const auto radius = static_cast<int>(windows.radius);
  const int first_output = blockIdx.x * windows.tile;
  const int own = threadIdx.x * 4;
  const auto quad_at = [&](int i, unsigned end) {
    FloatQuad quad{};
    if (static_cast<unsigned>(i) < end) quad = FloatQuad::load_aligned(windows.x + i);
    return quad;
  };
  const auto edge_at = [&](int i) {
    return Edge(quad_at((i & ~3) + own, n), quad_at((i & ~3) + own + 4, n), i & 3);
  };
  Parts parts{edge_at(first_output - radius), edge_at(first_output + radius), 0};

  // The middle is whole quads from `head` to `tail`, and up to three elements on either side.
  const int begin = max(first_output + windows.segment - radius, 0);
  const int end = min(first_output + radius, static_cast<int>(n));
  const int head = min((begin + 3) & ~3, end);
  const int tail = max(end & ~3, head);
  const int stray = threadIdx.x < 4 ? head - 1 - threadIdx.x : tail + threadIdx.x - 4;
  const float odd_one = stray >= begin && stray < end ? windows.x[stray] : 0;
#pragma unroll 1
  for (int i = head + own; i < tail; i += kLoads * windows.segment) {
    float sums[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; ++k) sums[k] = sum_of(quad_at(i + k * windows.segment, tail));
    parts.middle += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  parts.middle += odd_one;
  return parts;
}

/// Sums within segments, towards higher indices if kForward and else towards lower ones. Slots,
/// lanes and warps count in that direction.
template <bool kForward>
class SegmentScan {
 public:
  /// Scans within the warp. `offset` is where the thread's first element lies in its segment,
  /// counted forward. `warp_tails` must be complete before `finish` is called.
  __device__ SegmentScan(const FloatQuad& quad, int offset, int segment, float* warp_tails)
      : m_warp_tails(warp_tails) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      m_depth[slot(k)] = kForward ? offset : segment - 1 - offset;
      m_sums[slot(k)] = quad.at[k];
      offset = offset + 1 == segment ? 0 : offset + 1;
    }
#pragma unroll
    for (int k = 1; k < 4; ++k) m_sums[k] += m_depth[k] > 0 ? m_sums[k - 1] : 0;

    float tail = m_sums[3];
    const int reach = min(m_depth[3] / 4, lane());
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const float earlier = from_earlier_lane(tail, distance);
      if (distance <= reach) tail += earlier;
    }
    const float earlier = from_earlier_lane(tail, 1);
    m_carry = lane() > 0 ? earlier : 0;
    if (lane() == 31) warp_tails[warp()] = tail;
  }

  __device__ FloatQuad finish() const {
    // Only the segment of the warp's first element can have begun in an earlier warp.
    const int depth = __shfl_sync(kWarp, m_depth[0], kForward ? 0 : 31);
    const bool within = lane() < warp() && (warp() - 1 - lane()) * 128 < depth;
    const float from_warps = sum_warp(within ? m_warp_tails[lane()] : 0);
    const float carry = m_carry + (m_depth[0] > lane() * 4 ? from_warps : 0);
    FloatQuad quad;
#pragma unroll
    for (int k = 0; k < 4; ++k) quad.at[slot(k)] = m_sums[k] + (m_depth[k] > k ? carry : 0);
    return quad;
  }

 private:
  __device__ static constexpr int slot(int k) { return kForward ? k : 3 - k; }
  __device__ static int thread() { return kForward ? threadIdx.x : blockDim.x - 1 - threadIdx.x; }
  __device__ static int lane() { return thread() & 31; }
  __device__ static int warp() { return thread() >> 5; }
  __device__ static float from_earlier_lane(float value, int distance) {
    return kForward ? __shfl_up_sync(kWarp, value, distance)
                    : __shfl_down_sync(kWarp, value, distance);
  }

  const float* m_warp_tails;
  int m_depth[4];  ///< Elements of its segment that come before each.
  float m_sums[4];
  float m_carry;
};

/// For segments shorter than a block, whose middles are empty.
__global__ void __launch_bounds__(256) narrow_kernel(const Windows windows, float* y) {
  __shared__ float warp_tails[2][32];
  const int place = threadIdx.x * 4;
  const std::int64_t i = std::int64_t{blockIdx.x} * windows.tile + place;
  const Edge left(windows, i - windows.radius);
  const Edge right(windows, i + windows.radius);
  const int offset = place % windows.segment;
  const SegmentScan<false> suffixes(left.quad(), offset, windows.segment, warp_tails[0]);
  const SegmentScan<true> prefixes(right.quad(), offset, windows.segment, warp_tails[1]);
  __syncthreads();
  const FloatQuad suffix = suffixes.finish();
  FloatQuad sums = prefixes.finish();
#pragma unroll
  for (int k = 0; k < 4; ++k) sums.at[k] += suffix.at[k];
  sums.store(y + i, min(windows.n - i, std::int64_t{windows.tile - place}));
}

enum class Loads { plain, any, chunked };

/// For a segment that fills its block, so that the scans need no boundaries.
template <Loads kLoad>
__global__ void __launch_bounds__(1024, 1) wide_kernel(const Windows windows, float* y) {
  __shared__ float warp_totals[3][32];
  const Parts parts = kLoad == Loads::plain ? load_plain_parts(windows)
                                            : load_parts < kLoad == Loads::chunked > (windows);
  const std::int64_t i = std::int64_t{blockIdx.x} * windows.tile + threadIdx.x * 4;
  const float middle = sum_warp(parts.middle);

  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  FloatQuad suffix = parts.left.quad();
  FloatQuad prefix = parts.right.quad();
#pragma unroll
  for (int k = 1; k < 4; ++k) {
    suffix.at[3 - k] += suffix.at[4 - k];
    prefix.at[k] += prefix.at[k - 1];
  }
  // After the step for `mask`, the totals cover the lane's group of 2 * mask lanes.
  float left_total = suffix.at[0];
  float right_total = prefix.at[3];
  float others = 0;
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) {
    const float other_left = __shfl_xor_sync(kWarp, left_total, mask);
    const float other_right = __shfl_xor_sync(kWarp, right_total, mask);
    others += lane & mask ? other_right : other_left;
    left_total += other_left;
    right_total += other_right;
  }
  if (lane == 0) {
    warp_totals[0][warp] = left_total;
    warp_totals[1][warp] = right_total;
    warp_totals[2][warp] = middle;
  }
  __syncthreads();

  const bool present = lane < blockDim.x / 32;
  const float edge = present && lane != warp ? warp_totals[lane < warp][lane] : 0;
  others += sum_warp(edge + (present ? warp_totals[2][lane] : 0));
#pragma unroll
  for (int k = 0; k < 4; ++k) prefix.at[k] += suffix.at[k] + others;
  prefix.store(y + i, windows.n - i);
}

/// A warp for each whole chunk.
__global__ void chunk_kernel(const float* x, float* totals, std::int64_t chunks) {
  pdl_wait_then_trigger();
  const std::int64_t chunk = (std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / 32;
  if (chunk >= chunks) return;
  FloatQuad quads[kChunk / 128];
#pragma unroll
  for (int k = 0; k < kChunk / 128; ++k)
    quads[k] = FloatQuad::load(x + chunk * kChunk + k * 128 + threadIdx.x % 32 * 4, 4, 0);
  float sum = 0;
#pragma unroll
  for (const FloatQuad& quad : quads) sum += sum_of(quad);
  sum = sum_warp(sum);
  if (threadIdx.x % 32 == 0) totals[chunk] = sum;
}

}  // namespace
}  // namespace detail

void running_sum_1d(In<float> x, std::int64_t window, View<float> y, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "running_sum_1d";
  if (window < 1 || window % 2 == 0)
    fail(kName, ": the window is ", window, ", but must be odd and positive");
  const std::int64_t n = check_vectors(kName, {x}, y, x.shape, InPlace::refused);
  if (n == 0) return;
  if (window == 1) {
    return check_cuda(kName, cudaMemcpyAsync(y.data, x.data, n * sizeof(float),
                                             cudaMemcpyDeviceToDevice, stream));
  }

  const KernelQueue queue(kName, stream);
  const std::int64_t radius = std::min(window / 2, n);
  // Large blocks share a long middle among more outputs. Small inputs need many blocks, but each
  // should still load its middle in one trip to memory.
  const std::uint64_t wanted = std::max(n / 4 / queue.multiprocessors(), radius / 10);
  const std::uint64_t filled = std::bit_floor<std::uint64_t>(radius / 2);
  const auto threads = static_cast<int>(
      std::clamp<std::uint64_t>(std::min(std::bit_ceil(wanted), filled), 256, 1024));
  const auto segment = static_cast<int>(std::min<std::int64_t>(2 * radius, 4 * threads));
  Windows windows{x.data, nullptr, n, radius, segment, 4 * threads / segment * segment};
  const Grid grid{cuda::ceil_div(n, windows.tile), threads};
  if (segment < 4 * threads) return queue.launch(narrow_kernel, grid, windows, y.data);
  if (std::min(2 * radius - segment, n) <= kLongestMiddle) {
    const bool plain = n % 4 == 0 && n < 1 << 30 && is_aligned(x.data, 16);
    return queue.launch(plain ? wide_kernel<Loads::plain> : wide_kernel<Loads::any>, grid, windows,
                        y.data);
  }

  const std::int64_t chunks = n / kChunk;
  const Scratch totals = queue.scratch(chunks * sizeof(float));
  windows.chunk_totals = static_cast<float*>(totals.data());
  queue.launch(chunk_kernel, {cuda::ceil_div(chunks, 8), 256}, x.data,
               static_cast<float*>(totals.data()), chunks);
  queue.launch_dependent(wide_kernel<Loads::chunked>, grid, windows, y.data);
}

}  // namespace warpsmith
