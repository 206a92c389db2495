// Rewrites operands so that the tensor cores can read them: k-major, aligned, and with the ignored
// triangle cleared. 16-bit elements are copied. FP32 ones are split, as are int8 ones
// times their scales.
//
// A team of threads shares four lines, and each thread takes eight k of all four at a time. The
// last of those stay in registers between finding the scale and using it.
#include <bit>

#include "ops/matmul/elements.cuh"
#include "ops/matmul/split.cuh"
#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kMostThreads = 512;
constexpr int kLines = 4, kDepth = kSplitRun;

struct Job {
  Operand source;
  Reach reach;
  int lines;
  std::uint16_t* packed;
  std::int64_t packed_pitch;
  LineScale* facts;
  int* peaks;
  int team_shift;   ///< log2 of the threads in a team.
  int teams_shift;  ///< log2 of the teams in a block.
  int blocks;
  bool vectors;
};

/// The grid's rows are the panel's matrices.
struct Jobs {
  Job at[2];
  int counters;
};

/// Lines past the last repeat it.
__device__ void load_int8(const Job& job, int depth, int line, int k,
                          float (&values)[kLines][kDepth]) {
  uint2 words[kLines] = {};
  float scales[kLines] = {};
  if (k < depth) {
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const int at = min(line + i, job.lines - 1);
      words[i] = *reinterpret_cast<const uint2*>(static_cast<const char*>(job.source.data) +
                                                 at * job.source.pitch + k);
      scales[i] = scale_at(job.source, at, k);
    }
  }
#pragma unroll
  for (int i = 0; i < kLines * kDepth; ++i) {
    const uint2 eight = words[i / kDepth];
    values[i / kDepth][i % kDepth] =
        signed_byte(i % kDepth < 4 ? eight.x : eight.y, i % 4) * scales[i / kDepth];
  }
}

/// `again` says that the values will be loaded once more.
template <class T>
__device__ void load(const Panel& panel, const Job& job, int line, int k,
                     T (&values)[kLines][kDepth], bool again = false) {
  const int depth = panel.k;
  const std::int64_t pitch = job.source.pitch;
  const bool k_major = job.source.k_major;
  const T* const corner = static_cast<const T*>(job.source.data) +
                          panel.offset(job.source.batch, blockIdx.y) +
                          (k_major ? line * pitch + k : k * pitch + line);
  if constexpr (sizeof(T) == 4) {
    if (job.source.scales != nullptr) return load_int8(job, depth, line, k, values);
    if (job.vectors && line + kLines <= job.lines && k + kDepth <= depth &&
        job.reach.holds(line + kLines - 1, k) && job.reach.holds(line, k + kDepth - 1)) {
      const CachePolicy policy = again ? CachePolicy::reused() : CachePolicy::last_use();
      const auto four = [&](std::int64_t at, T& x, T& y, T& z, T& w) {
        const auto vector = load_pack<4>(corner + at, policy);
        x = vector[0], y = vector[1], z = vector[2], w = vector[3];
      };
      if (k_major) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          T* const to = values[i / 2] + i % 2 * 4;
          four(i / 2 * pitch + i % 2 * 4, to[0], to[1], to[2], to[3]);
        }
      } else {
#pragma unroll
        for (int j = 0; j < kDepth; ++j) {
          four(j * pitch, values[0][j], values[1][j], values[2][j], values[3][j]);
        }
      }
      return;
    }
  }
#pragma unroll
  for (int i = 0; i < kLines; ++i) {
    const int first = line + i + job.reach.low - k;
    const int last = line + i < job.lines ? min(line + i + job.reach.high, depth - 1) - k : -1;
    const T* from = corner + (k_major ? i * pitch : i);
#pragma unroll
    for (int j = 0; j < kDepth; ++j, from += k_major ? 1 : pitch) {
      values[i][j] = j >= first && j <= last ? *from : T{0};
    }
  }
}

/// A thread's place in its job.
struct Place {
  /// Neighbouring lanes read neighbouring memory.
  __device__ Place(const Job& job, int block, int padded_depth) {
    const int size = 1 << job.team_shift, teams = 1 << job.teams_shift, thread = threadIdx.x;
    const bool k_major = job.source.k_major;
    team = k_major ? thread >> job.team_shift : thread & (teams - 1);
    rank = k_major ? thread & (size - 1) : thread >> job.teams_shift;
    lane_bits = (k_major ? size - 1 : -teams) & 31;
    line = (block * teams + team) * kLines;
    stride = size * kDepth;
    // Of a triangle, tiles read up to their own edges.
    first = max(line + job.reach.low, 0) / kLargestTile * kLargestTile + rank * kDepth;
    end = min(round_up(line + kLines + job.reach.high, kLargestTile), padded_depth);
    if (line >= job.lines) end = 0;
  }

  int team, rank;
  int lane_bits;  ///< That differ between the lanes of a team.
  int line, first, end, stride;
};

__device__ std::uint16_t* packed_line(const Job& job, int line) {
  return job.packed + (std::int64_t{blockIdx.y} * job.lines + line) * job.packed_pitch;
}

/// Starts the kernel, and returns this block's job and its index there.
__device__ const Job& begin(const Panel& panel, const Jobs& jobs, int& block) {
  pdl_trigger_then_wait();
  if (blockIdx.x == gridDim.x - 1) {
#pragma unroll 1
    for (int i = threadIdx.x; i < jobs.counters; i += blockDim.x) panel.arrivals[i] = 0;
  }
  const bool second = blockIdx.x >= jobs.at[0].blocks;
  block = blockIdx.x - (second ? jobs.at[0].blocks : 0);
  return jobs.at[second];
}

__global__ __launch_bounds__(kMostThreads) void copy_operands(const __grid_constant__ Panel panel,
                                                              const __grid_constant__ Jobs jobs) {
  int block = 0;
  const Job& job = begin(panel, jobs, block);
  const Place own(job, block, round_up<int>(panel.k, kDepth));
  for (int k = own.first; k < own.end; k += own.stride) {
    alignas(16) std::uint16_t values[kLines][kDepth];
    load(panel, job, own.line, k, values);
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      if (own.line + i >= job.lines) break;
      *reinterpret_cast<uint4*>(packed_line(job, own.line + i) + k) =
          *reinterpret_cast<const uint4*>(values[i]);
    }
  }
}

__global__ __launch_bounds__(kMostThreads,
                             2) void split_operands(const __grid_constant__ Panel panel,
                                                    const __grid_constant__ Jobs jobs) {
  // A team has at least four threads, so a block has no more lines than threads.
  __shared__ unsigned peaks[kMostThreads], nonzeros[kMostThreads], smalls[kMostThreads];
  __shared__ int places[kMostThreads];
  peaks[threadIdx.x] = nonzeros[threadIdx.x] = smalls[threadIdx.x] = 0;
  places[threadIdx.x] = panel.k - 1;
  __syncthreads();
  int block = 0;
  const Job& job = begin(panel, jobs, block);
  const Place own(job, block, round_up<int>(panel.k, 32));
  const int slot = own.team * kLines;

  float values[kLines][kDepth];
  LineSurvey surveys[kLines];
  int k = own.first;
#pragma unroll 1
  for (; k < own.end; k += own.stride) {
    load(panel, job, own.line, k, values, k + own.stride < own.end);
#pragma unroll
    for (int i = 0; i < kLines; ++i) surveys[i].add(values[i]);
  }
  const unsigned own_peaks[] = {surveys[0].peak, surveys[1].peak, surveys[2].peak, surveys[3].peak};
#pragma unroll 1
  for (int bits = own.lane_bits; bits != 0; bits &= bits - 1) {
#pragma unroll
    for (LineSurvey& survey : surveys) survey.add_lane(bits & -bits);
  }
  if ((threadIdx.x & own.lane_bits) == 0) {
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      atomicMax(&peaks[slot + i], surveys[i].peak);
      atomicAdd(&nonzeros[slot + i], surveys[i].nonzeros);
    }
  }
  __syncthreads();

  // Backwards, since the caches hold what was read last.
#pragma unroll 1
  for (k -= own.stride; k >= own.first;) {
    std::uint16_t* his = packed_line(job, own.line) + k + (k & ~31);
#pragma unroll
    for (int i = 0; i < kLines; ++i, his += job.packed_pitch) {
      if (own.line + i >= job.lines) break;
      const LineSplit line(peaks[slot + i]);
      const int small = line.write(values[i], his, his + 32);
      if (small != 0) atomicAdd(&smalls[slot + i], small);
      if (least_rank(values[i]) < rank_of(kLeastWhole)) atomicOr(&smalls[slot + i], kHasTiny);
      if (own_peaks[i] != peaks[slot + i]) continue;
      if (const int place = line.find_peak(values[i]); place >= 0)
        atomicMin(&places[slot + i], k + place);
    }
    k -= own.stride;
    if (k >= own.first) load(panel, job, own.line, k, values);
  }
  __syncthreads();

  const int covered = round_up(job.lines, kLargestTile);
  if (own.rank < kLines && own.line < covered) {
    const int mine = slot + own.rank, index = blockIdx.y * covered + own.line + own.rank;
    job.facts[index] = LineSplit(peaks[mine]).facts(nonzeros[mine], smalls[mine] & ~kHasTiny);
    job.peaks[index] = places[mine] | (smalls[mine] & kHasTiny);
  }
}

}  // namespace

void pack(const Panel& panel, bool a, bool b, int counters, cudaStream_t stream) {
  if (!a && !b) {
    if (counters == 0) return;
    return check_cuda(panel.op,
                      cudaMemsetAsync(panel.arrivals, 0, counters * sizeof(unsigned), stream));
  }
  const bool split = panel.input == Format::f32;
  const int spanning = std::bit_ceil<unsigned>(ceil_div(panel.k, 32) * 32 / kDepth);
  // A triangle's lines are half as long on average.
  const int spans = panel.triangle == Triangle::none ? 2 : 1;
  // Across rows in memory, a block reads whole sectors, and whole lines of them if lines are
  // plenty.
  const std::int64_t across = panel.matrix_count * ((a && !panel.a.k_major ? panel.m : 0) +
                                                    (b && !panel.b.k_major ? panel.n : 0));
  const int teams_across = across > 3500 ? 8 : across > 2048 ? 4 : 2;
  const int threads =
      std::clamp((across > 2048 ? teams_across : spans) * spanning, 128, kMostThreads);
  const auto job = [&](const Operand& source, Reach reach, int lines, const Operand& packed,
                       LineScale* facts, int* peaks) {
    const int least_teams = source.k_major ? 1 : teams_across;
    const unsigned team = std::min(spanning, threads / least_teams), teams = threads / team;
    // Slabs read the facts of whole tiles.
    const int covered = split ? round_up(lines, kLargestTile) : lines;
    return Job{source,
               reach,
               lines,
               static_cast<std::uint16_t*>(const_cast<void*>(packed.data)),
               packed.pitch,
               facts,
               peaks,
               std::countr_zero(team),
               std::countr_zero(teams),
               ceil_div(covered, static_cast<int>(teams) * kLines),
               starts_on(source, 4, sizeof(float))};
  };
  // b's blocks take longer when it is transposed, so they start first.
  Jobs jobs{{}, counters};
  if (b)
    jobs.at[0] = job(panel.b, panel.b_reach, panel.n, panel.packed_b, panel.b_facts, panel.b_peaks);
  if (a)
    jobs.at[1] = job(panel.a, panel.a_reach, panel.m, panel.packed_a, panel.a_facts, panel.a_peaks);
  const Grid grid{dim3(jobs.at[0].blocks + jobs.at[1].blocks, panel.matrix_count), threads};
  KernelQueue(panel.op, stream)
      .launch_dependent(split ? split_operands : copy_operands, grid, panel, jobs);
}

}  // namespace warpsmith::detail::products
