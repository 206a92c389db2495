// Arithmetic whose precision follows the type that the result is rounded to. A 16-bit op has half
// the time for each element, and the fast forms' errors vanish in its rounding.
#pragma once

#include <cmath>

#include "warpsmith/combine.cuh"

namespace warpsmith::detail {

template <class T>
__device__ float exp_for(float x) {
  return sizeof(T) == 2 ? __expf(x) : expf(x);
}

/// exp(x) - 1 for x <= 0, within 1 ulp as expm1f is, in half its instructions and with no branch.
__device__ inline float expm1_of_negative(float x) {
  // Adding this rounds to a whole number k, and leaves the exponent field of 2^k in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  x = max_nan(x, -18);  // From there on the result rounds to -1.
  const float rounded = fmaf(x, 1.44269504F, kRounder);
  const float power = __uint_as_float(__float_as_uint(rounded) << 23);
  const float f = fmaf(rounded - kRounder, -0.693147182F, x);
  // The minimax fit of (exp(f) - 1 - f) / f^2 for |f| <= ln(2) / 2.
  float p = fmaf(1.9845887e-4F, f, 1.3940744e-3F);
  p = fmaf(fmaf(fmaf(fmaf(p, f, 8.3333896e-3F), f, 4.166636e-2F), f, 0.16666666F), f, 0.5F);
  return fmaf(fmaf(p * f, f, f), power, power - 1);
}

/// exp(x) - 1 for x <= 0.
template <class T>
__device__ float expm1_for(float x) {
  if constexpr (sizeof(T) == 4) return expm1_of_negative(x);
  return x > -0x1p-5F ? fmaf(x * x, fmaf(x, 1.0F / 6, 0.5F), x) : __expf(x) - 1;
}

/// ln(a) - ln(b) for normal a, b > 0, infinity or NaN. It takes less than one logf, and does not
/// cancel.
__device__ inline float log_ratio(float a, float b) {
  // a / b is 2^k m / n, with m from 1 to 2 and m / n from 2/3 to 3/2.
  const int apart = __float_as_int(a) - __float_as_int(b);
  const int k = (apart + (1 << 22)) >> 23;
  const int mantissa = (__float_as_int(a) & 0x7fffff) | 0x3f800000;
  const float m = __int_as_float(mantissa);
  const float n = __int_as_float(mantissa - apart + k * (1 << 23));
  // ln(m / n) is 2 atanh(u / 2). The second step makes the quotient exact to its rounding.
  const float reciprocal = __fdividef(2, m + n);
  const float rough = (m - n) * reciprocal;
  const float u = fmaf(fmaf(-0.5F * rough, m - n, fmaf(-rough, n, m - n)), reciprocal, rough);
  const float v = u * u;
  const float tail = fmaf(fmaf(fmaf(v, 1.0F / 2304, 1.0F / 448), v, 1.0F / 80), v, 1.0F / 12);
  const float log = fmaf(static_cast<float>(k), 0.693147182F, fmaf(u * v, tail, u));
  return max_nan(a, b) < INFINITY ? log : a - b;
}

template <class T>
__device__ float log_ratio_for(float a, float b) {
  return sizeof(T) == 2 ? (__log2f(a) - __log2f(b)) * 0.693147182F : log_ratio(a, b);
}

/// ln(1 + x) for x >= 0.
template <class T>
__device__ float log1p_for(float x) {
  if constexpr (sizeof(T) == 4) return log1pf(x);
  return x < 0x1p-5F ? fmaf(x * x, fmaf(x, fmaf(x, -0.25F, 1.0F / 3), -0.5F), x) : __logf(1 + x);
}

/// x / (1 + exp(-z)).
template <class T>
__device__ float times_sigmoid(float x, float z) {
  const float divisor = 1 + exp_for<T>(-z);
  return sizeof(T) == 2 ? __fdividef(x, divisor) : x / divisor;
}

}  // namespace warpsmith::detail
