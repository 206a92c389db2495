// Twice an E2M1 value is a small integer, so a block's dot product is exact in dp4a, and only its
// scales need floating point. A team takes rows r, r + 32, r + 64 and r + 96, whose swizzled scales
// are neighbours, for two neighbouring r.
#include "ops/quant/codec.cuh"
#include "ops/quant/row_sums.cuh"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kRows = 8;
constexpr int kTeamsInTile = 128 / kRows;
constexpr int kMostThreads = 128;
constexpr std::uint32_t kSigns = 0x88888888;

/// Twice the four low codes, or 0 for negative ones: a set sign bit asks prmt for the sign of the
/// byte that it picks from the table.
__device__ std::uint32_t positive_bytes(std::uint32_t codes) {
  std::uint32_t bytes;
  asm("prmt.b32 %0, 0x03020100, 0x0c080604, %1;" : "=r"(bytes) : "r"(codes));
  return bytes;
}

/// A block of x, doubled, as signed bytes.
struct Doubled {
  __device__ explicit Doubled(const std::uint32_t* codes) {
    constexpr std::uint32_t kNoBorrow = 0x80808080;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t four = codes[i / 2] >> (i % 2 * 16);
      words[i] = static_cast<int>(
          ((positive_bytes(four) | kNoBorrow) - positive_bytes(four ^ kSigns)) ^ kNoBorrow);
    }
  }

  /// Four times the dot product with a block of codes.
  __device__ float dot(const std::uint32_t* codes) const {
    // Added to the bits of 1.5 * 2^23, a sum is a float already.
    int sums[2] = {0x4b400000, 0x4b400000};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int word = i / 2, negative = i % 2;
      const std::uint32_t eight = negative ? codes[word] ^ kSigns : codes[word];
      // The logic pipe limits this kernel, so half of the shifts go to the multiplier.
      const std::uint32_t upper = negative ? eight >> 16 : __dp2a_lo(eight, 0x100U, 0U);
      int& sum = sums[negative];
      sum = __dp4a(static_cast<int>(positive_bytes(eight)), words[2 * word], sum);
      sum = __dp4a(static_cast<int>(positive_bytes(upper)), words[2 * word + 1], sum);
    }
    return __int_as_float(sums[0]) - __int_as_float(sums[1]);
  }

  int words[4];
};

class Team {
 public:
  __device__ explicit Team(const BlockOperand& a)
      : m_index(blockIdx.x * blockDim.y + threadIdx.y), m_last_row(a.rows - 1) {}

  __device__ std::uint32_t place() const { return m_index % kTeamsInTile; }
  /// Past the last row, this gives the last row.
  __device__ std::uint32_t row(int r) const { return min(any_row(r), m_last_row); }

  __device__ void store(float (&sums)[kRows], double factor, __half* y) const {
    const float total = team_total(sums);
    const std::uint32_t mine = any_row(threadIdx.x);
    if (threadIdx.x < kRows && mine <= m_last_row) y[mine] = __double2half(total * factor);
  }

 private:
  __device__ std::uint32_t any_row(int r) const {
    return m_index / kTeamsInTile * 128 + place() * 2 + r / 4 + r % 4 * 32;
  }

  std::uint32_t m_index, m_last_row;
};

/// For swizzled scales and 16-byte alignment. A step is two blocks. It lands in shared memory that
/// only its own thread reads, which takes no registers, and which the compiler cannot put off.
__global__ void __launch_bounds__(kMostThreads)
    nvfp4_gemv_kernel(const BlockOperand a, const BlockOperand x, const double factor,
                      __half* const y) {
  constexpr int kPieces = kRows + kRows / 4;
  __shared__ uint4 landed[kPieces][kMostThreads];
  const Team team(a);
  const std::uint32_t thread = threadIdx.y * blockDim.x + threadIdx.x, stride = 2 * blockDim.x;
  const std::uint8_t* const tiles =
      a.scales + std::size_t{team.row(0) / 128} * ((a.blocks + 3) / 4) * 512 + team.place() * 32;

  Pack<float, 4> x_codes;
  std::uint32_t x_scales = 0;
  const auto fetch = [&](std::uint32_t block) {
    if (block >= a.blocks) return;
    read_bytes<16, true>(&x_codes, x.codes + block * 8);
    x_scales =
        __ldg(reinterpret_cast<const std::uint16_t*>(x.scales + (block / 4 * 512 + block % 4)));
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const auto to = static_cast<std::uint32_t>(__cvta_generic_to_shared(&landed[i][thread]));
      if (i < kRows) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
                     "l"(a.codes + std::size_t{team.row(i)} * a.row_bytes + block * 8)
                     : "memory");
      } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to),
                     "l"(tiles + block / 4 * 512 + (i - kRows) * 16)
                     : "memory");
      }
    }
  };

  float sums[kRows] = {};
  fetch(2 * threadIdx.x);
#pragma unroll 1
  for (std::uint32_t block = 2 * threadIdx.x; block < a.blocks; block += stride) {
    const Doubled first(x_codes.words), second(x_codes.words + 2);
    const float2 x_scale = E4M3::decode_two(x_scales);
    asm volatile("cp.async.wait_all;" ::: "memory");
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const uint4 row = landed[r][thread], four = landed[kRows + r / 4][thread];
      const std::uint32_t codes[] = {row.x, row.y, row.z, row.w},
                          scales[] = {four.x, four.y, four.z, four.w};
      const float2 a_scale = E4M3::decode_two(scales[r % 4] >> (block % 4 * 8));
      sums[r] += first.dot(codes) * (a_scale.x * x_scale.x);
      sums[r] += second.dot(codes + 2) * (a_scale.y * x_scale.y);
    }
    fetch(block + stride);
  }
  team.store(sums, factor, y);
}

/// For any layout and alignment. A step is one block, read byte by byte.
__global__ void __launch_bounds__(kMostThreads)
    nvfp4_gemv_bytes_kernel(const BlockOperand a, const BlockOperand x, const double factor,
                            __half* const y) {
  const Team team(a);
  float sums[kRows] = {};
#pragma unroll 1
  for (std::uint32_t block = threadIdx.x; block < a.blocks; block += blockDim.x) {
    std::uint32_t codes[2];
    const auto read = [&](const BlockOperand& from, std::uint32_t row) {
      read_bytes<8, false>(codes, from.codes + std::size_t{row} * from.row_bytes + block * 8);
      return E4M3::decode_two(from.scales[from.scale_offset(row, block)]).x;
    };
    const float x_scale = read(x, 0);
    const Doubled doubled(codes);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float a_scale = read(a, team.row(r));
      sums[r] += doubled.dot(codes) * (a_scale * x_scale);
    }
  }
  team.store(sums, factor, y);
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
  const double factor = 0.25 / checked_factor(kName, a_factor) / checked_factor(kName, x_factor);

  const bool wide = matrix.swizzled && vector.swizzled && matrix.blocks % 2 == 0 &&
                    is_aligned(matrix.codes, 16) && is_aligned(matrix.scales, 16) &&
                    is_aligned(vector.codes, 16) && is_aligned(vector.scales, 2);
  const dim3 threads = team_block(matrix.blocks / (wide ? 2 : 1), kMostThreads);
  const std::int64_t teams = matrix.rows / 128 * kTeamsInTile +
                             std::min<std::int64_t>(pieces_of(matrix.rows % 128, 2), kTeamsInTile);
  FlatGrid{kName, pieces_of(teams, threads.y), threads, stream}.run(
      wide ? nvfp4_gemv_kernel : nvfp4_gemv_bytes_kernel, matrix, vector, factor, y.data);
}

}  // namespace warpsmith
