// What the Hopper kernels share: their operands' layout, their turns and their launch.
#pragma once

#include <cstdint>
#include <cuda/cmath>

#include "ops/attention/call.hpp"
#include "ops/attention/softmax.cuh"
#include "ops/common/wgmma.cuh"
#include "warpsmith/block.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {

inline constexpr int kGroupThreads = 128;
/// The queries of one warpgroup.
inline constexpr int kGroupRows = 64;

/// Operands lie in shared memory as panels of 64 16-bit columns, under the 128-byte swizzle.
inline constexpr int kPanelWidth = 64;
inline constexpr int kPanelRowBytes = 128;

/// Where 16-byte piece `piece` of a row lies in its panel.
__device__ constexpr int swizzled(int row, int piece) {
  return row * kPanelRowBytes + (piece ^ row % 8) * 16;
}

/// A matrix of `kRows` rows in panels, as wgmma's descriptors of its steps of 16.
template <int kRows>
class Panels {
 public:
  __device__ explicit Panels(std::uint32_t address)
      : m_low(address / 16 + (kPanelBytes / 16 << 16)) {}

  __device__ std::uint64_t columns(int step) const {
    return descriptor(step / 4 * kPanelBytes + step % 4 * 32);
  }
  __device__ std::uint64_t rows(int step) const { return descriptor(step * 16 * kPanelRowBytes); }

 private:
  static constexpr int kPanelBytes = kRows * kPanelRowBytes;

  __device__ std::uint64_t descriptor(int offset) const {
    constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
    constexpr std::uint64_t kEightRows = std::uint64_t{8 * kPanelRowBytes / 16} << 32;
    return kSwizzle128 | kEightRows | (m_low + offset / 16);
  }

  std::uint32_t m_low;
};

/// Whether a product sums over the columns of B, as with keys, or over its rows, as with values.
inline constexpr auto kOverColumns = Major::K;
inline constexpr auto kOverRows = Major::MN;

/// Makes warpgroups start their products in rotation, so that one's softmax runs under another's
/// products. Each takes the same number of turns. Uses named barriers 0 to kGroups - 1.
template <int kGroups>
class Turns {
 public:
  __device__ explicit Turns(int group) : m_group(group) {
    if (group == kGroups - 1) pass();
  }
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;
  __device__ ~Turns() {
    if (m_group == 0) take();
  }

  __device__ void take() const { cutlass::arch::NamedBarrier::sync(2 * kGroupThreads, m_group); }
  __device__ void pass() const {
    cutlass::arch::NamedBarrier::arrive(2 * kGroupThreads,
                                        m_group + 1 == kGroups ? 0 : m_group + 1);
  }

 private:
  int m_group;
};

template <class Storage>
__device__ Storage& shared_storage() {
  extern __shared__ __align__(1024) unsigned char shared_bytes[];
  return *reinterpret_cast<Storage*>(shared_bytes);
}

/// An array as (row, column, head, batch). TMA fills what lies past a head's edges with zeros.
template <class Element, class T>
auto as_tensor(const Rows<T>& array, const Extents& extents) {
  // An axis of one element has a stride of 0, which CuTe would take for a broadcast.
  const auto stride = [](std::int64_t given) { return given == 0 ? 16 : given; };
  const Strides& strides = array.strides;
  return cute::make_tensor(
      cute::make_gmem_ptr(reinterpret_cast<const Element*>(array.data)),
      cute::make_shape(extents.rows, cuda::round_up(extents.columns, int{16 / sizeof(T)}),
                       extents.heads, extents.batch),
      cute::make_stride(stride(strides.row), cute::_1{}, stride(strides.head),
                        stride(strides.batch)));
}

/// The tile of that shape that starts at `row` and `column`.
template <class Info, class TileShape>
__device__ auto tile_at(const Info& info, TileShape shape, int batch, int head, int row,
                        int column) {
  const auto rest = cute::domain_offset(cute::make_coord(row, column),
                                        info.tma_tensor(cute::_, cute::_, head, batch));
  return cute::local_tile(rest, shape, cute::make_coord(cute::_0{}, cute::_0{}));
}

template <class Storage>
Grid grid_with(int blocks, int threads) {
  static_assert(sizeof(Storage) <= 227 << 10, "the stages do not fit in shared memory");
  return {blocks, threads, sizeof(Storage)};
}

}  // namespace warpsmith::detail::attention
