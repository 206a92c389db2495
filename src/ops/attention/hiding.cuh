// Which scores count: the causal mask, the lengths, and the caller's mask or bias.
//
// A tile's rows are queries and its columns keys. With kByKey it is the other way round, and the
// task's mask and spans are then transposed too.
#pragma once

#include <cfloat>

#include "ops/attention/call.hpp"
#include "ops/attention/softmax.cuh"
#include "ops/common/ptx.cuh"

namespace warpsmith::detail::attention {

__device__ inline int length_of(const Task& task, int batch, int head) {
  if (task.lengths == nullptr) return task.keys;
  return min(max(__ldg(task.lengths + task.length_strides.of(batch, head)), 0), task.keys);
}

/// Of `rows` from `row` on, which lie in one of the mask's spans. It is all zeros if they see
/// nothing.
template <bool kByKey = false>
__device__ Span span_of(const Task& task, int batch, int head, int row, int rows) {
  const int length = length_of(task, batch, head);
  const int first = kByKey && task.causal ? row : 0;
  const int last = kByKey        ? (row < length ? task.queries : 0)
                   : task.causal ? min(length, min(task.queries, row + rows))
                                 : length;
  Span span{first, last, first, task.mask.data == nullptr ? last : 0};
  if (task.spans != nullptr) {
    const Span found = task.spans[task.span_strides.of(batch, head, row / kRowsPerSpan)];
    span = {max(first, found.first), min(last, found.last), found.clear_first,
            min(last, found.clear_last)};
  }
  return span.first < span.last ? span : Span{};
}

/// One row: the columns that the mask may let it see, and where its part of the mask starts.
struct Line {
  __device__ bool covers(int column) const { return column >= first && column < last; }

  int first, last;
  std::int64_t offset;
};

template <bool kByKey = false>
__device__ Line line_of(const Task& task, const Span& span, int batch, int head, int row) {
  Line line{span.first, span.last, task.mask.strides.of(batch, head, row)};
  if constexpr (kByKey) {
    if (task.causal) line.first = max(line.first, row);
    if (row >= length_of(task, batch, head)) line.last = 0;
  } else if (task.causal) {
    line.last = min(line.last, row + 1);
  }
  return line;
}

/// `factor` brings a bias to the score's unit. The least finite bias, which programs use for
/// padding, still leaves a finite score.
template <class E>
__device__ float with_mask(float score, E element, float factor) {
  if constexpr (sizeof(E) == 1) {
    return element != 0 ? score : -INFINITY;
  } else {
    const float bias = element;
    return bias == -INFINITY ? bias : max_or_nan(fmaf(bias, factor, score), -FLT_MAX);
  }
}

template <class T, class F>
__device__ auto with_elements(const Mask& mask, F f) {
  return mask.boolean ? f(static_cast<const std::uint8_t*>(mask.data))
                      : f(static_cast<const T*>(mask.data));
}

template <class T>
__device__ float hide_one(float score, const Mask& mask, const Line& line, int column,
                          float factor) {
  if (!line.covers(column)) return -INFINITY;
  if (mask.data == nullptr) return score;
  return with_elements<T>(mask, [&](const auto* elements) {
    return with_mask(score, elements[line.offset + column * mask.strides.column], factor);
  });
}

/// For a whole warp, whose scores start at `column`: adds any bias, and makes the hidden ones minus
/// infinity. False if none can be hidden.
template <class T, bool kMasks = true, int N>
__device__ bool hide(float (&scores)[N], const Mask& mask, const Span& span, const Line (&lines)[2],
                     int column, float factor) {
  const int end = column + 2 * N, own = column + 2 * (threadIdx.x % 4);
  const bool whole = __all_sync(kWholeWarp, column >= max(lines[0].first, lines[1].first) &&
                                                end <= min(lines[0].last, lines[1].last));
  const bool masked = kMasks && (max(column, span.first) < span.clear_first ||
                                 min(end, span.last) > span.clear_last);
  // Counted from the lane's own first column, to which all of its others are constants.
  const Line near[] = {{lines[0].first - own, lines[0].last - own, 0},
                       {lines[1].first - own, lines[1].last - own, 0}};
  if (masked) {
    with_elements<T>(mask, [&]<class E>(const E* elements) {
      struct alignas(2 * sizeof(E)) Pair {
        E first, second;
      };
      const std::int64_t stride = mask.strides.column;
      const E* const rows[] = {elements + lines[0].offset + own * stride,
                               elements + lines[1].offset + own * stride};
      const auto addresses =
          reinterpret_cast<std::uintptr_t>(rows[0]) | reinterpret_cast<std::uintptr_t>(rows[1]);
      if (whole && stride == 1 && __all_sync(kWholeWarp, addresses % sizeof(Pair) == 0)) {
#pragma unroll
        for (int i = 0; i < N; i += 2) {
          const Pair pair = *reinterpret_cast<const Pair*>(rows[half_of(i)] + column_of(i));
          scores[i] = with_mask(scores[i], pair.first, factor);
          scores[i + 1] = with_mask(scores[i + 1], pair.second, factor);
        }
        return;
      }
#pragma unroll
      for (int i = 0; i < N; ++i) {
        E element{};
        if (near[half_of(i)].covers(column_of(i)))
          element = rows[half_of(i)][column_of(i) * stride];
        scores[i] = with_mask(scores[i], element, factor);
      }
    });
  }
  if (!whole) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (!near[half_of(i)].covers(column_of(i))) scores[i] = -INFINITY;
    }
  }
  return masked || !whole;
}

}  // namespace warpsmith::detail::attention
