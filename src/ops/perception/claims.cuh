// Makes NaN of a cell that several intervals share, which would otherwise get any one of their
// sums. Intervals in the order of their cells share none, and `clear` checks for that order. Only
// without it do the blocks claim the cells that they have written.
#pragma once

#include "ops/perception/partition.cuh"

namespace warpsmith::detail::bev {

/// In scratch.
struct Claims {
  std::uint32_t* disordered;  ///< One for each block of `clear`.
  std::uint32_t* taken;       ///< A bit for each cell.
  std::uint32_t checkers;     ///< The blocks of `clear`.
  std::uint32_t cells;
};

/// kNone for an interval that is ignored.
template <class Rank>
__device__ std::uint32_t cell_of(const Indices<Rank>& indices, std::uint32_t cells,
                                 std::uint32_t interval) {
  const std::uint32_t start = load_index(indices.starts, interval);
  const std::uint32_t length = load_index(indices.lengths, interval);
  const bool whole = start < indices.points && length - 1 < indices.points - start;
  const std::uint32_t cell = load_index(indices.ranks_bev, start, whole);
  return cell < cells ? cell : kNone;
}

/// For the grid of `clear`.
template <class Rank>
__device__ void prepare_claims(const Indices<Rank>& indices, const Claims& claims) {
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t threads = gridDim.x * blockDim.x;
#pragma unroll 1
  for (std::uint32_t word = thread; word <= claims.cells / 32; word += threads)
    claims.taken[word] = 0;
  bool disordered = false;
#pragma unroll 4
  for (std::uint32_t i = thread + 1; i < indices.intervals; i += threads) {
    const std::uint32_t before = cell_of(indices, claims.cells, i - 1);
    const std::uint32_t cell = cell_of(indices, claims.cells, i);
    disordered |= cell != kNone && before >= cell;
  }
  disordered = __syncthreads_or(disordered);
  if (threadIdx.x == 0) claims.disordered[blockIdx.x] = disordered;
}

/// The whole block calls this after its last store. The last claim on a cell then follows every
/// store to it.
template <class T, class Rank>
__device__ void claim_cells(const Call<T, Rank>& call, const Claims& claims, const Share& share) {
  bool disordered = false;
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < claims.checkers; i += blockDim.x)
    disordered |= claims.disordered[i] != 0;
  if (!__syncthreads_or(disordered)) return;
  __threadfence();
#pragma unroll 1
  for (std::uint32_t i = share.first() + threadIdx.x; i < share.end(); i += blockDim.x) {
    const std::uint32_t cell = cell_of(call.indices, call.cells, i), bit = 1U << cell % 32;
    if (cell == kNone || !share.owns(i, load_index(call.indices.starts, i))) continue;
    if ((atomicOr(claims.taken + cell / 32, bit) & bit) == 0) continue;
    __threadfence();
    const std::size_t channels = call.row_bytes / sizeof(T);
#pragma unroll 1
    for (std::size_t c = 0; c < channels; ++c) call.out[cell * channels + c] = static_cast<T>(NAN);
  }
}

}  // namespace warpsmith::detail::bev
