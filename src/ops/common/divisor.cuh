#pragma once

#include <cmath>

namespace warpsmith::detail {

/// Divides many values by one number: a reciprocal and one correction step, which is as exact as
/// division (x / x is 1) at a third of its instructions.
class Divisor {
 public:
  Divisor() = default;
  // Scaling both sides keeps the reciprocal of a huge or subnormal number in the normal range.
  __device__ explicit Divisor(float divisor)
      : m_scale(fabsf(divisor) < 0x1p-100F  ? 0x1p64F
                : fabsf(divisor) > 0x1p100F ? 0x1p-8F
                                            : 1.0F),
        m_divisor(divisor * m_scale),
        m_reciprocal(reciprocal(m_divisor)) {}

  __device__ float divide(float x) const {
    x *= m_scale;
    const float estimate = x * m_reciprocal;
    const float corrected = fmaf(fmaf(-estimate, m_divisor, x), m_reciprocal, estimate);
    // With an infinite or zero divisor the correction is NaN, and the estimate is already right.
    return isnan(corrected) ? estimate : corrected;
  }

 private:
  __device__ static float reciprocal(float x) { return __fdividef(1, x); }

  float m_scale;
  float m_divisor;
  float m_reciprocal;
};

}  // namespace warpsmith::detail
