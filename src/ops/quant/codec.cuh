// The kernels that quantize and dequantize. Threads take the dense array in order, 32 bytes at a
// time to read and 16 to write, so that its side of the traffic, which is most of it, moves in
// whole lines. Lanes that share a block find its largest magnitude by shuffles.
#pragma once

#include <cstdint>
#include <cstring>

#include "ops/common/ptx.cuh"
#include "ops/quant/formats.cuh"
#include "ops/quant/indices.cuh"
#include "warpsmith/detail/pack.cuh"

namespace warpsmith::detail {

inline constexpr int kCodecThreads = 128;

/// A dense array and its quantized form, both counted in packs of kBytes dense bytes.
template <class Format, class T, class Byte, int kBytes>
struct CodecArrays {
  static constexpr int kWidth = kBytes / sizeof(T);
  static constexpr int kLanes = Format::kBlock / kWidth;
  static constexpr int kCodeBytes = kWidth * Format::Element::kBits / 8;

  CodecArrays(const char* op, T* dense, const BlockMatrix<Byte>& matrix)
      : dense(dense), matrix(matrix), per_row(matrix.blocks) {
    const std::int64_t count = matrix.rows * matrix.blocks * kLanes;
    if (count >> 31 != 0) {
      fail(op, ": ", matrix.rows, " rows hold ", count * kWidth,
           " elements, but up to 128 rows must hold under ", std::int64_t{kWidth} << 31);
    }
    packs = count;
  }

  bool aligned() const { return is_aligned(dense, 16) && is_aligned(matrix.codes, kCodeBytes); }

  __device__ T* values_of(std::uint32_t pack) const { return dense + std::size_t{pack} * kWidth; }
  __device__ Byte* codes_of(std::uint32_t pack) const {
    return matrix.codes + std::size_t{pack} * kCodeBytes;
  }
  __device__ Byte* scale_of(std::uint32_t pack) const {
    const std::uint32_t block = pack / kLanes;
    if (!matrix.swizzled) return matrix.scales + block;
    const std::uint32_t row = per_row.quotient(block);
    return matrix.scales + matrix.scale_offset(row, block - row * matrix.blocks);
  }

  T* dense;
  BlockMatrix<Byte> matrix;
  SmallDivisor per_row;
  std::uint32_t packs;
};

template <class Format, class T>
using Encoding = CodecArrays<Format, const T, std::uint8_t, 32>;
template <class Format, class T>
using Decoding = CodecArrays<Format, T, const std::uint8_t, 16>;

/// Copies kBytes: in one access if kAligned, or else a T at a time.
template <int kBytes, bool kAligned, class T>
__device__ void read_bytes(void* registers, const T* source) {
  using Unit = std::conditional_t<kAligned, BitsOf<kBytes>, T>;
  Unit units[kBytes / sizeof(Unit)];
#pragma unroll
  for (std::size_t i = 0; i < kBytes / sizeof(Unit); ++i) {
    units[i] = __ldg(reinterpret_cast<const Unit*>(source) + i);
  }
  memcpy(registers, units, kBytes);
}

template <int kBytes, bool kAligned, class T>
__device__ void write_bytes(T* destination, const void* registers) {
  using Unit = std::conditional_t<kAligned, BitsOf<kBytes>, T>;
  Unit units[kBytes / sizeof(Unit)];
  memcpy(units, registers, kBytes);
#pragma unroll
  for (std::size_t i = 0; i < kBytes / sizeof(Unit); ++i) {
    reinterpret_cast<Unit*>(destination)[i] = units[i];
  }
}

template <class Format, class T, bool kAligned>
__global__ void __launch_bounds__(kCodecThreads)
    quantize_kernel(const Format format, const Encoding<Format, T> arrays) {
  using Arrays = Encoding<Format, T>;
  constexpr int kWidth = Arrays::kWidth, kHalf = kWidth / 2;
  const std::uint32_t pack = blockIdx.x * kCodecThreads + threadIdx.x;

  // Threads past the end read the last pack again, as the shuffles need whole warps.
  const T* const source = arrays.values_of(min(pack, arrays.packs - 1));
  Pack<T, kHalf> halves[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    if constexpr (kAligned) {
      halves[h] = load_pack<kHalf>(source + h * kHalf, CachePolicy::last_use());
    } else {
      read_bytes<16, false>(&halves[h], source + h * kHalf);
    }
  }
  float values[kWidth], largest = 0;
#pragma unroll
  for (int i = 0; i < kHalf; ++i) {
    values[i] = halves[0][i], values[kHalf + i] = halves[1][i];
    largest = max_or_nan(largest, max_or_nan(fabsf(values[i]), fabsf(values[kHalf + i])));
  }
#pragma unroll
  for (int lanes = 1; lanes < Arrays::kLanes; lanes *= 2) {
    largest = max_or_nan(largest, __shfl_xor_sync(~0U, largest, lanes));
  }
  if (pack >= arrays.packs) return;

  const Scaling scaling = format.choose(largest);
  if (pack % Arrays::kLanes == 0) *arrays.scale_of(pack) = scaling.code;
#pragma unroll
  for (float& value : values) value = __fmul_rn(value, scaling.multiplier);
  const Codes codes = Format::Element::encode(values);
  write_bytes<Arrays::kCodeBytes, kAligned>(arrays.codes_of(pack), &codes);
}

/// Dequantizes the `index`th run of kCodecThreads * kPacks packs.
template <bool kAligned, int kPacks, class Format, class T>
__device__ void dequantize_run(const Format& format, const Decoding<Format, T>& arrays,
                               std::uint32_t index) {
  using Arrays = Decoding<Format, T>;
  // Threads past the end do the last pack again. A branch would let the compiler sink each load
  // into it, and they would then wait for one another.
  const auto pack = [&](int p) {
    return min((index * kPacks + p) * kCodecThreads + threadIdx.x, arrays.packs - 1);
  };
  Codes codes[kPacks] = {};
  std::uint32_t scales[kPacks];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    read_bytes<Arrays::kCodeBytes, kAligned>(&codes[p], arrays.codes_of(pack(p)));
    scales[p] = __ldg(arrays.scale_of(pack(p)));
  }
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const float scale = format.scale(scales[p]);
    const auto bits = round_to_bits<T, Arrays::kWidth>(
        [&](int i) { return Format::Element::decode(codes[p], i) * scale; });
    write_bytes<16, kAligned>(arrays.values_of(pack(p)), &bits);
  }
}

template <class Format, class T, bool kAligned, int kPacks>
__global__ void __launch_bounds__(kCodecThreads)
    dequantize_kernel(const Format format, const Decoding<Format, T> arrays) {
  dequantize_run<kAligned, kPacks>(format, arrays, blockIdx.x);
}

}  // namespace warpsmith::detail
