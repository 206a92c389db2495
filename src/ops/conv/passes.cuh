// Any FP32 values on the tensor cores. A pass turns each number of both operands into a high and a
// low part of 16 bits, and sums products of those. Most data takes one pass, in FP16. Magnitudes
// far apart take two in BF16, and NaN and infinity take one of their own.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/conv/halves.cuh"

namespace warpsmith::detail::conv {

// A kind of pass splits pairs of numbers, and says which products it needs. The cross terms, high
// times low and low times high, are always among them.

struct Halves {
  static constexpr bool kBf16 = false;
  static constexpr bool kHighHigh = true;
  static constexpr bool kLowLow = false;

  __device__ SplitPair operator()(float first, float second) const {
    return {first, second, scale};
  }
  /// What an output gains from its cross terms.
  __device__ static float add(float sum, float cross, float unscale) {
    return fmaf(cross, unscale / kLowScale, sum);
  }

  float scale;
};

/// A number is exactly a + b + c in BF16, which has FP32's range. The leading pass has a and b,
/// and the other has a and c. The three products left out are under FP32's rounding.
template <bool kLeading>
struct Thirds {
  static constexpr bool kBf16 = true;
  static constexpr bool kHighHigh = kLeading;
  static constexpr bool kLowLow = kLeading;

  __device__ SplitPair operator()(float first, float second) const {
    first *= scale;
    second *= scale;
    const std::uint32_t a = take_parts(first, second), b = take_parts(first, second);
    return {a, kLeading ? b : take_parts(first, second)};
  }
  __device__ static float add(float sum, float cross, float unscale) {
    return fmaf(cross, unscale, sum);
  }

  /// Rounds both to BF16, and leaves what remains of them.
  __device__ static std::uint32_t take_parts(float& first, float& second) {
    return take_bf16_parts(first, second);
  }

  float scale;
};

/// Counts an output's terms in which one operand is not finite, and adds up their signs. The
/// output is infinite if all those terms have one sign, and otherwise NaN.
struct NonFinite {
  static constexpr bool kBf16 = true;
  static constexpr bool kHighHigh = false;
  static constexpr bool kLowLow = false;
  /// The cross terms add up to the count times this, plus the signs. That is exact for under 2048
  /// terms.
  static constexpr float kCounted = 4096;

  __device__ SplitPair operator()(float first, float second) const {
    const auto sign = [](float x) { return x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F; };
    const auto high = [&](float x) { return !counted ? sign(x) : isfinite(x) ? 0 : kCounted; };
    const auto low = [&](float x) { return !counted ? 1 : isfinite(x) ? 0 : sign(x); };
    const auto pack = [&](auto part) {
      return __byte_perm(__float_as_uint(part(first)), __float_as_uint(part(second)), 0x7632);
    };
    return {pack(high), pack(low)};
  }
  __device__ static float add(float sum, float cross, float /*unscale*/) {
    const float count = rintf(cross / kCounted), signs = fmaf(count, -kCounted, cross);
    return count == 0 ? sum : sum + (fabsf(signs) == count ? signs * INFINITY : NAN);
  }

  bool counted;  ///< This is the operand whose NaN and infinity the pass is for.
};

/// A tap, or -0 for the zeros around a filter, which are no terms at all. No tap is given as -0.
__device__ inline float load_tap(const float* tap, bool exists) {
  return exists ? __ldg(tap) + 0.0F : -0.0F;
}

/// A tap's high part, then its low part.
template <class Kind>
__device__ std::uint32_t tap_word(const Kind& split, float tap) {
  if (std::is_same_v<Kind, NonFinite> && tap == 0 && signbit(tap)) return 0;
  const SplitPair pair = split(tap, 0);
  return __byte_perm(pair.high, pair.low, 0x5410);
}

template <class Kind, int kQuads>
__device__ void add_cross_terms(float (&sums)[kQuads][4], const float (&cross)[kQuads][4],
                                float unscale) {
#pragma unroll
  for (int i = 0; i < 4 * kQuads; ++i) {
    sums[i / 4][i % 4] = Kind::add(sums[i / 4][i % 4], cross[i / 4][i % 4], unscale);
  }
}

/// The passes of a block of kThreads over one patch of input and its taps. The block loads both
/// anew for each, which leaves its registers to the sums.
template <int kThreads>
class Passes {
 public:
  __device__ bool done() const { return m_next == Next::nothing; }

  /// Calls `add(input's split, taps' split, unscale)` for the next pass, unless it has no terms.
  /// That may overwrite the last pass's shared memory, and must have a barrier.
  template <int kQuads, int kTaps, class Add>
  __device__ void run(float4 (&quads)[kQuads], const float (&weights)[kTaps], Add add) {
    if (m_next == Next::finite || m_next == Next::trailing) {
      const auto finite = [](float x) { return isfinite(x) ? x : 0; };
#pragma unroll
      for (float4& q : quads) q = {finite(q.x), finite(q.y), finite(q.z), finite(q.w)};
    }
    Range input = range_of(quads), taps = Range::empty();
#pragma unroll
    for (const float weight : weights) taps.add(weight);
    join(input, taps);

    const Next now = m_next;
    m_next = Next::nothing;
    if (splittable(input, taps)) {
      add(Halves{input.scale()}, Halves{taps.scale()},
          Range::power_of_two(input.excess() + taps.excess()));
    } else if (!input.finite() || !taps.finite()) {
      // A tap that is not finite reaches every output, so the finite terms cannot matter.
      const bool of_taps = !taps.finite() && now == Next::anything;
      if (taps.finite()) m_next = Next::finite;
      if (of_taps && !input.finite()) m_next = Next::non_finite_input;
      add(NonFinite{!of_taps}, NonFinite{of_taps}, 1.0F);
    } else if (input.all_zero() || taps.all_zero()) {
      __syncthreads();
    } else {
      // Scaling by 2^16 keeps every part of a subnormal number, where the sums have room for it.
      const int room = 110 - input.exponent() - taps.exponent();
      const int of_taps = max(min(min(room, 126 - taps.exponent()), 16), 0);
      const int of_input = max(min(min(room - of_taps, 126 - input.exponent()), 16), 0);
      const float scales[] = {Range::power_of_two(of_input), Range::power_of_two(of_taps)};
      const float unscale = Range::power_of_two(-of_input - of_taps);
      if (now == Next::trailing) {
        add(Thirds<false>{scales[0]}, Thirds<false>{scales[1]}, unscale);
      } else {
        m_next = Next::trailing;
        add(Thirds<true>{scales[0]}, Thirds<true>{scales[1]}, unscale);
      }
    }
  }

 private:
  enum class Next { anything, non_finite_input, finite, trailing, nothing };

  /// Makes each range that of the whole block. No thread returns until all have called it.
  __device__ static void join(Range& input, Range& taps) {
    alignas(16) __shared__ Range of_warps[kThreads / 32][2];
    input = input.over_warp();
    taps = taps.over_warp();
    if (threadIdx.x % 32 == 0) {
      of_warps[threadIdx.x / 32][0] = input;
      of_warps[threadIdx.x / 32][1] = taps;
    }
    __syncthreads();
    // The compiler knows that a warp's reduction is uniform, and so are the branches that follow.
    const Range(&ranges)[2] = of_warps[threadIdx.x % (kThreads / 32)];
    input = ranges[0].over_warp();
    taps = ranges[1].over_warp();
  }

  Next m_next = Next::anything;
};

}  // namespace warpsmith::detail::conv
