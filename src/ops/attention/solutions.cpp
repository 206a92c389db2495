#include "ops/c_entry.hpp"
#include "warpsmith/ops/attention.hpp"
#include "warpsmith/solutions/attention.h"

namespace warpsmith::detail {
namespace {

/// A dense (batch, token, head, width) array, as (batch, head, token, width).
template <class T>
Strided<T> by_heads(const View<T>& array) {
  const Shape& shape = array.shape;
  return {array.data,
          {shape[0], shape[2], shape[1], shape[3]},
          {shape.size(1, 4), shape[3], shape.size(2, 4), 1}};
}

}  // namespace

WARPSMITH_SOLUTION(scaled_dot_attention,
                   (const T* q, const T* k, const T* v, T* output, size_t b, size_t h, size_t s,
                    size_t e),
                   const View<T> result = view(output, b, h, s, e);
                   scaled_dot_attention<T>({q, result.shape}, {k, result.shape}, {v, result.shape},
                                           AttentionMask::none, result))
WARPSMITH_SOLUTION(masked_attention,
                   (const T* q, const T* k, const T* v, const T* bias, const int* lengths,
                    T* output, size_t b, size_t s, size_t t, size_t g, int r, size_t e, int causal,
                    int padded, int biased),
                   const std::int64_t h = Shape{extent(g), extent(r)}.size();
                   AttentionOptions<T> options{.causal = causal != 0};
                   if (padded != 0) options.lengths = view(lengths, b);
                   if (biased != 0) options.bias = view(bias, h, s, t);
                   scaled_dot_attention<T>(by_heads(view(q, b, s, h, e)),
                                           by_heads(view(k, b, t, g, e)),
                                           by_heads(view(v, b, t, g, e)), options,
                                           by_heads(view(output, b, s, h, e))))

}  // namespace warpsmith::detail
