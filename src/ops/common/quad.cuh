// Four neighbouring floats, which move in one access wherever alignment and bounds allow.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace warpsmith::detail {

struct alignas(16) FloatQuad {
  /// How many elements `data` lies past a 16-byte boundary.
  __device__ static int phase(const float* data) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(data) / sizeof(float) % 4);
  }

  /// The first `count` elements of `source`, and `padding` after them. `count` may be any number.
  template <class Count>
  __device__ static FloatQuad load(const float* source, Count count, float padding) {
    if (count >= 4 && phase(source) == 0) return load_aligned(source);
    FloatQuad quad;
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.at[i] = i < count ? source[i] : padding;
    return quad;
  }

  __device__ static FloatQuad load_aligned(const float* source) {
    const float4 value = *reinterpret_cast<const float4*>(source);
    return {{value.x, value.y, value.z, value.w}};
  }

  /// Stores the first `count` elements.
  template <class Count>
  __device__ void store(float* destination, Count count) const {
    if (count >= 4 && phase(destination) == 0) return store_aligned(destination);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < count) destination[i] = at[i];
    }
  }

  __device__ void store_aligned(float* destination) const {
    *reinterpret_cast<float4*>(destination) = make_float4(at[0], at[1], at[2], at[3]);
  }

  float at[4];
};

}  // namespace warpsmith::detail
