// BEVPoolV2's sums. Intervals hold from one point to thousands, so threads are given points:
//
//   1. A block takes a batch of its intervals, and a scan of their lengths lines their points up.
//   2. It stages a chunk of that line in shared memory: each point's row of `feat`, its weight, and
//      how far its interval goes on.
//   3. Teams, with a lane for each pack of channels, sum equal stretches of the chunk. A team
//      stores each interval that lies wholly in its stretch.
//   4. The part of a stretch up to the first end of an interval is its head, and goes to shared
//      memory. The team in which an interval began adds the heads that continue it, in order.
//
// So the order of the additions never depends on timing.
#pragma once

#include <cub/block/block_scan.cuh>

#include "ops/perception/claims.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/pack.cuh"

namespace warpsmith::detail::bev {

inline constexpr int kThreads = 256;
/// Three blocks then leave room for one of `clear`.
inline constexpr int kRegisters = 80;
/// Points that are staged, read back and loaded together.
inline constexpr int kGroup = 4;

template <class U, int kCount>
struct alignas(sizeof(U) * kCount < 16 ? sizeof(U) * kCount : 16) Several {
  U at[kCount];
};

/// One lane's pack of each row.
template <class T>
struct Column {
  /// Left to itself, the compiler reloads the kernel's parameters for each point.
  __device__ T* operator[](std::uint32_t row) const {
    std::size_t address = __cvta_generic_to_global(top);
    asm volatile("mad.wide.u32 %0, %1, %2, %0;" : "+l"(address) : "r"(row), "r"(row_bytes));
    return static_cast<T*>(__cvta_global_to_generic(address));
  }

  T* top;
  std::uint32_t row_bytes;
};

struct Teams {
  std::uint32_t packs;  ///< In a row.
  std::uint32_t lanes;  ///< In a team. If fewer than the packs, the block makes several passes.
  std::uint32_t count;
};

template <class T, class Rank, int kWidth>
class Pooler {
  static constexpr int kIntervals = 3;                            // For each thread, in a batch.
  static constexpr int kAhead = sizeof(T) * kWidth == 8 ? 3 : 2;  // Groups in flight.
  using Sum = Several<float, kWidth>;
  using Scan = cub::BlockScan<std::uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

 public:
  static constexpr std::uint32_t kBatch = kThreads * kIntervals;
  static constexpr std::uint32_t kChunk = kThreads * kGroup;

  struct Shared {
    Several<std::uint32_t, kGroup> rows[kThreads];  // kNone for a point that adds nothing.
    Several<float, kGroup> weights[kThreads];
    // The cell, at an interval's last point. At the others, minus the distance to that point.
    Several<int, kGroup> marks[kThreads];
    // The first team has no head. Its place carries an unfinished sum to the next chunk.
    Sum heads[kThreads];
    std::uint32_t starts[kBatch];
    std::uint32_t offsets[kBatch + 1];  // Of each interval in the line.
    typename Scan::TempStorage scan;
  };

  __device__ Pooler(const Call<T, Rank>& call, const Teams& teams, Shared& shared)
      : m_call(call), m_indices(call.indices), m_teams(teams), m_shared(shared) {}

  /// Lines up the block's own among the `count` intervals from `first`. Returns their points.
  __device__ std::uint32_t line_up(const Share& share, std::uint32_t first, std::uint32_t count) {
    std::uint32_t starts[kIntervals];
    std::uint32_t lengths[kIntervals];
    const std::uint32_t mine = threadIdx.x * kIntervals;
#pragma unroll
    for (int i = 0; i < kIntervals; ++i) {
      const std::uint32_t interval = first + (mine + i);
      const bool exists = mine + i < count && interval < m_indices.intervals;
      starts[i] = load_index(m_indices.starts, interval, exists);
      lengths[i] = load_index(m_indices.lengths, interval, exists);
    }
#pragma unroll
    for (int i = 0; i < kIntervals; ++i) {
      const bool whole = starts[i] < m_indices.points && lengths[i] <= m_indices.points - starts[i];
      const bool owned = share.owns(first + (mine + i), starts[i]);
      lengths[i] = whole && owned ? lengths[i] : 0;
    }
    // Only intervals that overlap can reach the cap.
    const auto add = [](std::uint32_t a, std::uint32_t b) { return min(a + b, kMostCount); };
    std::uint32_t total = 0;
    Scan(m_shared.scan).InclusiveScan(lengths, lengths, add, total);
#pragma unroll
    for (int i = 0; i < kIntervals; ++i) {
      m_shared.starts[mine + i] = starts[i];
      m_shared.offsets[mine + i + 1] = lengths[i];
    }
    if (threadIdx.x == 0) m_shared.offsets[0] = 0;
    __syncthreads();
    return total;
  }

  /// Stages `size` points of the line of `intervals` intervals, from `first` on.
  __device__ void stage(std::uint32_t intervals, std::uint32_t first, std::uint32_t size) {
    const std::uint32_t group = threadIdx.x;
    if (group * kGroup >= size) return;
    std::uint32_t interval = 0;
    for (std::uint32_t left = intervals; left > 1; left -= left / 2) {
      if (m_shared.offsets[interval + left / 2] <= first + group * kGroup) interval += left / 2;
    }

    std::uint32_t points[kGroup];
    std::uint32_t starts[kGroup];
    std::uint32_t to_go[kGroup];
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const std::uint32_t place = first + min(group * kGroup + i, size - 1);
      while (m_shared.offsets[interval + 1] <= place) ++interval;
      starts[i] = m_shared.starts[interval];
      points[i] = starts[i] + (place - m_shared.offsets[interval]);
      to_go[i] = group * kGroup + i < size ? m_shared.offsets[interval + 1] - 1 - place : 1;
    }

    Several<std::uint32_t, kGroup> rows;
    std::uint32_t ranks[kGroup];
    Several<float, kGroup> weights;
    Several<int, kGroup> marks;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      ranks[i] = load_index(m_indices.ranks_depth, points[i]);
      rows.at[i] = load_index(m_indices.ranks_feat, points[i]);
      const std::uint32_t cell = load_index(m_indices.ranks_bev, starts[i], to_go[i] == 0);
      marks.at[i] = static_cast<int>(to_go[i] == 0 ? min(cell, kMostCount) : -to_go[i]);
    }
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const bool counts =
          group * kGroup + i < size && ranks[i] < m_call.depths && rows.at[i] < m_call.rows;
      if (!counts) rows.at[i] = kNone;
      Pack<T, 1> weight{};
      if (counts) weight = load_constant_pack<1>(m_call.depth + ranks[i]);
      weights.at[i] = weight[0];
    }
    m_shared.rows[group] = rows;
    m_shared.weights[group] = weights;
    m_shared.marks[group] = marks;
  }

  /// Sums the staged points, for the packs from `first_pack` on. With `carried`, an interval may
  /// have begun in the chunk before. No thread stores before it has called `await_zeros`.
  template <class Await>
  __device__ void sum(std::uint32_t first_pack, std::uint32_t size, bool carried,
                      Await await_zeros) {
    const std::uint32_t team = threadIdx.x / m_teams.lanes;
    const std::uint32_t lane = threadIdx.x % m_teams.lanes;
    const std::uint32_t groups = (size + kGroup - 1) / kGroup;
    const std::uint32_t stretch = (groups + m_teams.count - 1) / m_teams.count;
    const std::uint32_t first = team * stretch;
    const std::uint32_t end = first_pack + lane < m_teams.packs ? min(first + stretch, groups) : 0;
    const Column<const T> feat{m_call.feat + (first_pack + lane) * kWidth, m_call.row_bytes};
    const Column<T> out{m_call.out + (first_pack + lane) * kWidth, m_call.row_bytes};

    Loaded ring[kAhead]{};  // Left undefined, it would hold its registers through `stage`.
#pragma unroll
    for (int slot = 0; slot < kAhead; ++slot) {
      if (first + slot < end) ring[slot] = load(first + slot, feat);
    }
    await_zeros();

    std::uint32_t cells = team == 0 ? m_call.cells : 0;  // That it may store: none, in its head.
    Sum total{};
    if (carried && team == 0) total = m_shared.heads[lane];
    for (std::uint32_t group = first; group < end; group += kAhead) {
#pragma unroll
      for (int slot = 0; slot < kAhead; ++slot) {
        if (group + slot >= end) break;
        add(ring[slot], group + slot, out, total, cells);
        if (group + slot + kAhead < end) ring[slot] = load(group + slot + kAhead, feat);
      }
    }
    const bool past_head = cells > 0;
    if (!past_head) m_shared.heads[threadIdx.x] = total;

    // Where the interval of the next team's first point ends, if that is in this chunk.
    const bool finishes = past_head && first < end;
    std::uint32_t last = kNone;
    std::uint32_t cell = 0;
    if (finishes && end < groups) {
      last = end * kGroup - min(m_shared.marks[end].at[0], 0);
      if (last < size) cell = m_shared.marks[last / kGroup].at[last % kGroup];
    }
    __syncthreads();
    if (!finishes) return;
    const std::uint32_t last_group = min(last, size - 1) / kGroup;
    std::uint32_t thread = threadIdx.x;
#pragma unroll 4
    for (std::uint32_t heads = last_group / stretch - team; heads > 0; --heads) {
      const Sum head = m_shared.heads[thread += m_teams.lanes];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total.at[i] += head.at[i];
    }
    if (last >= size) {
      m_shared.heads[lane] = total;
    } else if (cell < cells) {
      store(out[cell], total);
    }
  }

 private:
  struct Loaded {
    Pack<T, kWidth> packs[kGroup];
  };

  __device__ Loaded load(std::uint32_t group, const Column<const T>& feat) const {
    const Several<std::uint32_t, kGroup> rows = m_shared.rows[group];
    Loaded loaded{};
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const T* const pack = feat[rows.at[i]];
      if (rows.at[i] == kNone) continue;
      loaded.packs[i] = load_constant_pack<kWidth>(pack);
    }
    return loaded;
  }

  __device__ void add(const Loaded& loaded, std::uint32_t group, const Column<T>& out, Sum& total,
                      std::uint32_t& cells) {
    const Several<float, kGroup> weights = m_shared.weights[group];
    const Several<int, kGroup> marks = m_shared.marks[group];
#pragma unroll
    for (int point = 0; point < kGroup; ++point) {
      const float weight = weights.at[point];
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        total.at[i] = fmaf(weight, loaded.packs[point][i], total.at[i]);
      if (marks.at[point] < 0) continue;
      if (static_cast<std::uint32_t>(marks.at[point]) < cells) store(out[marks.at[point]], total);
      if (cells == 0) m_shared.heads[threadIdx.x] = total;
      cells = m_call.cells;
      total = {};
    }
  }

  __device__ static void store(T* to, const Sum& total) {
    store_pack<kWidth>(to, [&](int i) { return total.at[i]; });
  }

  const Call<T, Rank>& m_call;
  const Indices<Rank>& m_indices;
  const Teams& m_teams;
  Shared& m_shared;
};

/// Starts while `clear` still runs, and waits for it only before its first store.
template <class T, class Rank, int kWidth>
__global__ void __maxnreg__(kRegisters)
    pool(const __grid_constant__ Call<T, Rank> call, const Partition partition,
         const __grid_constant__ Teams teams, const Claims claims) {
  using Pooler = Pooler<T, Rank, kWidth>;
  extern __shared__ uint4 storage[];
  Pooler pooler(call, teams, *reinterpret_cast<typename Pooler::Shared*>(storage));

  bool zeroed = false;
  const auto await_zeros = [&] {
    if (!zeroed) pdl_wait_then_trigger();
    zeroed = true;
  };
  const Share share(call.indices.starts, partition);
  const std::uint32_t end = share.end();
  for (std::uint32_t first = share.first(); first < end; first += Pooler::kBatch) {
    const std::uint32_t count = min(end - first, Pooler::kBatch);
    const std::uint32_t points = pooler.line_up(share, first, count);
    for (std::uint32_t pack = 0; pack < teams.packs; pack += teams.lanes) {
      for (std::uint32_t done = 0; done < points; done += Pooler::kChunk) {
        const std::uint32_t size = min(points - done, Pooler::kChunk);
        pooler.stage(count, done, size);
        __syncthreads();
        pooler.sum(pack, size, done > 0, await_zeros);
      }
    }
  }
  await_zeros();  // So that the end of this kernel is the end of the op.
  claim_cells(call, claims, share);
}

}  // namespace warpsmith::detail::bev
