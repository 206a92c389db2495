// FP32 products with k up to 32, in plain arithmetic. They have so little to multiply that what
// counts is a short way from the one round of loads to the stores.
#include "ops/matmul/epilogue.cuh"
#include "ops/matmul/launch.cuh"

namespace warpsmith::detail::products {
namespace {

constexpr int kRows = 64, kColumns = 128, kThreads = 256;
constexpr int kDepth = kShallowDepth, kPieces = kDepth / 4;
/// A warp has two strips, one above the other.
constexpr int kWarpsAcross = kColumns / kStripColumns;

/// Where column `j` lies in a row of the shared b, so that each lane's eight are neighbours.
__device__ int place_of(int j) { return j / 32 * 32 + j / 2 % 4 * 8 + j / 8 % 4 * 2 + j % 2; }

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
  const int m = panel.m, n = panel.n, k = panel.k;
  const int warp = thread / 32, down = warp / kWarpsAcross * 2 * kStripRows,
            across = warp % kWarpsAcross * kStripColumns;
  // The line and the depth at which a thread's piece `i` of b starts.
  const auto piece_of_b = [=](int i) {
    const int piece = i * kThreads + thread;
    return kKMajor ? int2{piece % kColumns, piece / kColumns * 4}
                   : int2{piece % (kColumns / 4) * 4, piece / (kColumns / 4)};
  };
  follow_previous_kernel();

  constexpr int kOfA = kRows * kPieces / kThreads, kOfB = kColumns * kPieces / kThreads;
  float4 from_a[kOfA], from_b[kOfB];
#pragma unroll
  for (int i = 0; i < kOfA; ++i) {
    const int row = top + (i * kThreads + thread) / kPieces, depth = thread % kPieces * 4;
    from_a[i] = load_piece(panel.a, row, depth, row < m && depth < k);
  }
#pragma unroll
  for (int i = 0; i < kOfB; ++i) {
    const int line = left + piece_of_b(i).x, depth = piece_of_b(i).y;
    from_b[i] =
        load_piece(panel.b, kKMajor ? line : depth, kKMajor ? depth : line, line < n && depth < k);
  }
  const FragmentFinisher upper(panel, top + down, left + across),
      lower(panel, top + down + kStripRows, left + across);
#pragma unroll
  for (int i = 0; i < kOfA; ++i) a[(i * kThreads + thread) / kPieces][thread % kPieces] = from_a[i];
#pragma unroll
  for (int i = 0; i < kOfB; ++i) {
    const int2 at = piece_of_b(i);
    const float four[] = {from_b[i].x, from_b[i].y, from_b[i].z, from_b[i].w};
#pragma unroll
    for (int e = 0; e < 4; ++e)
      b[at.y + (kKMajor ? e : 0)][place_of(at.x + (kKMajor ? 0 : e))] = four[e];
  }
  __syncthreads();

  float sums[2][kStripRows] = {};
#pragma unroll 2
  for (int piece = 0; piece < k / 4; ++piece) {
    float xs[4][4];
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const float4 four = a[down + row_of(0) + 8 * r][piece];
      xs[r][0] = four.x, xs[r][1] = four.y, xs[r][2] = four.z, xs[r][3] = four.w;
    }
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const auto* const eight =
          reinterpret_cast<const float4*>(&b[4 * piece + e][across + lane_id() % 4 * 8]);
      const float4 low = eight[0], high = eight[1];
      const float ys[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        float& sum = sums[i / 16][i % 16];
        sum = fmaf(xs[i / 16 * 2 + i / 2 % 2][e], ys[i % 16 / 4 * 2 + i % 2], sum);
      }
    }
  }
  upper.finish(panel, sums[0]);
  lower.finish(panel, sums[1]);
}

}  // namespace

void multiply_shallow(const Panel& panel, cudaStream_t stream) {
  const Launch shape{dim3(ceil_div(panel.n, kColumns), ceil_div(panel.m, kRows)), kThreads};
  if (panel.b.k_major) return launch<shallow_product<true>>(panel.op, shape, stream, panel);
  launch<shallow_product<false>>(panel.op, shape, stream, panel);
}

}  // namespace warpsmith::detail::products
