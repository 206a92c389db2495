// These kernels do so little for each byte that 64-bit indices would be a third of their
// instructions.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>
#include <cuda/cmath>

namespace warpsmith::detail {

/// Divides a number under 2^31 by one known on the host, in three instructions.
class SmallDivisor {
 public:
  explicit SmallDivisor(std::uint32_t divisor)
      : m_shift(divisor <= 1 ? 0 : std::bit_width(divisor - 1)),
        m_reciprocal(
            cuda::ceil_div(std::int64_t{1} << (31 + m_shift), divisor == 0 ? 1 : divisor)) {}

  __device__ std::uint32_t quotient(std::uint32_t x) const {
    return __umulhi(2 * x, m_reciprocal) >> m_shift;
  }

 private:
  std::uint32_t m_shift;
  std::uint32_t m_reciprocal;
};

}  // namespace warpsmith::detail
