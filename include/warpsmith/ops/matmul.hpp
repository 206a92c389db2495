// Matrix products. Sums are FP32, whichever type is stored. Unless it must be square, the first
// operand may have any rank from 1: its last axis is the depth k, and the output keeps the others.
//
// A Strided operand is read in place if one of its last two axes has a stride of 1 and none has a
// negative one, so it may be transposed, sliced or broadcast. Any other is copied to scratch first.
//
// k is at most 2^27. A product takes at most 2 GiB of stream-ordered scratch, and any such copies.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>

#include "warpsmith/strided.hpp"

namespace warpsmith {

/// How FP32 operands are multiplied. 16-bit ones always go to the tensor cores.
enum class Arithmetic {
  /// On the tensor cores, as pairs of FP16 values, wherever that is quicker and as accurate.
  fastest,
  /// By FP32 multiply-adds alone.
  plain,
};

/// A product's last argument: a stream, or `{stream, Arithmetic::plain}`.
struct ProductOptions {
  ProductOptions(cudaStream_t stream = nullptr, Arithmetic arithmetic = Arithmetic::fastest)
      : stream(stream), arithmetic(arithmetic) {}

  cudaStream_t stream;
  Arithmetic arithmetic;
};

/// c (..., m, n) = a (..., m, k) times b (..., k, n), as in NumPy: the leading axes broadcast, and
/// either operand may be a vector, whose axis c then lacks.
template <Floating T>
void matmul(StridedIn<T> a, StridedIn<T> b, View<T> c, ProductOptions options = {});

/// c = beta * input + alpha * matmul(a, b). The input broadcasts to c, as a bias does, or is c
/// itself. What has a factor of 0 is not read. One of c's last two axes has a stride of 1.
template <Floating T>
void addmm(std::optional<StridedIn<T>> input, StridedIn<T> a, StridedIn<T> b, float beta,
           float alpha, Strided<T> c, ProductOptions options = {});

/// The product of two square matrices whose elements below the diagonal count as zero, whatever
/// they hold. Those of `c` are set to zero.
template <Floating T>
void upper_triangular_matmul(In<T> a, In<T> b, View<T> c, ProductOptions options = {});

/// As upper_triangular_matmul, with the elements above the diagonal as zero.
template <Floating T>
void lower_triangular_matmul(In<T> a, In<T> b, View<T> c, ProductOptions options = {});

/// y (...) = a (..., k) times x (k), in plain FP32 arithmetic and for any k.
template <Floating T>
void matrix_vector(In<T> a, In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// A square matrix to a power of 0 or more, by repeated squaring. Each product is rounded to T, and
/// a power over 2 takes one more matrix of scratch.
template <Floating T>
void matrix_power(In<T> a, std::int64_t exponent, View<T> c, ProductOptions options = {});

/// y (..., n) = x (..., k) times the transpose of weight (n, k), plus bias (n) if there is one.
template <Floating T>
void linear(StridedIn<T> x, StridedIn<T> weight, std::optional<StridedIn<T>> bias, View<T> y,
            ProductOptions options = {});

/// y = max(0, z), where z = linear(x, weight, bias).
template <Floating T>
void linear_relu(StridedIn<T> x, StridedIn<T> weight, StridedIn<T> bias, View<T> y,
                 ProductOptions options = {});

/// y = scale * z * sigmoid(z), with z as in linear_relu.
template <Floating T>
void linear_swish(StridedIn<T> x, StridedIn<T> weight, StridedIn<T> bias, float scale, View<T> y,
                  ProductOptions options = {});

/// c = scale * z * sigmoid(z), where z = matmul(a, b). From here on, b is one matrix.
template <Floating T>
void matmul_swish(StridedIn<T> a, StridedIn<T> b, float scale, View<T> c,
                  ProductOptions options = {});

/// c = z if z > 0, else slope * z, where z is matmul(a, b) times `gate`, element by element.
template <Floating T>
void matmul_gated_leaky_relu(StridedIn<T> a, StridedIn<T> b, StridedIn<T> gate, float slope,
                             View<T> c, ProductOptions options = {});

/// One value: the sum of sigmoid(z) over z = matmul(a, b), which has at most 2^27 blocks of
/// 16 x 32 elements.
template <Floating T>
void matmul_sigmoid_sum(StridedIn<T> a, StridedIn<T> b, View<T> sum, ProductOptions options = {});

}  // namespace warpsmith
