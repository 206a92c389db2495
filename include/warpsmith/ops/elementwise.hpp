// Elementwise ops. The output has the shape of the inputs, and may be one of them.
#pragma once

#include <cuda_runtime_api.h>

#include "warpsmith/view.hpp"

namespace warpsmith {

/// max(x, 0).
template <Floating T>
void relu(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// x if x > 0, else alpha * x.
template <Floating T>
void leaky_relu(In<T> x, float alpha, View<T> y, cudaStream_t stream = nullptr);

/// x if x > 0, else alpha * (exp(x) - 1).
template <Floating T>
void elu(In<T> x, float alpha, View<T> y, cudaStream_t stream = nullptr);

/// elu with the self-normalising constants.
template <Floating T>
void selu(In<T> x, View<T> y, cudaStream_t stream = nullptr);

enum class GeluApproximation { none, tanh };

/// x * (1 + erf(x / sqrt(2))) / 2, or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) for the erf.
template <Floating T>
void gelu(In<T> x, GeluApproximation approximate, View<T> y, cudaStream_t stream = nullptr);

template <Floating T>
inline void gelu(In<T> x, View<T> y, cudaStream_t stream = nullptr) {
  gelu(x, GeluApproximation::none, y, stream);
}

/// 1 / (1 + exp(-x)).
template <Floating T>
void sigmoid(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// clamp(x + 3, 0, 6) / 6.
template <Floating T>
void hard_sigmoid(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// ln(1 + exp(x)), or x itself above 20.
template <Floating T>
void soft_plus(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// x * sigmoid(x).
template <Floating T>
void swish(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// The hyperbolic tangent.
template <Floating T>
void tanh(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// a + b.
template <Floating T>
void vector_addition(In<T> a, In<T> b, View<T> sum, cudaStream_t stream = nullptr);

/// x * scalar.
template <Floating T>
void matrix_scalar(In<T> x, float scalar, View<T> y, cudaStream_t stream = nullptr);

/// c[i, j] = diagonal[i] * b[i, j], for a diagonal of shape (n) and b of shape (n, m).
template <Floating T>
void diagonal_matmul(In<T> diagonal, In<T> b, View<T> c, cudaStream_t stream = nullptr);

/// max(0, 1 - p * t).
template <Floating T>
void hinge_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream = nullptr);

/// With d = |p - t|: d * d / 2 if d < 1, else d - 0.5.
template <Floating T>
void huber_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream = nullptr);

/// t * (ln t - ln p) where t > 0, else 0, with p and t raised to at least 1e-10.
template <Floating T>
void kl_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream = nullptr);

}  // namespace warpsmith
