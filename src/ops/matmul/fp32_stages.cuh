// Reads steps of 32 FP32 elements as TMA leaves them in a stage, k-major or not, to be split.
//
// The order of k within an MMA is free. Of the eight 16-byte pieces of a step, the even ones make
// up the first MMA and the odd ones the second, so that every access to shared memory is a piece.
#pragma once

#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {

inline constexpr int kFp32Step = step_depth(Format::f32);

__device__ inline void load_one(std::uint32_t address, float& to) {
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(to) : "r"(address) : "memory");
}

__device__ inline void load_piece(std::uint32_t address, float* to) {
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
               : "r"(address)
               : "memory");
}

/// Stores every other pair.
template <class Pair>
__device__ void store_piece(std::uint32_t address, const Pair* pairs) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(word_of(pairs[0])),
               "r"(word_of(pairs[2])), "r"(word_of(pairs[4])), "r"(word_of(pairs[6]))
               : "memory");
}

/// Of an element in a tile that is not k-major. Depths that differ by j < 8 differ by `j * 16` in
/// bits 4 to 6, as well as by whole rows.
__device__ inline std::uint32_t transposed_address(const unsigned char* tile, int line, int k) {
  return address_of(tile + line % 4 * sizeof(float), line / 32 * kFp32Step + k, line % 32 / 4);
}

/// Where a lane starts to read piece `piece` of a line.
__device__ inline std::uint32_t source_of(const unsigned char* tile, bool k_major, int line,
                                          int piece) {
  return k_major ? address_of(tile, line, piece) : transposed_address(tile, line, 4 * piece);
}

/// Of b: every other piece from the source's on, of kLines lines that are 16 apart.
template <bool kKMajor, int kLines>
__device__ void load_columns(std::uint32_t from, float (&values)[kLines][16]) {
#pragma unroll
  for (int i = 0; i < kLines * 4; ++i) {
    const int line = i / 4, piece = i % 4;
    float* const four = values[line] + piece * 4;
    if constexpr (kKMajor) {
      load_piece((from ^ piece * 32) + line * 16 * kLineBytes, four);
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        load_one((from ^ (line * 64 + k * 16)) + (piece * 8 + k) * kLineBytes, four[k]);
      }
    }
  }
}

/// Of a: the source's piece and the next, of two lines that are 8 apart.
__device__ inline void load_rows(std::uint32_t from, bool k_major, float (&values)[2][8]) {
  if (k_major) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      load_piece((from ^ i % 2 * 16) + i / 2 * 8 * kLineBytes, values[i / 2] + i % 2 * 4);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      load_one((from ^ i / 8 * 32 ^ i % 8 * 16) + i % 8 * kLineBytes, values[i / 8][i % 8]);
    }
  }
}

}  // namespace warpsmith::detail::products
