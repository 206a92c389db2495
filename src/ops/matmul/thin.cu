// Products that have too few rows or columns to fill a tile, such as many small matrices, points
// times a 3 x 3 matrix, or a few long dot products. Memory sets their time, so they are plain FP32
// arithmetic on operands of any type and alignment, which L1 serves again and again.
#include "ops/matmul/epilogue.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kThreads = 128, kSide = kThinSide;

/// Finishes the results that are `inside(i)`, each of which is at `place(i)`.
template <class T, class Place, class Inside>
__device__ void finish_scattered(const Panel& panel, float (&z)[kStripRows], Place place,
                                 Inside inside) {
  apply_epilogue(panel, z, [&](int i) -> float {
    if (!inside(i)) return 0;
    return static_cast<const T*>(panel.extra.data)[extra_index(panel, place(i))];
  });
  T* const c = static_cast<T*>(panel.c) + panel.offset(panel.c_batch, place(0).matrix);
#pragma unroll
  for (int i = 0; i < kStripRows; ++i) {
    if (inside(i)) c[place(i).row * panel.c_pitch + place(i).column] = z[i];
  }
}

/// A team's rows lie `down` apart and its columns `across`, so that neighbouring teams touch
/// neighbouring memory.
template <class T, class Out>
__global__ __launch_bounds__(kThreads) void thin_product(const __grid_constant__ Panel panel,
                                                         unsigned down, unsigned across) {
  const unsigned thread = blockIdx.x * kThreads + threadIdx.x;
  const unsigned team = thread >> (__ffs(panel.splits) - 1), rank = thread & (panel.splits - 1);
  const unsigned matrix = team / (down * across), within = team - matrix * down * across;
  const Corner at{static_cast<int>(min(matrix, panel.matrix_count - 1U)),
                  static_cast<int>(within / across), static_cast<int>(within % across)};
  const auto place = [=](int i) { return at.moved(i / kSide * down, i % kSide * across); };
  const int m = panel.m, n = panel.n, depth = matrix < panel.matrix_count ? panel.k : 0;

  const auto step_of = [](const Operand& operand) { return operand.k_major ? 1 : operand.pitch; };
  const auto gap_of = [](const Operand& operand) { return operand.k_major ? operand.pitch : 1; };
  const auto start_of = [&](const Operand& operand, int line) {
    return static_cast<const T*>(operand.data) + panel.offset(operand.batch, at.matrix) +
           line * gap_of(operand) + rank * step_of(operand);
  };
  const T *a = start_of(panel.a, at.row), *b = start_of(panel.b, at.column);
  const std::int64_t next_a = panel.splits * step_of(panel.a), gap_a = down * gap_of(panel.a);
  const std::int64_t next_b = panel.splits * step_of(panel.b), gap_b = across * gap_of(panel.b);
  pdl_trigger_then_wait();

  float z[kStripRows] = {};
#pragma unroll 4
  for (int k = rank; k < depth; k += panel.splits, a += next_a, b += next_b) {
    float x[kSide] = {}, y[kSide] = {};
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      if (place(kSide * i).row < m) x[i] = a[i * gap_a];
      if (place(i).column < n) y[i] = b[i * gap_b];
    }
    transform(z, [&](float sum, int i) { return fmaf(x[i / kSide], y[i % kSide], sum); });
  }
#pragma unroll 1
  for (int bit = 1; bit < panel.splits; bit *= 2) {
    transform(z, [=](float sum, int) { return sum + __shfl_xor_sync(kAllLanes, sum, bit); });
  }
  if (rank != 0 || matrix >= panel.matrix_count) return;
  finish_scattered<Out>(panel, z, place,
                        [&](int i) { return place(i).row < m && place(i).column < n; });
}

constexpr int kAddingWarps = 16;

/// A block takes 32 results, and its warps share the chunks.
__global__ __launch_bounds__(32 *
                             kAddingWarps) void add_partials(const __grid_constant__ Panel panel,
                                                             const float* partials, int count) {
  __shared__ double of_warps[kAddingWarps][32];
  const unsigned n = panel.n, size = panel.m * n, index = blockIdx.x * 32 + lane_id(),
                 warp = threadIdx.x / 32;
  partials += std::int64_t{blockIdx.y} * count * size + index;
  pdl_trigger_then_wait();
  double sum = 0;
#pragma unroll 8
  for (int chunk = warp; chunk < count && index < size; chunk += kAddingWarps) {
    sum += partials[std::int64_t{chunk} * size];
  }
  of_warps[warp][lane_id()] = sum;
  __syncthreads();
  if (warp != 0 || index >= size) return;
  for (int other = 1; other < kAddingWarps; ++other) sum += of_warps[other][lane_id()];
  float z[kStripRows] = {static_cast<float>(sum)};
  const Corner at{static_cast<int>(blockIdx.y), static_cast<int>(index / n),
                  static_cast<int>(index % n)};
  as_format(panel.output, panel.c, [&]<class T>(T*) {
    finish_scattered<T>(panel, z, [=](int) { return at; }, [](int i) { return i == 0; });
  });
}

template <class T>
void multiply_as(const Panel& panel, cudaStream_t stream) {
  const unsigned down = ceil_div(panel.m, kSide), across = ceil_div(panel.n, kSide);
  const Grid grid{dim3(ceil_div(down * across * panel.matrix_count * panel.splits, kThreads)),
                  kThreads};
  if (panel.output == Format::f32) {
    return KernelQueue(panel.op, stream)
        .launch_dependent(thin_product<T, float>, grid, panel, down, across);
  }
  KernelQueue(panel.op, stream).launch_dependent(thin_product<T, T>, grid, panel, down, across);
}

}  // namespace

void multiply_thin(const Panel& panel, cudaStream_t stream) {
  if (panel.input == Format::f32) return multiply_as<float>(panel, stream);
  if (panel.input == Format::f16) return multiply_as<__half>(panel, stream);
  multiply_as<__nv_bfloat16>(panel, stream);
}

void add_chunks(const Panel& panel, const float* partials, int count, cudaStream_t stream) {
  const Grid grid{dim3(ceil_div(panel.m * panel.n, 32), panel.matrix_count), 32 * kAddingWarps};
  KernelQueue(panel.op, stream).launch_dependent(add_partials, grid, panel, partials, count);
}

}  // namespace warpsmith::detail::products
