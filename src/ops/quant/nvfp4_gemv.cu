// Four times an E2M1 value is a small integer, so a block's dot product is exact in dp4a, and only
// its scales need floating point. A team takes rows r, r + 32, r + 64 and r + 96, whose swizzled
// scales are neighbours.
#include <cmath>

#include "ops/quant/codec.cuh"
#include "ops/quant/row_sums.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kRows = kTeamRows;
constexpr int kTeamsInTile = 128 / kRows;
/// The teams in which each thread takes one step.
constexpr int kSmallTeam = 128, kLargeTeam = 512;
constexpr int kMostLayers = 65535;

/// The bytes of a table for the four low codes, or 0 for negative ones: a set sign bit asks prmt
/// for the sign of the byte that it picks.
template <std::uint32_t kFirstFour, std::uint32_t kLastFour>
__device__ std::uint32_t look_up(std::uint32_t codes) {
  std::uint32_t bytes;
  // threadIdx.z is zero. A plain constant would be copied to a register again for every prmt.
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(bytes)
      : "r"(kFirstFour + threadIdx.z), "n"(kLastFour), "r"(codes));
  return bytes;
}

/// A block's values times four, as signed bytes.
class Quadrupled {
 public:
  __device__ Quadrupled(std::uint32_t first, std::uint32_t last) {
    decode(first, m_words);
    decode(last, m_words + 2);
  }

  /// The dot product times `scale`, which has few enough bits for that to be exact.
  __device__ float dot(const Quadrupled& other, float scale) const {
    // Added to the bits of 1.5 * 2^23, a sum is a float already.
    constexpr float kOffset = 0x1.8p23F;
    int sum = __float_as_int(kOffset);
#pragma unroll
    for (int i = 0; i < 4; ++i) sum = __dp4a(m_words[i], other.m_words[i], sum);
    return fmaf(__int_as_float(sum), scale, -kOffset * scale);
  }

 private:
  __device__ static void decode(std::uint32_t codes, int* words) {
    const std::uint32_t flipped = codes ^ 0x88888888;
    words[0] = decode_four(codes, flipped);
    // The logic pipe is the busiest, so half of the shifts go to the multiplier.
    words[1] = decode_four(__dp2a_lo(codes, 0x100U, 0U), flipped >> 16);
  }

  /// A table's bytes must be under 128, so those of negative values are halved.
  __device__ static int decode_four(std::uint32_t codes, std::uint32_t flipped) {
    return static_cast<int>(2 * look_up<0x7d7e7f00, 0x74787a7c>(flipped) +
                            look_up<0x06040200, 0x18100c08>(codes));
  }

  int m_words[4];
};

/// Two floats whose product may lie outside FP32's range.
struct Factor {
  explicit Factor(double value)
      : power(value == 0 ? 1 : std::ldexp(1.0F, std::ilogb(value) / 2)),
        rest(static_cast<float>(value / power)) {}

  float power, rest;
};

/// With kWholeTiles, the grid is a tile's teams by the tiles, and no row needs checking. That saves
/// small products 1% of their time.
template <bool kWholeTiles>
class Team {
 public:
  __device__ explicit Team(const BlockOperand& a)
      : m_index(blockIdx.x * blockDim.y + threadIdx.y), m_last_row(a.rows - 1) {}

  __device__ std::uint32_t tile() const { return kWholeTiles ? blockIdx.y : row(0) / 128; }
  __device__ std::uint32_t place() const {
    return kWholeTiles ? blockIdx.x : m_index % kTeamsInTile;
  }
  /// Past the last row, this gives the last row.
  __device__ std::uint32_t row(int r) const {
    return kWholeTiles ? any_row(r) : min(any_row(r), m_last_row);
  }

  template <int kMostThreads>
  __device__ void store(const float (&sums)[kRows], Factor factor, __half* y) const {
    store_totals<kMostThreads>(sums, [&](std::uint32_t r, float total) {
      if (kWholeTiles || any_row(r) <= m_last_row)
        y[any_row(r)] = total * factor.power * factor.rest;
    });
  }

 private:
  __device__ std::uint32_t any_row(std::uint32_t r) const {
    return (kWholeTiles ? blockIdx.y : m_index / kTeamsInTile) * 128 + place() + r * kTeamsInTile;
  }

  std::uint32_t m_index, m_last_row;
};

/// Nothing reads a's codes twice, so they pass L1 by.
__device__ uint4 read_codes(const std::uint8_t* from) {
  uint4 codes;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(codes.x), "=r"(codes.y), "=r"(codes.z), "=r"(codes.w)
               : "l"(from));
  return codes;
}

/// The next teams need the rest of the line, so L2 fetches all of it.
__device__ uint4 read_scales(const std::uint8_t* from) {
  uint4 scales;
  asm volatile("ld.global.nc.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(scales.x), "=r"(scales.y), "=r"(scales.z), "=r"(scales.w)
               : "l"(from));
  return scales;
}

/// Two blocks of x and of a team's rows.
class Step {
 public:
  template <class Team>
  __device__ void read(const BlockOperand& a, const BlockOperand& x, const Team& team,
                       std::uint32_t step) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      m_rows[r] = read_codes(a.codes + step * 16 + std::size_t{team.row(r)} * a.row_bytes);
    }
    const std::size_t tile = std::size_t{team.tile()} * ((a.blocks + 3) / 4 * 512);
    m_scales = read_scales(a.scales + tile + (step / 2 * 512 + team.place() * 16));
    read_bytes<16, true>(&m_x, x.codes + step * 16);
    m_x_scales =
        __ldg(reinterpret_cast<const std::uint16_t*>(x.scales + (step / 2 * 512 + step % 2 * 2)));
  }

  __device__ void add_to(float (&sums)[kRows]) const {
    const Quadrupled first(m_x.x, m_x.y), second(m_x.z, m_x.w);
    const float2 x_scale = E4M3::decode_two(m_x_scales);
    // A row's word has the scales of two steps. Teams are even in size.
    const std::uint32_t halves = threadIdx.x % 2 == 0 ? 0x5410 : 0x7632;
    const std::uint32_t scales[] = {__byte_perm(m_scales.x, m_scales.y, halves),
                                    __byte_perm(m_scales.z, m_scales.w, halves)};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float2 a_scale = E4M3::decode_two(scales[r / 2] >> r % 2 * 16);
      sums[r] += first.dot({m_rows[r].x, m_rows[r].y}, x_scale.x) * a_scale.x;
      sums[r] += second.dot({m_rows[r].z, m_rows[r].w}, x_scale.y) * a_scale.y;
    }
  }

 private:
  uint4 m_rows[kRows], m_scales, m_x;
  std::uint32_t m_x_scales;
};

/// For swizzled scales, 16-byte alignment and whole tiles, with a thread for each step. It needs
/// few registers, and as its blocks come and go, they keep memory busier than a loop does.
template <int kMostThreads>
__global__ void __maxnreg__(48) nvfp4_gemv_kernel(const BlockOperand a, const BlockOperand x,
                                                  const Factor factor, __half* const y) {
  const Team<true> team(a);
  float sums[kRows] = {};
  if (threadIdx.x < a.blocks / 2) {
    Step step;
    step.read(a, x, team, threadIdx.x);
    step.add_to(sums);
  }
  team.store<kMostThreads>(sums, factor, y);
}

/// The same for any number and length of rows.
__global__ void __launch_bounds__(kMostTeamThreads, 4)
    nvfp4_gemv_loop_kernel(const BlockOperand a, const BlockOperand x, const Factor factor,
                           __half* const y) {
  const Team<false> team(a);
  const std::uint32_t steps = a.blocks / 2;
  float sums[kRows] = {};
  // Were a step read at the top of the loop, the compiler would put off some of its loads.
  Step step;
  std::uint32_t at = threadIdx.x;
  if (at < steps) step.read(a, x, team, at);
#pragma unroll 1
  while (at < steps) {
    step.add_to(sums);
    at += blockDim.x;
    if (at < steps) step.read(a, x, team, at);
  }
  team.store<kMostTeamThreads>(sums, factor, y);
}

/// For any layout and alignment. A step is one block, read byte by byte.
__global__ void __launch_bounds__(kMostTeamThreads)
    nvfp4_gemv_bytes_kernel(const BlockOperand a, const BlockOperand x, const Factor factor,
                            __half* const y) {
  const Team<false> team(a);
  float sums[kRows] = {};
#pragma unroll 1
  for (std::uint32_t block = threadIdx.x; block < a.blocks; block += blockDim.x) {
    std::uint32_t codes[2];
    const auto read = [&](const BlockOperand& from, std::uint32_t row) {
      read_bytes<8, false>(codes, from.codes + std::size_t{row} * from.row_bytes + block * 8);
      return E4M3::decode_two(from.scales[from.scale_offset(row, block)]).x;
    };
    const float x_scale = read(x, 0);
    const Quadrupled values(codes[0], codes[1]);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float a_scale = read(a, team.row(r));
      sums[r] += values.dot({codes[0], codes[1]}, x_scale) * a_scale;
    }
  }
  team.store<kMostTeamThreads>(sums, factor, y);
}

}  // namespace
}  // namespace detail

void nvfp4_gemv(QuantizedIn a, float a_factor, QuantizedIn x, float x_factor, View<__half> y,
                cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "nvfp4_gemv";
  check_pointer(kName, "y", y);
  const BlockOperand matrix = checked_matrix(kName, "a", a, Nvfp4::kShape, y);
  const BlockOperand vector = checked_matrix(kName, "x", x, Nvfp4::kShape, y);
  if (vector.rows != 1) fail(kName, ": x has ", vector.rows, " rows, but must have one");
  check_operands(kName, matrix, vector, Nvfp4::kShape);
  check_shape(kName, "y", y.shape, {matrix.rows});
  const Factor factor(0.0625 / checked_factor(kName, a_factor) / checked_factor(kName, x_factor));

  const bool wide = matrix.swizzled && vector.swizzled && matrix.blocks % 2 == 0 &&
                    is_aligned(matrix.codes, 16) && is_aligned(matrix.scales, 16) &&
                    is_aligned(vector.codes, 16) && is_aligned(vector.scales, 2);
  const std::int64_t steps = matrix.blocks / (wide ? 2 : 1), tiles = matrix.rows / 128;
  if (wide && matrix.rows % 128 == 0 && tiles > 0 && tiles <= kMostLayers && steps > 32 &&
      steps <= kLargeTeam) {
    return KernelQueue(kName, stream)
        .launch(steps <= kSmallTeam ? nvfp4_gemv_kernel<kSmallTeam> : nvfp4_gemv_kernel<kLargeTeam>,
                {{kTeamsInTile, tiles}, 32 * cuda::ceil_div(steps, 32)}, matrix, vector, factor,
                y.data);
  }
  const dim3 threads = team_block(steps, kMostTeamThreads);
  const std::int64_t teams =
      tiles * kTeamsInTile + std::min<std::int64_t>(matrix.rows % 128, kTeamsInTile);
  KernelQueue(kName, stream)
      .launch(wide ? nvfp4_gemv_loop_kernel : nvfp4_gemv_bytes_kernel,
              {cuda::ceil_div(teams, threads.y), threads}, matrix, vector, factor, y.data);
}

}  // namespace warpsmith
