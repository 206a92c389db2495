// How the Hopper products move tiles. Whether an operand is transposed, batched or broadcast is
// known only at run time, which a TmaInfo's type cannot express, so these use tensor maps directly.
//
// Every box is 128 bytes wide and swizzled. A k-major tile is one box, with a row for each line.
// Any other is a box for each 128 bytes of lines, with a row for each depth of a step.
#pragma once

#include <cuda.h>
#include <cutlass/arch/barrier.h>

#include <cute/arch/copy_sm90.hpp>

#include "ops/matmul/panel.hpp"
#include "warpsmith/block/detail/cursor.cuh"
#include "warpsmith/detail/runtime/device_info.hpp"

namespace warpsmith::detail::products {

/// What a stage holds of each line.
inline constexpr int kLineBytes = 128;

/// For elements of kBytes, and tiles of kLines. Bytes may come in boxes of half the width.
template <int kBytes, int kLines, int kStep = kLineBytes / kBytes>
class TileMap {
 public:
  static constexpr int kTileBytes = kLines * kStep * kBytes;

  /// `batch` counts the operand's matrices, of which `first` is the kernel's matrix 0. A k-major
  /// tile may be cut short, to `box_lines`.
  TileMap(const char* op, const Operand& operand, std::int64_t lines, std::int64_t depth,
          Batch batch, int first, int box_lines = kLines)
      : m_first(first),
        m_inner(batch.inner),
        m_k_major(operand.k_major),
        m_walks_inner(operand.batch.inner != 0 && batch.inner > 1),
        m_walks_outer(operand.batch.outer != 0 && batch.outer > 1) {
    const auto size = [](std::int64_t count) { return static_cast<cuuint64_t>(count); };
    const cuuint64_t extents[] = {size(m_k_major ? depth : lines), size(m_k_major ? lines : depth),
                                  size(m_walks_inner ? batch.inner : 1),
                                  size(m_walks_outer ? batch.outer : 1)};
    const cuuint64_t strides[] = {size(operand.pitch * kBytes),
                                  size(m_walks_inner * operand.batch.inner * kBytes),
                                  size(m_walks_outer * operand.batch.outer * kBytes)};
    const cuuint32_t box[] = {kStep, static_cast<cuuint32_t>(m_k_major ? box_lines : kStep), 1, 1};
    const cuuint32_t steps[] = {1, 1, 1, 1};
    constexpr CUtensorMapDataType kType = kBytes == 4   ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                          : kBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                        : CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const auto encode = [&] {
      static auto* const function = encoder(op);
      return function(&m_map, kType, 4, const_cast<void*>(operand.data), extents, strides, box,
                      steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                      kStep * kBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B,
                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    };
    CUresult status = encode();
    if (status == CUDA_ERROR_INVALID_CONTEXT) {  // The runtime gives a new thread its context late.
      check_cuda(op, cudaSetDevice(current_device(op)));
      status = encode();
    }
    if (status != CUDA_SUCCESS) fail(op, ": CUDA reports error ", status, " for a tensor map");
  }

  /// For what the tensor cores read in place of `source`.
  static TileMap of_packed(const Panel& panel, const Operand& packed, const Operand& source,
                           std::int64_t lines) {
    if (packed.data != source.data) {
      return {panel.op, packed, lines, panel.depth, {panel.matrix_count, 1}, 0};
    }
    return {panel.op, source, lines, panel.k, panel.batch, panel.first_matrix};
  }

  __device__ bool k_major() const { return m_k_major; }
  __device__ void prefetch() const {
    cute::prefetch_tma_descriptor(reinterpret_cast<const cute::TmaDescriptor*>(&m_map));
  }

  /// A matrix's coordinates.
  __device__ int2 find(int matrix) const {
    const unsigned index = m_first + matrix;
    if (index < m_inner) return make_int2(m_walks_inner ? index : 0, 0);
    return make_int2(m_walks_inner ? index % m_inner : 0, m_walks_outer ? index / m_inner : 0);
  }

  /// Starts a tile on its way to the same place in each of the cluster's kBlocks.
  template <int kBlocks = 1>
  __device__ void load(unsigned char* to, std::uint64_t* barrier, int2 matrix, int line,
                       int step) const {
    const auto box = [&](unsigned char* place, int x, int y) {
      constexpr auto kHint = static_cast<std::uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
      if constexpr (kBlocks == 1) {
        cute::SM90_TMA_LOAD_4D::copy(&m_map, barrier, kHint, place, x, y, matrix.x, matrix.y);
      } else {
        cute::SM90_TMA_LOAD_MULTICAST_4D::copy(&m_map, barrier, (1 << kBlocks) - 1, kHint, place, x,
                                               y, matrix.x, matrix.y);
      }
    };
    if (m_k_major) return box(to, step * kStep, line);
#pragma unroll
    for (int i = 0; i < kLines; i += kStep) box(to + i * kLineBytes, line + i, step * kStep);
  }

  __device__ void store(const void* from, int2 matrix, int line, int step) const {
    cute::SM90_TMA_STORE_4D::copy(&m_map, from, step * kStep, line, matrix.x, matrix.y);
  }

 private:
  static decltype(cuTensorMapEncodeTiled)* encoder(const char* op) {
    void* function = nullptr;
    check_cuda(op, cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                                    cudaEnableDefault, nullptr));
    if (function == nullptr) fail(op, ": CUDA reports no driver with tensor maps");
    return reinterpret_cast<decltype(cuTensorMapEncodeTiled)*>(function);
  }

  CUtensorMap m_map{};
  unsigned m_first, m_inner;
  bool m_k_major, m_walks_inner, m_walks_outer;
};

/// The barriers of a ring of stages, which one thread fills and eight warps empty, in each of a
/// cluster's kBlocks. A warp releases a stage only after it has used what it read from there, so
/// no fence is needed, which would cost several percent.
template <int kStages, int kBlocks = 1>
class Ring {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;

 public:
  struct Barriers {
    /// For one thread, before the cluster synchronises.
    __device__ void prepare() {
      for (int stage = 0; stage < kStages; ++stage) {
        Barrier::init(full + stage, 1);
        Barrier::init(empty + stage, 8 * kBlocks);
      }
      cutlass::arch::fence_barrier_init();
    }

    std::uint64_t full[kStages], empty[kStages];
  };

  __device__ explicit Ring(Barriers& barriers) : m_barriers(barriers) {}

  /// Waits for a free stage, and calls `load(stage, barrier)` to send it `bytes`.
  template <class Load>
  __device__ void push(int bytes, Load load) {
    // A new barrier passes a wait on phase 1, so the first lap finds every stage free.
    Barrier::wait(m_barriers.empty + m_next.stage, m_next.phase ^ 1);
    Barrier::arrive_and_expect_tx(m_barriers.full + m_next.stage, bytes);
    load(m_next.stage, m_barriers.full + m_next.stage);
    m_next.advance();
  }

  /// Other blocks arrive on this one's barriers, so its producer stays until the last of them has.
  __device__ void drain() {
    for (int i = 0; i < kStages; ++i, m_next.advance()) {
      Barrier::wait(m_barriers.empty + m_next.stage, m_next.phase ^ 1);
    }
  }

  /// Waits for the next stage to fill, and returns its index.
  __device__ int wait() {
    const int stage = m_next.stage;
    Barrier::wait(m_barriers.full + stage, m_next.phase);
    m_next.advance();
    return stage;
  }

  /// Gives back the oldest stage that this warp holds.
  __device__ void release() {
    release(m_held.stage);
    m_held.advance();
  }

  /// For a warp that holds one stage at a time, which saves it a register.
  __device__ void release(int stage) {
    std::uint64_t* const empty = m_barriers.empty + stage;
    const unsigned lane = threadIdx.x % 32;
    if constexpr (kBlocks > 1) {
      Barrier::arrive(empty, lane, lane < kBlocks);
    } else if (lane == 0) {
      Barrier::arrive(empty);
    }
  }

 private:
  Barriers& m_barriers;
  block::detail::Cursor<kStages> m_next, m_held;
};

}  // namespace warpsmith::detail::products
