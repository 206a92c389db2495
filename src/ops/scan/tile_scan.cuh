// Prefix sums and products of one block's tile, of which its warps take consecutive spans.
#pragma once

#include <cstdint>

#include "ops/quad.cuh"

namespace warpsmith::detail {

struct RunningSum {
  using Local = float;  ///< The arithmetic within a span.
  static constexpr float kIdentity = -0.0F;
  template <class Real>
  __device__ static Real combine(Real a, Real b) {
    return a + b;
  }
};

/// In FP32, a span's product could overflow although no prefix of the whole does.
struct RunningProduct {
  using Local = double;
  static constexpr float kIdentity = 1;
  template <class Real>
  __device__ static Real combine(Real a, Real b) {
    return a * b;
  }
};

/// Tiles whose lengths differ by at most a quad.
struct ScanTiles {
  __device__ std::int64_t begin(std::int64_t tile) const {
    return 4 * (tile * quads + min(tile, longer));
  }
  __device__ int length(std::int64_t tile) const {
    return static_cast<int>(min(begin(tile + 1), n) - begin(tile));
  }

  std::int64_t n;
  std::int64_t count;
  std::int64_t longer;  ///< Tiles that have one quad more.
  int quads;
};

/// What a lane's predecessors combine to, and what the whole warp does.
template <class Real>
struct Scanned {
  Real before;
  Real total;
};

template <class Op, class Real>
__device__ Scanned<Real> scan_warp(Real value) {
  constexpr unsigned kWarp = 0xffffffffU;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const Real earlier = __shfl_up_sync(kWarp, value, distance);
    if (lane >= distance) value = Op::combine(earlier, value);
  }
  const Real before = __shfl_up_sync(kWarp, value, 1);
  return {lane == 0 ? Op::kIdentity : before, __shfl_sync(kWarp, value, 31)};
}

/// The combination of all lanes' values, with the same bits in each.
template <class Op, class Real>
__device__ Real combine_warp(Real value) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2)
    value = Op::combine(value, __shfl_xor_sync(0xffffffffU, value, mask));
  return value;
}

/// A warp's part of a tile: kQuads rows, in each of which a lane has one quad. A span that is
/// outside the tile, or whose tile is past the last, is empty.
template <class Op, int kQuads>
struct Span {
  __device__ Span(const float* x, const ScanTiles& tiles, std::int64_t tile, int span) {
    const int first = (span * kQuads * 32 + static_cast<int>(threadIdx.x % 32)) * 4;
    begin = tiles.begin(tile) + first;
    left = tiles.length(tile) - first;
#pragma unroll
    for (int q = 0; q < kQuads; ++q)
      quads[q] = FloatQuad::load(x + begin + q * 128, left - q * 128, Op::kIdentity);
  }

  std::int64_t begin;  ///< Of the lane's first quad.
  int left;            ///< Elements of the tile from there on.
  FloatQuad quads[kQuads];
};

/// The prefixes within a span.
template <class Op, int kQuads>
class SpanScan {
 public:
  __device__ explicit SpanScan(const Span<Op, kQuads>& span)
      : m_begin(span.begin), m_left(span.left) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Local value = span.quads[q].at[k];
        m_prefixes[q][k] = k == 0 ? value : Op::combine(m_prefixes[q][k - 1], value);
      }
      const Scanned<Local> row = scan_warp<Op>(m_prefixes[q][3]);
      const Local before = Op::combine(m_total, row.before);
#pragma unroll
      for (Local& prefix : m_prefixes[q]) prefix = Op::combine(before, prefix);
      m_total = Op::combine(m_total, row.total);
    }
  }

  __device__ double total() const { return m_total; }

  /// `start` combines all that comes before the span.
  __device__ void store(float* y, double start) const {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      FloatQuad quad;
#pragma unroll
      for (int k = 0; k < 4; ++k)
        quad.at[k] = static_cast<float>(Op::combine(static_cast<Local>(start), m_prefixes[q][k]));
      quad.store(y + m_begin + q * 128, m_left - q * 128);
    }
  }

 private:
  using Local = Op::Local;

  std::int64_t m_begin;
  int m_left;
  Local m_total = Op::kIdentity;
  Local m_prefixes[kQuads][4];
};

}  // namespace warpsmith::detail
