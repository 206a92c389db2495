// Norms and softmax. A row is the last axis unless an op says otherwise, and variances are biased.
// An output of the input's shape may be that input.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "warpsmith/view.hpp"

namespace warpsmith {

/// An input that may be left out: a view, `{pointer, shape}` or `std::nullopt`.
template <class T>
struct OptionalView : std::optional<View<const T>> {
  using std::optional<View<const T>>::optional;
  OptionalView(const T* data, const Shape& shape) : OptionalView(View(data, shape)) {}
};

template <class T>
using OptionalIn = std::type_identity_t<OptionalView<T>>;

/// x / sqrt(mean(x^2) + epsilon) * weight. A row is the last axes of x, as many as the weight has.
/// An epsilon that equals the length of a row is taken for a misplaced size, and refused.
template <Floating T>
void rms_norm(In<T> x, float epsilon, OptionalIn<T> weight, View<T> y,
              cudaStream_t stream = nullptr);

template <Floating T>
inline void rms_norm(In<T> x, float epsilon, View<T> y, cudaStream_t stream = nullptr) {
  rms_norm(x, epsilon, std::nullopt, y, stream);
}

/// x / (sum |x| + 1e-10).
template <Floating T>
void l1_norm(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// x / (sqrt(sum x^2) + 1e-10).
template <Floating T>
void l2_norm(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// x / max |x|. A row of zeros gives NaN.
template <Floating T>
void max_normalize(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// x - mean(x).
template <Floating T>
void mean_subtract(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// (x - mean) / sqrt(variance + epsilon) * gamma + beta. A row is the last axes of x, as many as
/// gamma or beta has, or one if both are left out.
template <Floating T>
void layer_norm(In<T> x, OptionalIn<T> gamma, OptionalIn<T> beta, float epsilon, View<T> y,
                cudaStream_t stream = nullptr);

/// (x - mean) / sqrt(variance + epsilon), with one mean and variance for each index of axis 1.
template <Floating T>
void batch_norm(In<T> x, float epsilon, View<T> y, cudaStream_t stream = nullptr);

/// exp(x - max) / sum exp(x - max) along axis `dim`.
template <Floating T>
void softmax(In<T> x, int dim, View<T> y, cudaStream_t stream = nullptr);

/// x - max - ln(sum exp(x - max)).
template <Floating T>
void log_softmax(In<T> x, View<T> y, cudaStream_t stream = nullptr);

/// One value a row: 1 - dot(p, t) / (max(|p|, 1e-8) * max(|t|, 1e-8)).
template <Floating T>
void cosine_distance(In<T> predictions, In<T> targets, View<T> distance,
                     cudaStream_t stream = nullptr);

}  // namespace warpsmith
