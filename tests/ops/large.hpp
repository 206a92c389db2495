// For tests on arrays that are too large to bring to the host.
#pragma once

#include "ops/gpu.hpp"

namespace warpsmith::testing {

/// Whether the GPU has that much free, and an eighth to spare.
inline bool has_room_for(std::int64_t floats) {
  std::size_t free = 0;
  std::size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess &&
         free > (floats + floats / 8) * sizeof(float);
}

inline float element(const View<float>& array, std::int64_t index) {
  float value = NAN;
  EXPECT_EQ(cudaMemcpy(&value, array.data + index, sizeof value, cudaMemcpyDefault), cudaSuccess);
  return value;
}

inline void set_element(const View<float>& array, std::int64_t index, float value) {
  EXPECT_EQ(cudaMemcpy(array.data + index, &value, sizeof value, cudaMemcpyDefault), cudaSuccess);
}

}  // namespace warpsmith::testing
