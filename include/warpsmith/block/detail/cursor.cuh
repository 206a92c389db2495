#pragma once

#include <cstdint>

#include <cute/config.hpp>

namespace warpsmith::block::detail {

/// A position in a ring of stages. The phase flips on each lap, as the barriers' phases do.
template <int Stages>
struct Cursor {
  int stage = 0;
  std::uint32_t phase = 0;

  CUTE_HOST_DEVICE constexpr void advance() {
    if (++stage == Stages) {
      stage = 0;
      phase ^= 1;
    }
  }
};

}  // namespace warpsmith::block::detail
