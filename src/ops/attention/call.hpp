// One checked call of attention, and the kernels that can run it.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_types.h>

#include <algorithm>
#include <cstdint>

#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::attention {

inline constexpr const char* kName = "scaled_dot_attention";

/// Operands move in squares of this side.
inline constexpr int kSide = 64;
/// The Hopper kernels keep a whole row of the output in registers.
inline constexpr int kMaxHopperWidth = 256;
inline constexpr int kMaxDecodingWidth = 128, kMaxDecodingRows = 32;
inline constexpr int kRowsPerMark = 16;
inline constexpr int kRowsPerSpan = 128;

/// In elements. An axis that is broadcast has 0.
struct Strides {
  __host__ __device__ std::int64_t of(int b, int h, int r = 0) const {
    return b * batch + h * head + r * row;
  }

  std::int64_t batch = 0, head = 0, row = 0, column = 0;
};

/// Rows that start on multiples of 16 bytes. What follows the last column, up to the next such
/// multiple, reads as zero and may be written.
template <class T>
struct Rows {
  __device__ T* at(int batch, int head, int row = 0) const {
    return data + strides.of(batch, head, row);
  }

  T* data = nullptr;
  Strides strides;
};

struct Extents {
  int batch, heads, rows, columns;
};

struct Mask {
  const void* data = nullptr;
  bool boolean = false;  ///< Or else a bias, of the call's type.
  Strides strides;
};

/// Of a tile of rows: all that they see lies in columns `first` to `last - 1`, and the mask changes
/// nothing in the clear ones.
struct alignas(16) Span {
  int first, last, clear_first, clear_last;
};

/// All of a call that does not depend on its type.
struct Task {
  __host__ __device__ int query_tiles() const { return (queries + kSide - 1) / kSide; }
  __host__ __device__ std::int64_t row_index(int b, int head, int query) const {
    return (std::int64_t{b} * heads + head) * queries + query;
  }

  /// Of a tile of kSide rows, counted over all heads.
  __device__ bool is_marked(std::int64_t tile) const {
    static_assert(kSide / kRowsPerMark == sizeof(std::uint32_t));
    return reinterpret_cast<const std::uint32_t*>(marks)[tile] != 0;
  }

  /// The most heads that can share a tile of `rows`: they have the same keys, and see the same.
  int fold(int rows) const {
    int most = 1;
    const bool alike = mask.strides.head == 0 && length_strides.head == 0;
    for (int count = 2; alike && count <= rows / queries; ++count) {
      if (group % count == 0) most = count;
    }
    return most;
  }

  int widest() const { return std::max(width, value_width); }
  /// The most keys that a query can see.
  int most_seen() const { return causal ? std::min(keys, queries) : keys; }

  Extents of_q() const { return {batch, heads, queries, width}; }
  Extents of_k() const { return {batch, heads / group, keys, width}; }
  Extents of_v() const { return {batch, heads / group, keys, value_width}; }
  Extents of_output() const { return {batch, heads, queries, value_width}; }

  int batch, heads;
  int group;  ///< The heads that share a head of keys.
  int queries, keys, width, value_width;
  float scale;
  float log2_scale;  ///< Turns a product of a query and a key into an exponent of 2.
  bool causal;
  Mask mask;
  const int* lengths = nullptr;
  Strides length_strides;
  /// For each kRowsPerSpan rows of the mask, if it has been surveyed.
  const Span* spans = nullptr;
  Strides span_strides;
  /// For each query, if wanted: its largest score as an exponent of 2, and the sum of its weights.
  float2* statistics = nullptr;
  /// For each kRowsPerMark rows of whole tiles, if wanted: whether they must be done again.
  std::uint8_t* marks = nullptr;
};

template <class T>
struct Call : Task {
  Rows<const T> q, k, v;
  Rows<T> output;
};

struct Gradients {
  Rows<const float> output;
  Rows<float> q, k, v;
  float* scores;  ///< Dense, or null.
};

/// mma.sync, for any call. If there are marks, it does only what a Hopper kernel has marked.
template <class T>
void run_general(const Call<T>& call, int multiprocessors, cudaStream_t stream);

/// mma.sync, for 16-bit calls of up to kMaxDecodingRows queries. No size is zero.
template <class T>
void run_decoding(const Call<T>& call, int multiprocessors, cudaStream_t stream);

/// TMA and wgmma. No size is zero and no axis of q, k or v is broadcast.
template <class T>
void run_sm90(const Call<T>& call, int multiprocessors, cudaStream_t stream);

void run_backward(const Call<float>& call, const Gradients& gradients, cudaStream_t stream);

}  // namespace warpsmith::detail::attention
