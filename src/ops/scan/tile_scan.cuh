// Prefix sums and products of one block's tile, of which its warps take consecutive spans.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ops/common/quad.cuh"
#include "ops/scan/scaled.cuh"

namespace warpsmith::detail {

// An op combines the elements of a quad as Partial, the quads of a span as Local, and spans as
// Total. Its identity is an element, and a payload is a tile's total in 64 bits.

struct RunningSum {
  using Partial = float;
  using Local = float;
  using Total = double;
  static constexpr float kIdentity = -0.0F;
  template <class Real>
  __device__ static Real combine(Real a, Real b) {
    return a + b;
  }
  __device__ static std::uint64_t to_payload(Total total) { return __double_as_longlong(total); }
  __device__ static Total from_payload(std::uint64_t bits) { return __longlong_as_double(bits); }
};

/// A stretch's product can leave any fixed range although no prefix of the whole does.
struct RunningProduct {
  using Partial = double;
  using Local = Scaled<int>;
  using Total = Scaled<std::int64_t>;
  static constexpr float kIdentity = 1;
  __device__ static Partial combine(Partial a, Partial b) { return a * b; }
  /// The fractions of a span's quads are too few to overflow.
  __device__ static Local combine(Local a, Local b) { return a * b; }
  __device__ static Total combine(Total a, Total b) { return (a * b).normalized(); }
  __device__ static std::uint64_t to_payload(Total total) { return total.packed(); }
  __device__ static Total from_payload(std::uint64_t bits) { return Total::unpacked(bits); }
};

/// `shuffle` applied to a number, or to each of its members.
template <class Real, class Shuffle>
__device__ Real shuffled(Real value, Shuffle shuffle) {
  if constexpr (std::is_floating_point_v<Real>) {
    return shuffle(value);
  } else {
    return {shuffle(value.fraction), shuffle(value.exponent)};
  }
}

template <class Op>
__device__ Op::Local total_of(const FloatQuad& quad) {
  using Partial = Op::Partial;
  Partial total = quad.at[0];
#pragma unroll
  for (int k = 1; k < 4; ++k) total = Op::combine(total, Partial{quad.at[k]});
  return typename Op::Local(total);
}

/// `start` combines all that comes before the span, and `before` what precedes the quad in it.
template <class Op>
__device__ FloatQuad prefixes_of(FloatQuad quad, typename Op::Total start,
                                 typename Op::Local before) {
  using Partial = Op::Partial;
  const auto base = static_cast<Partial>(Op::combine(static_cast<Op::Local>(start), before));
  Partial prefix{};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    // Opaque, or the compiler keeps the wider prefixes of total_of in registers.
    asm volatile("" : "+f"(quad.at[k]));
    prefix = k == 0 ? Partial{quad.at[k]} : Op::combine(prefix, Partial{quad.at[k]});
    quad.at[k] = static_cast<float>(Op::combine(base, prefix));
  }
  return quad;
}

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
    const Real earlier =
        shuffled(value, [=](auto x) { return __shfl_up_sync(kWarp, x, distance); });
    if (lane >= distance) value = Op::combine(earlier, value);
  }
  const Real before = shuffled(value, [](auto x) { return __shfl_up_sync(kWarp, x, 1); });
  return {lane == 0 ? Real(Op::kIdentity) : before,
          shuffled(value, [](auto x) { return __shfl_sync(kWarp, x, 31); })};
}

/// The combination of all lanes' values, with the same bits in each.
template <class Op, class Real>
__device__ Real combine_warp(Real value) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2)
    value =
        Op::combine(value, shuffled(value, [=](auto x) { return __shfl_xor_sync(~0U, x, mask); }));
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
  __device__ explicit SpanScan(const Span<Op, kQuads>& span) : m_span(span) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const Scanned<Local> row = scan_warp<Op>(total_of<Op>(span.quads[q]));
      m_before[q] = Op::combine(m_total, row.before);
      m_total = Op::combine(m_total, row.total);
    }
  }

  __device__ Op::Total total() const { return typename Op::Total(m_total); }

  /// `start` combines all that comes before the span.
  __device__ void store(float* y, Op::Total start) const {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      prefixes_of<Op>(m_span.quads[q], start, m_before[q])
          .store(y + m_span.begin + q * 128, m_span.left - q * 128);
    }
  }

 private:
  using Local = Op::Local;

  Span<Op, kQuads> m_span;
  Local m_total{Op::kIdentity};
  Local m_before[kQuads];
};

}  // namespace warpsmith::detail
