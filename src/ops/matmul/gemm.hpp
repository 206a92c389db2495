// The one product behind every op that multiplies matrices: c = epilogue(alpha * a * b).
//
//   gemm({.op = "name", .m = m, .n = n, .k = k, .input = Format::bf16, .a = {a, k}, .b = {b, k},
//         .output = Format::f32, .c = c, .c_pitch = n, .alpha = alpha},
//        stream);
//
// It picks the kernel for the GPU and the shape, and takes any sizes, pitches and element
// alignment. The caller has checked the pointers. 16-bit operands are read in place if they start
// on 16 bytes and their pitches are multiples of 8; others are copied first.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "warpsmith/view.hpp"

namespace warpsmith::detail {

enum class Format { f32, f16, bf16 };

template <Floating T>
inline constexpr Format kFormatOf = std::is_same_v<T, float>    ? Format::f32
                                    : std::is_same_v<T, __half> ? Format::f16
                                                                : Format::bf16;

/// Two levels of matrices: their counts, or the elements from one matrix to the next. A stride of 0
/// repeats a matrix.
struct Batch {
  std::int64_t inner = 0, outer = 0;
};

/// A set of lines of k elements: the m rows of a, or the n columns of b.
struct Operand {
  const void* data = nullptr;
  /// Elements from one row in memory to the next. It is not negative.
  std::int64_t pitch = 0;
  /// Each line is a row in memory, so a is m x k and b is n x k. Otherwise a is k x m, b is k x n.
  bool k_major = true;
  /// For b in an FP32 product that `takes_int8`: `data` is int8, k-major and dense, and each
  /// `group_size` elements are multiplied by the next of `scales`.
  int group_size = 0;
  const float* scales = nullptr;
  Batch batch;
};

/// A value for each result, in the output's format. A bias has a pitch of 0. It may be the output.
struct Extra {
  const void* data = nullptr;
  /// Elements from one row to the next, and from one column to the next.
  std::int64_t pitch = 0, step = 1;
  Batch batch;
};

enum class Activation { none, relu, leaky_relu, swish, sigmoid, gelu_tanh };
enum class Triangle { none, upper, lower };

struct Gemm {
  /// Names the op in errors.
  const char* op = "gemm";
  std::int64_t m = 0, n = 0, k = 0;
  Format input = Format::f32;
  Operand a, b;
  Format output = Format::f32;
  void* c = nullptr;
  std::int64_t c_pitch = 0;

  // With z = alpha * sum + beta * extra, the result is activation(z).
  float alpha = 1, beta = 1;
  Extra extra;
  /// z is alpha * sum * extra instead.
  bool gates = false;
  Activation activation = Activation::none;
  /// The slope of leaky_relu, or the factor of swish.
  float parameter = 0;
  /// `c` is one element, which gets the sum of all results.
  bool total = false;

  /// The part of a, b and c that is not zero. The rest of a and b is ignored.
  Triangle triangle = Triangle::none;
  /// FP32 operands stay off the tensor cores.
  bool plain = false;

  /// Under 2^31 matrices in all, and only one with a total, a triangle or int8.
  Batch batch{1, 1};
  Batch c_batch;

  std::int64_t matrices() const { return batch.inner * batch.outer; }
};

/// Whether b may be int8 at this depth, if it starts on 8 bytes and its groups are multiples of 8.
/// The product must then be FP32 and have no epilogue.
constexpr bool takes_int8(std::int64_t k) { return k >= 32 && k <= std::int64_t{1} << 22; }

/// Allocates its own scratch, of at most 2 GiB.
void gemm(const Gemm& product, cudaStream_t stream);

/// How long the product is expected to take on an H100 that has this GPU's multiprocessors.
double gemm_microseconds(const Gemm& product);

/// For a caller with scratch of its own, which saves an allocation. It must be 256-byte aligned.
std::size_t gemm_scratch_bytes(const Gemm& product);
void gemm(const Gemm& product, void* scratch, cudaStream_t stream);

}  // namespace warpsmith::detail
