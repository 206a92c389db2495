// The last step of every kernel. A warp passes its results through shared memory in strips of
// 16 x 32, so that each lane ends up with one column: accesses are then coalesced at any alignment,
// and one copy of the code serves all tile shapes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "ops/common/ptx.cuh"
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
  } else if (activation == Activation::gelu_tanh) {
    // (1 + tanh(y)) / 2 is the sigmoid of 2y, where y = sqrt(2 / pi) (x + 0.044715 x^3).
    transform(z, [](float x, int) {
      return __fdividef(x, 1 + __expf(-x * fmaf(0.0713548163F, x * x, 1.59576912F)));
    });
  }
}

/// Turns sums into results. `extra(i)` is called only if the panel has that.
template <class F>
__device__ void apply_epilogue(const Panel& panel, float (&z)[kStripRows], F extra) {
  if (panel.extra.data == nullptr) {
    transform(z, [&](float x, int) { return panel.alpha * x; });
  } else if (panel.gates) {
    transform(z, [&](float x, int i) { return panel.alpha * x * extra(i); });
  } else {
    transform(z, [&](float x, int i) { return fmaf(panel.alpha, x, panel.beta * extra(i)); });
  }
  activate(panel.activation, panel.parameter, z);
}

__device__ inline std::int64_t extra_index(const Panel& panel, Corner at) {
  return panel.offset(panel.extra.batch, at.matrix) + at.row * panel.extra.pitch +
         at.column * panel.extra.step;
}

__device__ inline std::int64_t result_index(const Panel& panel, Corner at) {
  return panel.offset(panel.c_batch, at.matrix) + at.row * panel.c_pitch + at.column;
}

/// Adds up the lanes' sums, for the strip in which the first lane's `row` and `column` lie.
__device__ inline void store_total(const Panel& panel, float sum, unsigned row, unsigned column,
                                   bool inside) {
  for (int other = 16; other > 0; other /= 2) sum += __shfl_xor_sync(kAllLanes, sum, other);
  const std::int64_t place = row / kStripRows * panel.totals_pitch + column / kStripColumns;
  if (lane_id() == 0 && inside) panel.totals[place] = sum;
}

/// Finishes a strip whose corner lies inside the panel. It is the sum of the strips `part(0)` to
/// `part(count - 1)`.
template <class Part>
__device__ void finish_parts(const Panel& panel, Corner at, int count, Part part) {
  const int lane = lane_id(), row = at.row, j = at.column + lane;
  const int rows = j < panel.n ? static_cast<int>(panel.m) - row : 0;
  float z[kStripRows] = {};
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    const float* const strip = part(index);
    transform(z, [=](float x, int i) { return x + strip[strip_index(i, lane)]; });
  }

  float extra[kStripRows] = {};
  if (panel.extra.data != nullptr && rows > 0) {
    as_format(panel.output, panel.extra.data, [&](auto* values) {
      values += extra_index(panel, at.moved(0, lane));
      transform(extra, [&](float, int i) {
        return static_cast<float>(values[min(i, rows - 1) * panel.extra.pitch]);
      });
    });
  }
  apply_epilogue(panel, z, [&](int i) { return extra[i]; });
  if (panel.triangle != Triangle::none) {
    transform(z, [&](float x, int i) {
      return panel.first_depth(row + i, j) < panel.end_depth(row + i + 1, j + 1) ? x : 0;
    });
  }

  if (panel.total) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kStripRows; ++i) sum += i < rows ? z[i] : 0;
    return store_total(panel, sum, row, at.column, true);
  }
  as_format(panel.output, panel.c, [&](auto* c) {
    c += result_index(panel, at.moved(0, lane));
#pragma unroll
    for (int i = 0; i < kStripRows; ++i, c += panel.c_pitch) {
      if (i < rows) *c = z[i];
    }
  });
}

__device__ inline void finish_strip(const Panel& panel, const float* strip, Corner at) {
  finish_parts(panel, at, 1, [=](int) { return strip; });
}

/// Finishes a strip from registers, kRun columns in each access, for a panel that `comes_in_runs`
/// of that many. With 2, a lane's results lie as the tensor cores leave them. With 4, eight lanes
/// share a row, so that a store covers whole lines.
template <int kRun, class T = float>
class RunFinisher {
 public:
  static constexpr int kRuns = 16 / kRun;

  /// Where each of a lane's runs starts in the strip.
  __device__ static int row_in_strip(int run) { return lane_id() / kLanesInRow + down(run); }
  __device__ static int column_in_strip(int run) {
    return lane_id() % kLanesInRow * kRun + across(run);
  }

  /// Starts reading the extra. The strip need not lie inside the panel.
  __device__ RunFinisher(const Panel& panel, Corner at)
      : m_at(at.moved(row_in_strip(0), column_in_strip(0))) {
    if (panel.extra.data == nullptr) return;
    const int last_row = static_cast<int>(panel.m) - 1, last_run = static_cast<int>(panel.n) - kRun;
    const T* const extra =
        static_cast<const T*>(panel.extra.data) + panel.offset(panel.extra.batch, at.matrix);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      m_extra[run] = *reinterpret_cast<const Run*>(
          extra + min(m_at.row + down(run), last_row) * panel.extra.pitch +
          min(m_at.column + across(run), last_run));
    }
  }

  __device__ void finish(const Panel& panel, float (&z)[kStripRows]) const {
    apply_epilogue(panel, z, [&](int i) -> float { return m_extra[i / kRun].at[i % kRun]; });
    const int rows = static_cast<int>(panel.m) - m_at.row;
    const int columns = static_cast<int>(panel.n) - m_at.column;
    const auto inside = [&](int run) { return down(run) < rows && across(run) < columns; };
    if (panel.total) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 16; i += 2) sum += inside(i / kRun) ? z[i] + z[i + 1] : 0;
      return store_total(panel, sum, m_at.row, m_at.column, inside(0));
    }
    T* const corner = static_cast<T*>(panel.c) + result_index(panel, m_at);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      Run values;
#pragma unroll
      for (int i = 0; i < kRun; ++i) values.at[i] = z[run * kRun + i];
      if (inside(run))
        *reinterpret_cast<Run*>(corner + down(run) * panel.c_pitch + across(run)) = values;
    }
  }

 private:
  static constexpr int kLanesInRow = 2 * kRun;
  /// A lane's runs go down first.
  static constexpr int kRunsDown = kRun;

  struct alignas(kRun * sizeof(T)) Run {
    T at[kRun];
  };

  __device__ static int down(int run) { return run % kRunsDown * (kStripRows / kRunsDown); }
  __device__ static int across(int run) { return run / kRunsDown * kLanesInRow * kRun; }

  Corner m_at;  ///< The lane's first result.
  Run m_extra[kRuns] = {};
};

/// Starts fetching the extra for 16 rows and `width` columns.
__device__ inline void prefetch_strips(const Panel& panel, Corner at, int width) {
  if (panel.extra.data == nullptr) return;
  at.row += lane_id() % kStripRows;
  const int end = at.row < panel.m ? min(at.column + width, static_cast<int>(panel.n)) : 0;
#pragma unroll 1
  for (at.column += lane_id() / kStripRows * 16; at.column < end; at.column += 32) {
    prefetch_to_l2(static_cast<const char*>(panel.extra.data) +
                   extra_index(panel, at) * bytes_of(panel.output));
  }
}

}  // namespace warpsmith::detail::products
