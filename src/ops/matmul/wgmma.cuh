// What the Hopper products share: swizzled tiles, a step of split operands, and TMA stores.
#pragma once

#include <warpsmith/block.cuh>

#include "ops/matmul/slab.cuh"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::products {

using cute::_, cute::Int, cute::half_t;
namespace gmma = cute::GMMA;

template <int... kExtents>
using Extents = cute::Shape<Int<kExtents>...>;
template <int... kExtents>
using Swizzled =
    decltype(cute::tile_to_shape(gmma::Layout_K_SW128_Atom<half_t>{}, Extents<kExtents...>{}));

template <class Atom>
using TwoGroups = decltype(cute::make_tiled_mma(Atom{}, cute::Layout<Extents<2, 1, 1>>{}));
template <int kWidth>
using SplitMma =
    TwoGroups<decltype(gmma::rs_op_selector<half_t, half_t, float, Extents<64, kWidth, 64>>())>;
/// A pipeline fences its consumer's ordinary reads, at a cost of several percent. These kernels
/// have used what they read before they release a stage, so they pass for ones that only wgmma
/// reads.
template <int kWidth>
using FencelessConsumer =
    TwoGroups<decltype(gmma::ss_op_selector<half_t, half_t, float, Extents<64, kWidth, 64>>())>;

template <class T, bool kKMajor>
auto as_tensor(const void* data, int lines, int length, std::int64_t pitch) {
  const auto pointer = cute::make_gmem_ptr(static_cast<T*>(const_cast<void*>(data)));
  const auto shape = cute::make_shape(lines, length);
  if constexpr (kKMajor) {
    return cute::make_tensor(pointer, shape, cute::make_stride(pitch, Int<1>{}));
  } else {
    return cute::make_tensor(pointer, shape, cute::make_stride(Int<1>{}, pitch));
  }
}

/// What a stage holds of each line.
inline constexpr int kLineBytes = 128;

/// The shared address of a 16-byte piece of a swizzled tile. Other pieces of its row differ in bits
/// 4 to 6. Were the compiler to see through it, it would work the swizzle out again at every
/// access.
__device__ inline std::uint32_t address_of(const void* tile, int row, int piece) {
  std::uint32_t address =
      cute::cast_smem_ptr_to_uint(tile) + row * kLineBytes + (piece ^ row % 8) * 16;
  asm volatile("mov.u32 %0, %0;" : "+r"(address));
  return address;
}

/// Reads a step of a warp's 16 rows, as wgmma takes them. A lane passes the address of piece
/// `lane / 16` of row `lane % 16`.
__device__ inline void read_fragments(std::uint32_t address, std::uint32_t (&words)[16]) {
#pragma unroll
  for (int block = 0; block < 4; ++block) {
    std::uint32_t* const four = words + 4 * block;
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])
                 : "r"(address ^ block * 32)
                 : "memory");
  }
}

template <int kCount>
__device__ auto as_fragment(float (&values)[kCount]) {
  return cute::make_tensor(cute::make_rmem_ptr(&values[0]), cute::Layout<Int<kCount>>{});
}

/// Sums kProducts products of blocks of 16 along k, where `blocks(i)` names one of `words` and one
/// of `b`. The tensor cores truncate what they add, so this starts from zero, small terms should
/// come first, and the caller adds the result to its totals, with rounding.
template <int kProducts, class Mma, class B, int kCount, class Blocks>
__device__ void multiply_blocks(Mma& mma, std::uint32_t (&words)[16], const B& b,
                                float (&recent)[kCount], Blocks blocks) {
  const auto a =
      cute::make_tensor(cute::make_rmem_ptr<half_t>(&words[0]), cute::Layout<Extents<8, 4>>{});
  auto sums = as_fragment(recent);
  cute::warpgroup_fence_operand(sums);
  cute::warpgroup_arrive();
#pragma unroll
  for (int i = 0; i < kProducts; ++i) {
    mma.accumulate_ = i == 0 ? gmma::ScaleOut::Zero : gmma::ScaleOut::One;
    mma.call(a(_, blocks(i).x), b(_, blocks(i).y), sums);
  }
  cute::warpgroup_commit_batch();
  // No work may come before the wait. ptxas would give it the registers of `a`, though the tensor
  // cores may still be reading them.
  cute::warpgroup_wait<0>();
  cute::warpgroup_fence_operand(sums);
}

/// lo * hi + hi * lo + hi * hi. Along k, blocks 0 and 1 are hi, and blocks 2 and 3 are lo.
template <class Mma, class B, int kCount>
__device__ void multiply_step(Mma& mma, std::uint32_t (&words)[16], const B& b,
                              float (&recent)[kCount]) {
  multiply_blocks<6>(mma, words, b, recent, [](int i) {
    return int2{i % 2 + (i / 2 == 0) * 2, i % 2 + (i / 2 == 1) * 2};
  });
}

inline bool can_store_by_tma(const Panel& panel) {
  const int size = bytes_of(panel.output);
  // Split operands give FP32, and a 16-bit triangle must clear what infinities leave outside it.
  const bool simple = panel.input == Format::f32 ? size == 4 : panel.triangle == Triangle::none;
  return simple && panel.bias == nullptr && panel.gate == nullptr && !panel.total &&
         panel.activation == Activation::none && is_aligned(panel.c, 16) &&
         panel.c_pitch * size % 16 == 0 && panel.n * size % 16 == 0;
}

/// How results leave the registers.
enum class Exit { tma, pairs, strips };

inline Exit exit_for(const Panel& panel) {
  return can_store_by_tma(panel) ? Exit::tma : comes_in_runs(panel, 2) ? Exit::pairs : Exit::strips;
}

/// An unused descriptor must still be valid, and then points at `aligned`.
inline auto store_of(const Panel& panel, const void* aligned) {
  const int halves = bytes_of(panel.output) / 2;
  return block::make_tiled_tma_atom(
      cute::SM90_TMA_STORE{},
      can_store_by_tma(panel)
          ? as_tensor<half_t, true>(panel.c, panel.m, panel.n * halves, panel.c_pitch * halves)
          : as_tensor<half_t, true>(aligned, 1, 8, 8),
      Swizzled<kStripRows, 64>{}, Extents<kStripRows, 64>{});
}

/// Sends a slab that needs only scaling out by TMA, 128 bytes of each row at a time. `write(i,
/// target)` fills the patches. The output is described as 16-bit elements, whatever it holds.
template <int kPatches, class Store, class Write>
__device__ void store_patches(const Store& store, Staging& staging, int row, int first,
                              Write write) {
#pragma unroll
  for (int i = 0; i < kPatches; ++i) {
    cute::tma_store_wait<(kPatches > 1)>();  // The last store from this buffer has read it.
    __syncwarp();
    write(i, staging.strips[i % 2]);
    cute::tma_store_fence();
    __syncwarp();
    if (cute::elect_one_sync()) {
      const auto from = cute::make_tensor(cute::make_smem_ptr<half_t>(staging.strips[i % 2]),
                                          Swizzled<kStripRows, 64>{});
      const auto to = cute::local_tile(store.tma_tensor, Extents<kStripRows, 64>{},
                                       cute::make_coord(row / kStripRows, first + i));
      block::block_copy(store.atom, cute::group_modes<0, 2>(from), cute::group_modes<0, 2>(to));
      cute::tma_store_arrive();
    }
  }
}

template <bool kSplit, class Store, int kWidth>
__device__ void store_slab(const Panel& panel, const Store& store, const Slab<kWidth>& slab,
                           Staging& staging) {
  const float alpha = panel.alpha;
  if (kSplit || panel.output == Format::f32) {
    return store_patches<kWidth / 32>(store, staging, slab.row, slab.column / 32,
                                      [&](int i, float* to) { slab.write_strip(i, to, alpha); });
  }
  const auto store_as = [&](auto round_pair) {
    store_patches<kWidth / 64>(store, staging, slab.row, slab.column / 64, [&](int i, float* to) {
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        std::uint32_t words[4];
#pragma unroll
        for (int w = 0; w < 4; ++w) {
          const float* const pair = slab.sums + 32 * i + 8 * block + 2 * w;
          const auto rounded = round_pair(pair[0] * alpha, pair[1] * alpha);
          // NOLINTNEXTLINE(bugprone-undefined-memory-manipulation): the pair is plain bits.
          memcpy(&words[w], &rounded, sizeof rounded);
        }
        float* const row = to + strip_index(lane_id() % 16, 8 * block + lane_id() / 16 * 4);
        cute::SM90_U32x4_STSM_N::copy(words[0], words[1], words[2], words[3],
                                      *reinterpret_cast<cute::uint128_t*>(row));
      }
    });
  };
  if (panel.output == Format::f16) {
    store_as([](float x, float y) { return __floats2half2_rn(x, y); });
  } else {
    store_as([](float x, float y) { return __floats2bfloat162_rn(x, y); });
  }
}

}  // namespace warpsmith::detail::products
