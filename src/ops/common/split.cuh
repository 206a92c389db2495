// FP32 values as sums of 16-bit ones, two neighbours at a time, with the first in a word's low
// half. How the values are scaled beforehand is each family's own.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace warpsmith::detail {

template <class Pair>
__device__ std::uint32_t word_of(Pair pair) {
  static_assert(sizeof pair == sizeof(std::uint32_t));
  return reinterpret_cast<const std::uint32_t&>(pair);
}

template <class T>
__device__ std::uint32_t round_pair(float first, float second) {
  if constexpr (std::is_same_v<T, __half>) {
    return word_of(__floats2half2_rn(first, second));
  } else {
    return word_of(__floats2bfloat162_rn(first, second));
  }
}

/// A low half is kept at this multiple, so that it has the range of its high half.
inline constexpr float kLowScale = 0x1p11F;

/// What `high` leaves of the two, times `scale`.
__device__ inline __half2 low_halves(float first, float second, __half2 high,
                                     float scale = kLowScale) {
  return __floats2half2_rn((first - __low2float(high)) * scale,
                           (second - __high2float(high)) * scale);
}

/// The two rounded to BF16. What is left of each stays in its place. Without kSaturates, that is
/// NaN or infinite for what rounds to infinity.
template <bool kSaturates = true>
__device__ std::uint32_t take_bf16_parts(float& first, float& second) {
  std::uint32_t parts;
  if constexpr (kSaturates) {
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(parts) : "f"(second), "f"(first));
  } else {
    parts = round_pair<__nv_bfloat16>(first, second);
  }
  first -= __uint_as_float(parts << 16);
  second -= __uint_as_float(parts & 0xffff0000U);
  return parts;
}

/// Of the nine products of two values' BF16 thirds, six matter. These are the thirds of term i,
/// counted from the largest. The tensor cores truncate as they add, so the small terms come first.
__device__ constexpr int2 thirds_of_term(int i) {
  constexpr int kOfA[] = {2, 0, 1, 1, 0, 0}, kOfB[] = {0, 2, 1, 0, 1, 0};
  return {kOfA[i], kOfB[i]};
}

}  // namespace warpsmith::detail
