// Looks at whole arrays where they lie, so that large cases are checked in full on the GPU.
#pragma once

#include <cstdint>

#include "judge/precision.hpp"

namespace warpsmith::detail {

/// Changes if any bit of any element does.
std::uint64_t checksum(const Array& array, Workspace& workspace);

/// FP64 outputs are for checking references, so their tolerances shrink by this much.
inline constexpr double kOracleTightening = 1e-6;

WARPSMITH_HD inline double value_of(Want wanted, DType dtype) {
  if (dtype == DType::u64) return static_cast<double>(bits_as<std::uint64_t>(wanted.value));
  return dtype == DType::i64 ? static_cast<double>(bits_as<std::int64_t>(wanted.value))
                             : wanted.value;
}

/// Unlike fmax, it is no call on the host.
WARPSMITH_HD inline double larger(double a, double b) { return a > b ? a : b; }

/// How far one element is off.
struct Miss {
  /// Infinite where no tolerance could allow it, as for a NaN in the place of a number.
  double error = 0;
  double tolerated = 0;  ///< By the tolerance and the element's own slack.
  double excess = 0;     ///< The error, less what the element type is too coarse to hold at all.
  double magnitude = 0;  ///< Of the wanted value, if that is a finite number.
};

/// NaN matches NaN, and an infinity matches itself or a value too large for the element type.
WARPSMITH_HD inline Miss miss_of(const Array& array, Index i, Want wanted, Tolerance tolerance) {
  const DType dtype = array.dtype;
  const double got = array.get(i), want = wanted.value;
  const Miss hit{}, broken{INFINITY, 0, INFINITY};
  if (std::isinf(wanted.slack)) return hit;
  if (is_long(dtype)) {
    if (array.at<std::uint64_t>(i) == bits_as<std::uint64_t>(want)) return hit;
    return {larger(fabs(got - value_of(wanted, dtype)), 1.0)};
  }
  if (std::isnan(want) || std::isnan(got))
    return std::isnan(want) && std::isnan(got) ? hit : broken;
  if (std::isinf(want)) return got == want ? hit : broken;
  const double tolerated = larger(tolerance.atol + tolerance.rtol * fabs(want) +
                                      wanted.slack * (dtype == DType::f64 ? kOracleTightening : 1),
                                  0.0);
  if (std::isinf(got)) return (got > 0 ? want : -want) + tolerated > largest(dtype) ? hit : broken;
  const double error = fabs(got - want);
  return {error, tolerated, larger(error - (dtype == DType::f16 ? 0x1p-25 : 0x1p-126), 0.0),
          fabs(want)};
}

/// The misses of many elements.
struct Errors {
  /// The relative error of them all, in the 2-norm.
  double whole() const { return wanted_squares > 0 ? std::sqrt(squares / wanted_squares) : 0; }

  WARPSMITH_HD Errors operator+(const Errors& other) const {
    return {broken + other.broken, larger(over_tolerance, other.over_tolerance),
            larger(worst, other.worst), squares + other.squares,
            wanted_squares + other.wanted_squares};
  }

  Index broken = 0;           ///< Elements with an infinite error, which the rest leaves out.
  double over_tolerance = 0;  ///< The largest error, as a multiple of what is tolerated there.
  double worst = 0;  ///< The largest error, over the wanted magnitude plus the typical one.
  double squares = 0;
  double wanted_squares = 0;
};

/// How far each element may be off.
struct ElementBound {
  WARPSMITH_HD double allowed(const Miss& miss) const {
    const double by_tolerance = factor * miss.tolerated;
    if (typical == 0) return by_tolerance;
    return fmin(by_tolerance, worst * (miss.magnitude + typical) +
                                  (std::isinf(miss.error) ? 0 : miss.error - miss.excess));
  }

  Tolerance tolerance;
  double factor;  ///< Of the tolerance.
  double worst;   ///< Over the wanted magnitude plus the typical one.
  double typical;
};

/// The elements that are wrong, or if there are none, the one that is furthest off.
struct Suspects {
  WARPSMITH_HD Suspects operator+(const Suspects& other) const {
    if (count > 0 && other.count > 0)
      return {count + other.count, first < other.first ? first : other.first,
              larger(worst_error, other.worst_error)};
    return other.count > count || (count == 0 && other.worst_error > worst_error) ? other : *this;
  }

  Index count = 0;  ///< Of wrong ones.
  Index first = 0;
  double worst_error = 0;
};

/// The root mean square of the wanted values that are finite and that `dtype` can hold.
double typical_magnitude(const Want* wanted, Index count, DType dtype, Workspace& workspace);

Errors measure(const Array& got, const Want* wanted, Tolerance tolerance, double typical,
               Workspace& workspace);

/// Sets each byte of `marks` to whether that element is wrong.
Suspects mark_wrong(const Array& got, const Want* wanted, const ElementBound& bound,
                    const Array& marks, Workspace& workspace);

void store(const Array& output, const Want* wanted);

/// Gives each real of `array` an error like that of a rounding at `precision`. `random` adds one
/// that depends on `seed`, which also moves values that the precision holds exactly.
void disturb(const Array& array, Precision precision, bool random, std::uint64_t seed);

}  // namespace warpsmith::detail
