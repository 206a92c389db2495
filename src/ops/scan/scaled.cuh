// A double with an exponent of its own, so that products of many factors keep their value.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace warpsmith::detail {

/// fraction * 2^exponent. Zero, infinity and NaN are such fractions, whatever the exponent.
template <class Exponent>
struct Scaled {
  Scaled() = default;
  __device__ Scaled(double fraction, Exponent exponent) : fraction(fraction), exponent(exponent) {}
  /// From any value but a subnormal one.
  __device__ explicit Scaled(double value) : Scaled(Scaled(value, 0).normalized()) {}
  /// A narrower exponent stops where no span's product can bring it back into FP32's range.
  template <class Other>
  __device__ explicit Scaled(Scaled<Other> other)
      : Scaled(Scaled(other.fraction, static_cast<Exponent>(clamped(other.exponent, 1 << 20)))
                   .normalized()) {}

  __device__ Scaled operator*(Scaled other) const {
    return {fraction * other.fraction, exponent + other.exponent};
  }

  /// With a fraction from 1 to 2 in magnitude.
  __device__ Scaled normalized() const {
    const int excess = is_ordinary(fraction) ? field_of(fraction) - kBias : 0;
    return {shifted(fraction, -excess), exponent + excess};
  }

  /// The exponent stops where four floats cannot bring it back into FP32's range.
  __device__ explicit operator double() const {
    const Scaled normal = normalized();
    return normal.fraction * shifted(1, static_cast<int>(clamped(normal.exponent, 800)));
  }

  /// A normalized number with an exponent under 2^22 in magnitude. Its low 10 bits go in the
  /// double's own, and the others replace the last 13 bits of the fraction.
  __device__ std::uint64_t packed() const {
    if (!is_ordinary(fraction)) return __double_as_longlong(fraction);
    const auto whole = static_cast<int>(exponent);
    const std::uint64_t bits = __double_as_longlong(shifted(fraction, whole & 1023));
    return bits >> 13 << 13 | (whole >> 10 & 8191);
  }

  __device__ static Scaled unpacked(std::uint64_t bits) {
    const Scaled low(__longlong_as_double(bits));
    if (!is_ordinary(low.fraction)) return low;
    return {__longlong_as_double(__double_as_longlong(low.fraction) >> 13 << 13),
            low.exponent + (static_cast<int>(bits << 19) >> 9)};
  }

  double fraction;
  Exponent exponent;

 private:
  static constexpr int kBias = 1023;

  __device__ static int field_of(double x) { return __double2hiint(x) >> 20 & 2047; }
  __device__ static bool is_ordinary(double x) { return field_of(x) - 1U < 2046; }
  __device__ static double shifted(double x, int places) {
    return __hiloint2double(__double2hiint(x) + places * (1 << 20), __double2loint(x));
  }
  template <class Integer>
  __device__ static Integer clamped(Integer value, int most) {
    return value < -most ? -most : value > most ? most : value;
  }
};

}  // namespace warpsmith::detail
