// FP32 products with k up to 32, in plain arithmetic. They have so little to multiply that what
// counts is a short way from the one round of loads to the stores.
#include "ops/matmul/epilogue.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kColumns = 128, kThreads = 256;
constexpr int kDepth = kShallowDepth, kPieces = kDepth / 4;
constexpr int kWarpsAcross = kColumns / kStripColumns;
/// In each turn, a warp works out a strip. One is stored while the next is multiplied.
constexpr int kTurns = 2, kTurnRows = kThreads / 32 / kWarpsAcross * kStripRows;
constexpr int kRows = kTurns * kTurnRows;

using Finisher = RunFinisher<4>;

__device__ float4 load_piece(const Operand& operand, int row, int column, bool inside) {
  const float* const from = static_cast<const float*>(operand.data) + row * operand.pitch + column;
  return inside ? *reinterpret_cast<const float4*>(from) : float4{};
}

template <bool kKMajor>
__global__ __launch_bounds__(kThreads,
                             2) void shallow_product(const __grid_constant__ Panel panel) {
  __shared__ float4 a[kRows][kPieces + 1];
  __shared__ __align__(16) float b[kDepth][kColumns];
  const int top = blockIdx.y * kRows, left = blockIdx.x * kColumns, thread = threadIdx.x;
  const int m = panel.m, n = panel.n, k = panel.k, matrix = blockIdx.z;
  const Operand of_a = panel.matrix_of(panel.a, matrix), of_b = panel.matrix_of(panel.b, matrix);
  // The line and the depth at which a thread's piece `i` of b starts.
  const auto piece_of_b = [=](int i) {
    const int piece = i * kThreads + thread;
    return kKMajor ? int2{piece % kColumns, piece / kColumns * 4}
                   : int2{piece % (kColumns / 4) * 4, piece / (kColumns / 4)};
  };
  pdl_trigger_then_wait();

  constexpr int kOfA = kRows * kPieces / kThreads, kOfB = kColumns * kPieces / kThreads;
  float4 from_a[kOfA], from_b[kOfB];
#pragma unroll
  for (int i = 0; i < kOfA; ++i) {
    const int row = top + (i * kThreads + thread) / kPieces, depth = thread % kPieces * 4;
    from_a[i] = load_piece(of_a, row, depth, row < m && depth < k);
  }
#pragma unroll
  for (int i = 0; i < kOfB; ++i) {
    const int line = left + piece_of_b(i).x, depth = piece_of_b(i).y;
    from_b[i] =
        load_piece(of_b, kKMajor ? line : depth, kKMajor ? depth : line, line < n && depth < k);
  }
#pragma unroll
  for (int i = 0; i < kOfA; ++i) a[(i * kThreads + thread) / kPieces][thread % kPieces] = from_a[i];
#pragma unroll
  for (int i = 0; i < kOfB; ++i) {
    const int2 at = piece_of_b(i);
    if constexpr (kKMajor) {
      b[at.y][at.x] = from_b[i].x, b[at.y + 1][at.x] = from_b[i].y;
      b[at.y + 2][at.x] = from_b[i].z, b[at.y + 3][at.x] = from_b[i].w;
    } else {
      *reinterpret_cast<float4*>(&b[at.y][at.x]) = from_b[i];
    }
  }
  __syncthreads();

  const int warp = thread / 32, across = warp % kWarpsAcross * kStripColumns;
#pragma unroll 1
  for (int down = warp / kWarpsAcross * kStripRows; down < kRows; down += kTurnRows) {
    const Finisher finisher(panel, {matrix, top + down, left + across});
    float sums[kStripRows] = {};
#pragma unroll 2
    for (int piece = 0; piece < k / 4; ++piece) {
      float4 ys[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        ys[e] = *reinterpret_cast<const float4*>(
            &b[4 * piece + e][across + Finisher::column_in_strip(0)]);
      }
#pragma unroll
      for (int run = 0; run < Finisher::kRuns; ++run) {
        const float4 four = a[down + Finisher::row_in_strip(run)][piece];
        const float xs[] = {four.x, four.y, four.z, four.w};
        float* const to = sums + 4 * run;
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          to[0] = fmaf(xs[e], ys[e].x, to[0]), to[1] = fmaf(xs[e], ys[e].y, to[1]);
          to[2] = fmaf(xs[e], ys[e].z, to[2]), to[3] = fmaf(xs[e], ys[e].w, to[3]);
        }
      }
    }
    finisher.finish(panel, sums);
  }
}

}  // namespace

void multiply_shallow(const Panel& panel, cudaStream_t stream) {
  const Grid grid{dim3(ceil_div(panel.n, kColumns), ceil_div(panel.m, kRows), panel.matrix_count),
                  kThreads};
  if (panel.b.k_major)
    return KernelQueue(panel.op, stream).launch_dependent(shallow_product<true>, grid, panel);
  KernelQueue(panel.op, stream).launch_dependent(shallow_product<false>, grid, panel);
}

}  // namespace warpsmith::detail::products
