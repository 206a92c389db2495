// Arrays whose element type is known at run time, readable on the host and on the GPU.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

/// Marks a lambda or function that must run wherever the data is: `[=] WARPSMITH_HD(Index i) {}`.
#ifdef __CUDACC__
#define WARPSMITH_HD __host__ __device__
#else
#define WARPSMITH_HD
#endif

namespace warpsmith {

using Index = std::int64_t;

enum class DType { f32, f16, bf16, f64, i8, u8, i32, u32, u64, i64 };
enum class Space { host, device };

namespace detail {

std::string_view name_of(DType dtype);

WARPSMITH_HD constexpr bool is_floating(DType dtype) { return dtype <= DType::f64; }

/// Integers that a double cannot hold.
WARPSMITH_HD constexpr bool is_long(DType dtype) { return dtype >= DType::u64; }

WARPSMITH_HD constexpr int size_of(DType dtype) {
  if (dtype == DType::f64 || is_long(dtype)) return 8;
  if (dtype == DType::f16 || dtype == DType::bf16) return 2;
  return dtype == DType::i8 || dtype == DType::u8 ? 1 : 4;
}

/// The largest finite value of a floating type.
WARPSMITH_HD constexpr double largest(DType dtype) {
  if (dtype == DType::f16) return 0x1.ffcp15;
  if (dtype == DType::bf16) return 0x1.fep127;
  return dtype == DType::f64 ? 0x1.fffffffffffffp1023 : 0x1.fffffep127;
}

template <class To, class From>
WARPSMITH_HD To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The 16-bit formats are spelt out because the CPU back end builds without CUDA's headers.

WARPSMITH_HD inline float from_f16(std::uint16_t code) {
  const std::uint32_t magnitude = (code & 0x7fffU) << 13;
  const float value = (code & 0x7c00U) == 0x7c00U ? bits_as<float>(magnitude | 0x7f800000U)
                                                  : bits_as<float>(magnitude) * 0x1p112F;
  return (code & 0x8000U) != 0 ? -value : value;
}

/// Drops the low `bits` bits, rounding to nearest with ties to even.
WARPSMITH_HD constexpr std::uint32_t shift_rounding(std::uint32_t value, int bits) {
  return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits;
}

WARPSMITH_HD inline std::uint16_t to_f16(float value) {
  const std::uint32_t sign = (bits_as<std::uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = fabsf(value);
  if (std::isnan(value)) return 0x7e00U;
  if (magnitude >= 0x1p16F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<std::uint32_t>(rintf(magnitude * 0x1p24F));
  return sign | shift_rounding(bits_as<std::uint32_t>(magnitude) - (112U << 23), 13);
}

WARPSMITH_HD inline std::uint16_t to_bf16(float value) {
  return std::isnan(value) ? 0x7fc0U : shift_rounding(bits_as<std::uint32_t>(value), 16);
}

}  // namespace detail

/// Elements that someone else owns. `get` and `set` work in code that runs in `space`, and `at`
/// reaches the integers that a double cannot hold.
struct Array {
  WARPSMITH_HD double get(Index i) const {
    switch (dtype) {
      case DType::f32:
        return at<float>(i);
      case DType::f16:
        return detail::from_f16(at<std::uint16_t>(i));
      case DType::bf16:
        return detail::bits_as<float>(std::uint32_t{at<std::uint16_t>(i)} << 16);
      case DType::f64:
        return at<double>(i);
      case DType::i8:
        return at<std::int8_t>(i);
      case DType::u8:
        return at<std::uint8_t>(i);
      case DType::i32:
        return at<std::int32_t>(i);
      case DType::u32:
        return at<std::uint32_t>(i);
      case DType::u64:
        return static_cast<double>(at<std::uint64_t>(i));
      case DType::i64:
        return static_cast<double>(at<std::int64_t>(i));
    }
    return 0;
  }

  WARPSMITH_HD void set(Index i, double value) const {
    switch (dtype) {
      case DType::f32:
        at<float>(i) = static_cast<float>(value);
        break;
      case DType::f16:
        at<std::uint16_t>(i) = detail::to_f16(static_cast<float>(value));
        break;
      case DType::bf16:
        at<std::uint16_t>(i) = detail::to_bf16(static_cast<float>(value));
        break;
      case DType::f64:
        at<double>(i) = value;
        break;
      case DType::i8:
      case DType::u8:
        at<std::uint8_t>(i) = static_cast<std::int64_t>(value);
        break;
      case DType::i32:
      case DType::u32:
        at<std::uint32_t>(i) = static_cast<std::int64_t>(value);
        break;
      case DType::u64:
        at<std::uint64_t>(i) = static_cast<std::uint64_t>(value);
        break;
      case DType::i64:
        at<std::int64_t>(i) = static_cast<std::int64_t>(value);
        break;
    }
  }

  template <class T>
  WARPSMITH_HD T& at(Index i) const {
    return static_cast<T*>(data)[i];
  }

  std::size_t bytes() const { return static_cast<std::size_t>(size) * detail::size_of(dtype); }

  void* data = nullptr;
  Index size = 0;
  DType dtype = DType::f32;
  Space space = Space::host;
};

}  // namespace warpsmith
