// The precisions at which a solution may be asked to compute, and what each allows.
#pragma once

#include <array>
#include <string_view>

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

/// From the finest to the coarsest. TF32 has FP16's bits, but tensor cores truncate to it.
enum class Precision { f32, f16, tf32, bf16 };

inline constexpr std::array<std::string_view, 4> kPrecisionNames = {"f32", "f16", "tf32", "bf16"};

inline std::string_view name_of(Precision precision) {
  return kPrecisionNames.at(static_cast<int>(precision));
}

inline Precision precision_of(DType dtype) {
  return dtype == DType::f16    ? Precision::f16
         : dtype == DType::bf16 ? Precision::bf16
                                : Precision::f32;
}

/// The largest relative error of one rounding.
WARPSMITH_HD constexpr double unit_of(Precision precision) {
  if (precision == Precision::f32) return 0x1p-24;
  return precision == Precision::f16 ? 0x1p-11 : precision == Precision::tf32 ? 0x1p-10 : 0x1p-8;
}

}  // namespace warpsmith::detail
