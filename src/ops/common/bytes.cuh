#pragma once

#include <cstdint>

namespace warpsmith::detail {

/// Byte `i` of `word` as a signed number. The conversion instruction has an eighth of this rate.
__device__ inline float signed_byte(std::uint32_t word, int i) {
  return __uint_as_float(__byte_perm(word ^ 0x80808080U, 0x4b000000, 0x7440 + i)) - (0x1p23F + 128);
}

}  // namespace warpsmith::detail
