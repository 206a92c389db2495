// Hopper's wgmma on plain arrays of registers, from CuTe's atoms.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include <cstdint>
#include <cute/arch/mma_sm90.hpp>
#include <type_traits>
#include <utility>

namespace warpsmith::detail {

namespace gmma = cute::SM90::GMMA;

/// Whether an operand's rows in shared memory run along the terms of its sums (K) or across (MN).
using Major = gmma::Major;

/// Starts sums = a * b, or with `adds` sums += a * b, for 64 rows and 16 terms of type T. `b` is a
/// descriptor, and `a` is one too or points to four registers.
template <class T, Major kOfB = Major::K, Major kOfA = Major::K, int kCount, class A>
__device__ void wgmma(float (&sums)[kCount], A a, std::uint64_t b, bool adds) {
  using E = std::conditional_t<std::is_same_v<T, __half>, cute::half_t, cute::bfloat16_t>;
  using Shape = cute::Shape<cute::_64, cute::Int<2 * kCount>, cute::_16>;
  const auto scale = adds ? gmma::ScaleOut::One : gmma::ScaleOut::Zero;
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    if constexpr (std::is_pointer_v<A>) {
      using Op = decltype(gmma::rs_op_selector<E, E, float, Shape, kOfA, kOfB>());
      Op::fma(a[0], a[1], a[2], a[3], b, sums[kIndex]..., scale);
    } else {
      using Op = decltype(gmma::ss_op_selector<E, E, float, Shape, kOfA, kOfB>());
      Op::fma(a, b, sums[kIndex]..., scale);
    }
  }(std::make_integer_sequence<int, kCount>{});
}

/// Keeps the compiler from moving uses of registers across the start or the end of a wgmma.
template <class Register, int kCount>
__device__ void fence_operands(Register (&registers)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (std::is_array_v<Register>) {
      fence_operands(registers[i]);
    } else {
      cute::warpgroup_fence_operand(registers[i]);
    }
  }
}

}  // namespace warpsmith::detail
