// Brings a warp's part of a 16-bit bias through shared memory. Read in place, as the scores lie,
// each load would take 16 bytes from each of eight rows, and last longer than the softmax.
#pragma once

#include "ops/attention/hopper.cuh"
#include "ops/common/ptx.cuh"

namespace warpsmith::detail::attention {

/// Whether there is a bias, and each step of keys takes whole pieces of 16 bytes from its rows.
inline bool suits_patches(const Task& task) {
  const Strides& strides = task.mask.strides;
  return task.mask.data != nullptr && !task.mask.boolean && task.lengths == nullptr &&
         strides.column == 1 && is_aligned(task.mask.data, 16) &&
         (strides.batch | strides.head | strides.row | task.keys) % 8 == 0;
}

/// 16 rows of kKeys, as panels. Whole warps make every call.
template <class T, int kKeys>
class BiasPatch {
 public:
  __device__ explicit BiasPatch(void* panels) : m_start(cute::cast_smem_ptr_to_uint(panels)) {}

  /// `key` is a multiple of 8. What lies before key 0 or past the last query becomes zeros.
  __device__ void fetch(const Task& task, int batch, int head, int first_row, int key) const {
    constexpr int kAcross = kKeys / 8, kDown = 32 / kAcross;
    const int lane = threadIdx.x % 32, piece = lane % kAcross;
    key += 8 * piece;
    const int first = lane / kAcross, rows = key < 0 ? 0 : task.queries - first_row - first;
    const T* from = static_cast<const T*>(task.mask.data) +
                    task.mask.strides.of(batch, head, first_row + first) + key;
#pragma unroll
    for (int i = 0; i < 16; i += kDown, from += kDown * task.mask.strides.row) {
      cp_async_16(address(first, piece ^ i % 8) + i * kPanelRowBytes, from, i < rows ? 16 : 0);
    }
  }

  /// Makes the scores `scale` * score + bias. A hidden score that is not finite gives NaN.
  __device__ void add_to(float (&scores)[kKeys / 2], float scale) const {
    const int lane = threadIdx.x % 32;
    cp_async_wait_all();
    __syncwarp();
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      std::uint32_t words[4];
      ldmatrix(words, address(lane % 16, 2 * step + lane / 16));
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto bits = static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16);
        float& score = scores[8 * step + i];
        score = fmaf(score, scale, reinterpret_cast<const T&>(bits));
      }
    }
  }

 private:
  __device__ std::uint32_t address(int row, int piece) const {
    return m_start + piece / 8 * 16 * kPanelRowBytes + swizzled(row, piece % 8);
  }

  std::uint32_t m_start;
};

}  // namespace warpsmith::detail::attention
