// The last step of every kernel. A warp passes its results through shared memory in strips of
// 16 x 32, so that each lane ends up with one column: accesses are then coalesced at any alignment,
// and one copy of the code serves all tile shapes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "ops/matmul/panel.hpp"

namespace warpsmith::detail::products {

inline constexpr unsigned kAllLanes = 0xffffffffU;
inline constexpr int kStripSize = kStripRows * kStripColumns;

/// The shared memory that each warp needs to finish its results.
struct alignas(16) Staging {
  float strips[2][kStripSize];
};

__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % 32); }

/// Where a lane's sum `i` lies among 16 rows, as both mma.sync and wgmma leave them.
__device__ inline int row_of(int i) { return lane_id() / 4 + (i & 2) * 4; }
__device__ inline int column_of(int i) { return i / 4 * 8 + lane_id() % 4 * 2 + i % 2; }

/// Strips have TMA's 128-byte swizzle.
__device__ inline int strip_index(int row, int column) {
  return row * kStripColumns + (column ^ (row % 8 * 4));
}

/// Calls `f` with `pointer` as the type that `format` names.
template <class F>
__device__ void as_format(Format format, const void* pointer, F f) {
  void* const data = const_cast<void*>(pointer);
  if (format == Format::f32) {
    f(static_cast<float*>(data));
  } else if (format == Format::f16) {
    f(static_cast<__half*>(data));
  } else {
    f(static_cast<__nv_bfloat16*>(data));
  }
}

template <class F>
__device__ void transform(float (&z)[kStripRows], F f) {
#pragma unroll
  for (int i = 0; i < kStripRows; ++i) z[i] = f(z[i], i);
}

// The fast exponential's error, about |x| 2^-23, is what rounding x has already cost.
__device__ inline void activate(Activation activation, float parameter, float (&z)[kStripRows]) {
  if (activation == Activation::relu) {
    transform(z, [](float x, int) { return x < 0 ? 0 : x; });
  } else if (activation == Activation::leaky_relu) {
    transform(z, [=](float x, int) { return x > 0 ? x : parameter * x; });
  } else if (activation == Activation::swish) {
    transform(z, [=](float x, int) { return parameter * __fdividef(x, 1 + __expf(-x)); });
  } else if (activation == Activation::sigmoid) {
    transform(z, [](float x, int) { return __fdividef(1, 1 + __expf(-x)); });
  }
}

/// Adds up the lanes' sums, for the strip in which the first lane's `row` and `column` lie.
__device__ inline void store_total(const Panel& panel, float sum, unsigned row, unsigned column,
                                   bool inside) {
  for (int other = 16; other > 0; other /= 2) sum += __shfl_xor_sync(kAllLanes, sum, other);
  const std::int64_t place = row / kStripRows * panel.totals_pitch + column / kStripColumns;
  if (lane_id() == 0 && inside) panel.totals[place] = sum;
}

/// Finishes the strip at `row` and `column`, which lie inside the panel. It is the sum of the
/// strips `part(0)` to `part(count - 1)`.
template <class Part>
__device__ void finish_parts(const Panel& panel, int row, int column, int count, Part part) {
  const int lane = lane_id(), j = column + lane;
  const int rows = j < panel.n ? static_cast<int>(panel.m) - row : 0;
  const std::int64_t pitch = panel.c_pitch, top = row * pitch + j;
  float z[kStripRows] = {};
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    const float* const strip = part(index);
    transform(z, [=](float x, int i) { return x + strip[strip_index(i, lane)]; });
  }

  float bias = 0;
  if (panel.bias != nullptr && rows > 0) {
    as_format(panel.output, panel.bias, [&](auto* values) { bias = values[j]; });
  }
  transform(z, [&](float x, int) { return fmaf(panel.alpha, x, bias); });
  if (panel.gate != nullptr && rows > 0) {
    as_format(panel.output, panel.gate, [&](auto* gate) {
      transform(z, [=](float x, int i) {
        return x * static_cast<float>(gate[top + min(i, rows - 1) * pitch]);
      });
    });
  }
  activate(panel.activation, panel.parameter, z);
  if (panel.triangle != Triangle::none) {
    transform(z, [&](float x, int i) {
      return panel.first_depth(row + i, j) < panel.end_depth(row + i + 1, j + 1) ? x : 0;
    });
  }

  if (panel.total) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kStripRows; ++i) sum += i < rows ? z[i] : 0;
    return store_total(panel, sum, row, column, true);
  }
  as_format(panel.output, panel.c, [&](auto* c) {
    c += top;
#pragma unroll
    for (int i = 0; i < kStripRows; ++i, c += pitch) {
      if (i < rows) *c = z[i];
    }
  });
}

__device__ inline void finish_strip(const Panel& panel, const float* strip, int row, int column) {
  finish_parts(panel, row, column, 1, [=](int) { return strip; });
}

/// Finishes strips straight from the registers where the tensor cores leave them, in pairs of
/// columns. It is for panels that `comes_in_pairs`.
class FragmentFinisher {
 public:
  /// Starts reading the bias and the gate. The strip need not lie inside the panel.
  __device__ FragmentFinisher(const Panel& panel, int row, int column)
      : m_row(row + lane_id() / 4), m_column(column + lane_id() % 4 * 2) {
    const int last_row = static_cast<int>(panel.m) - 1, last_pair = static_cast<int>(panel.n) - 2;
    const auto read = [&](const void* from, std::int64_t offset, int pair) {
      return __ldg(reinterpret_cast<const float2*>(static_cast<const float*>(from) + offset +
                                                   min(m_column + 8 * pair, last_pair)));
    };
    if (panel.gate != nullptr) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        m_extra[i] = read(panel.gate, min(m_row + i % 2 * 8, last_row) * panel.c_pitch, i / 2);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        m_extra[i] = panel.bias != nullptr ? read(panel.bias, 0, i) : float2{};
      }
    }
  }

  __device__ void finish(const Panel& panel, float (&z)[kStripRows]) const {
    const auto extra = [&](int pair, int i) { return i % 2 ? m_extra[pair].y : m_extra[pair].x; };
    if (panel.gate != nullptr) {
      transform(z, [&](float x, int i) { return panel.alpha * x * extra(i / 2, i); });
    } else {
      transform(z, [&](float x, int i) { return fmaf(panel.alpha, x, extra(i / 4, i)); });
    }
    activate(panel.activation, panel.parameter, z);

    const int rows = static_cast<int>(panel.m) - m_row,
              columns = static_cast<int>(panel.n) - m_column;
    const auto inside = [&](int pair) { return pair % 2 * 8 < rows && pair / 2 * 8 < columns; };
    if (panel.total) {
      float sum = 0;
#pragma unroll
      for (int pair = 0; pair < 8; ++pair) sum += inside(pair) ? z[2 * pair] + z[2 * pair + 1] : 0;
      return store_total(panel, sum, m_row, m_column, inside(0));
    }
    float* const upper = static_cast<float*>(panel.c) + m_row * panel.c_pitch + m_column;
    float* const lower = upper + 8 * panel.c_pitch;
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
      if (!inside(pair)) continue;
      *reinterpret_cast<float2*>((pair % 2 ? lower : upper) + pair / 2 * 8) = {z[2 * pair],
                                                                               z[2 * pair + 1]};
    }
  }

 private:
  int m_row, m_column;  ///< Of the lane's first result.
  float2 m_extra[8];    ///< The gate, or else the bias.
};

/// Starts fetching what `finish_strip` will read for 16 rows and `width` columns.
__device__ inline void prefetch_strips(const Panel& panel, int row, int column, int width) {
  const auto prefetch = [&](const void* base, std::int64_t offset) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(base) +
                                                  offset * bytes_of(panel.output)));
  };
  if (panel.bias == nullptr && panel.gate == nullptr) return;
  const int i = row + lane_id() % kStripRows;
  const int end = i < panel.m ? min(column + width, static_cast<int>(panel.n)) : 0;
#pragma unroll 1
  for (int j = column + lane_id() / kStripRows * 16; j < end; j += 32) {
    if (panel.bias != nullptr) prefetch(panel.bias, j);
    if (panel.gate != nullptr) prefetch(panel.gate, i * panel.c_pitch + j);
  }
}

}  // namespace warpsmith::detail::products
