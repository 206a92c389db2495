// Elementwise ops. The output has the shape of the inputs, and may be one of them.
// elementwise_list.h names relu and the others of the first three forms, with their formulas.
#pragma once

#include <cuda_runtime_api.h>

#include "warpsmith/elementwise_list.h"
#include "warpsmith/view.hpp"

namespace warpsmith {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define WARPSMITH_UNARY(op) \
  template <Floating T>     \
  void op(In<T> x, View<T> y, cudaStream_t stream = nullptr);
#define WARPSMITH_SCALAR(op, scalar) \
  template <Floating T>              \
  void op(In<T> x, float scalar, View<T> y, cudaStream_t stream = nullptr);
#define WARPSMITH_BINARY(op, a, b) \
  template <Floating T>            \
  void op(In<T> a, In<T> b, View<T> y, cudaStream_t stream = nullptr);
// NOLINTEND(bugprone-macro-parentheses)
WARPSMITH_UNARY_OPS(WARPSMITH_UNARY)
WARPSMITH_SCALAR_OPS(WARPSMITH_SCALAR)
WARPSMITH_BINARY_OPS(WARPSMITH_BINARY)
#undef WARPSMITH_UNARY
#undef WARPSMITH_SCALAR
#undef WARPSMITH_BINARY

/// x if x > 0, else alpha * (exp(x) - 1).
template <Floating T>
void elu(In<T> x, float alpha, View<T> y, cudaStream_t stream = nullptr);

enum class GeluApproximation { none, tanh };

/// x * (1 + erf(x / sqrt(2))) / 2, or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) for the erf.
template <Floating T>
void gelu(In<T> x, GeluApproximation approximate, View<T> y, cudaStream_t stream = nullptr);

template <Floating T>
inline void gelu(In<T> x, View<T> y, cudaStream_t stream = nullptr) {
  gelu(x, GeluApproximation::none, y, stream);
}

/// x * scalar.
template <Floating T>
void matrix_scalar(In<T> x, float scalar, View<T> y, cudaStream_t stream = nullptr);

/// c[i, j] = diagonal[i] * b[i, j], for a diagonal of shape (n) and b of shape (n, m).
template <Floating T>
void diagonal_matmul(In<T> diagonal, In<T> b, View<T> c, cudaStream_t stream = nullptr);

}  // namespace warpsmith
