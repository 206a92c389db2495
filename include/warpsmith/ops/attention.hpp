// Attention that never stores its scores. docs/kernels/attention.md says how it works.
//
// q is (..., heads, queries, width), k is (..., key heads, keys, width), v is (..., key heads,
// keys, value width) and the output is (..., heads, queries, value width). The key heads divide the
// heads, and each serves that many neighbouring ones. Arrays of rank 2 are one head.
//
// An array is used in place if its last stride is 1, no other is negative, and its rows start and
// end on multiples of 16 bytes. Any other goes through a copy in scratch. Each size is at most
// 2^30, and so is the number of tiles of 64 rows in all heads.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "warpsmith/strided.hpp"

namespace warpsmith {

/// A key that is hidden from a query has no effect on it, even if k or v hold NaN there. A query
/// that sees no key gives zeros.
template <Floating T>
struct AttentionOptions {
  /// Query i sees keys 0 to i, whatever the two lengths are.
  bool causal = false;
  /// True where a query sees a key. It broadcasts to (..., heads, queries, keys).
  std::optional<Strided<const bool>> mask = std::nullopt;
  /// In place of a mask: it is added to the scaled scores, and minus infinity hides a key.
  std::optional<Strided<const T>> bias = std::nullopt;
  /// Multiplies the scores. The default is 1 / sqrt(width).
  std::optional<float> scale = std::nullopt;
  /// How many keys each sequence has. Its axes are q's first ones, such as (batch).
  std::optional<Strided<const int>> lengths = std::nullopt;
};

/// softmax(scale * q * k^T + bias) * v, with the softmax over the keys. In FP16 and BF16 the
/// weights may be rounded to that type before they multiply v.
template <Floating T>
void scaled_dot_attention(StridedIn<T> q, StridedIn<T> k, StridedIn<T> v,
                          const std::type_identity_t<AttentionOptions<T>>& options,
                          Strided<T> output, cudaStream_t stream = nullptr);

enum class AttentionMask { none, causal };

/// For dense arrays, with no other option.
template <Floating T>
void scaled_dot_attention(In<T> q, In<T> k, In<T> v, AttentionMask mask, View<T> output,
                          cudaStream_t stream = nullptr) {
  if (mask != AttentionMask::none && mask != AttentionMask::causal) {
    detail::fail("scaled_dot_attention: the mask is ", static_cast<int>(mask),
                 ", but must be none or causal");
  }
  const AttentionOptions<T> options{.causal = mask == AttentionMask::causal};
  scaled_dot_attention<T>(q, k, v, options, Strided(output), stream);
}

/// Also writes what `attention_backward` needs of the softmax: `statistics` is (..., heads,
/// queries, 2), on a multiple of 8 bytes.
void attention_forward(StridedIn<float> q, StridedIn<float> k, StridedIn<float> v,
                       const AttentionOptions<float>& options, Strided<float> output,
                       View<float> statistics, cudaStream_t stream = nullptr);

struct AttentionGradients {
  Strided<float> q, k, v;
  /// Of the scores, (..., heads, queries, keys). Its sum over any broadcast axes is the bias's.
  std::optional<View<float>> scores = std::nullopt;
};

/// From the output's `gradient` and the arguments of `attention_forward`. It gives the same bits on
/// every run. Both widths are at least 1.
void attention_backward(StridedIn<float> q, StridedIn<float> k, StridedIn<float> v,
                        const AttentionOptions<float>& options, StridedIn<float> output,
                        In<float> statistics, StridedIn<float> gradient,
                        const AttentionGradients& gradients, cudaStream_t stream = nullptr);

}  // namespace warpsmith
