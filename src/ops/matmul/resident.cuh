// How a resident block's multiplying warps go through their tiles of split operands.
#pragma once

#include "ops/matmul/full_range.cuh"
#include "ops/matmul/store.cuh"

namespace warpsmith::detail::products {

/// What multiplying leaves to be done for a slab.
struct Unsettled {
  template <int kCount>
  __device__ static Unsettled of(const SlabFacts& facts, float (&sums)[kCount],
                                 const float (&recent)[kCount], int split = 0) {
    return {facts, unscale<true>(facts, sums, recent), split};
  }

  SlabFacts facts;
  Doubts doubts;
  int split;
};

/// For a whole warpgroup. `advance()` goes to the next tile, or is false. `multiply(slab)` sets the
/// slab to that tile's, and returns an Unsettled. `staging` is the block's.
///
/// There are two loops, and the first serves until a tile needs more than a store by TMA. Where a
/// loop holds the code for such tiles, ptxas takes all of it for divergent, and keeps the
/// descriptors in vector registers. That code would also lie in the way of the usual path's.
template <int kWidth, bool kMarks = false, bool kMerges = false, class Advance, class Multiply>
__device__ void multiply_tiles(const Panel& panel, const SlabStore& store, Staging* staging,
                               Advance advance, Multiply multiply) {
  Staging& own = staging[cutlass::canonical_warp_idx_sync()];
  Slab<kWidth> slab;
  Unsettled left;
  bool more = false;
#pragma unroll 1
  while ((more = advance())) {
    left = multiply(slab);
    const bool usual =
        !left.doubts.any() && store.sends(panel, slab) && !(kMerges && panel.splits > 1);
    if (!holds_in_group(usual)) break;
    if (slab.lies_in(panel)) store.send<true>(panel, slab, own);
  }
#pragma unroll 1
  while (more) {
    if (!holds_in_group(!left.doubts.any())) {
      settle_doubts<kMarks>(panel, left.facts, slab, left.doubts, staging);
    }
    if (slab.lies_in(panel) && (!kMerges || panel.splits == 1 || slab.merge(panel, left.split))) {
      store.finish<true>(panel, slab, own);
    }
    more = advance();
    if (more) left = multiply(slab);
  }
  cute::tma_store_wait<0>();
}

}  // namespace warpsmith::detail::products
