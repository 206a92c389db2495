// CUDA's 16-bit types, for a solution on the CPU. They convert to and from float.
#pragma once

#include "warpsmith/problem/array.hpp"

struct __half {
  __half() = default;
  __half(float value) : bits(warpsmith::detail::to_f16(value)) {}
  operator float() const { return warpsmith::detail::from_f16(bits); }

  std::uint16_t bits;
};

struct __nv_bfloat16 {
  __nv_bfloat16() = default;
  __nv_bfloat16(float value) : bits(warpsmith::detail::to_bf16(value)) {}
  operator float() const { return warpsmith::detail::bits_as<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};
