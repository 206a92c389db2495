// The kernel that can do every reduction and norm.
//
// The threads of a team take the packs of a line in turn. Each loads its share a tile at a time
// and folds it into a state, the team combines the states, and the result is either stored or
// applied to the elements. The last tile is still in registers then, and the one before it can be
// stashed in shared memory, so a line that fits in two tiles a thread is read once. Earlier tiles
// are read again, newest first, as L2 may still have those.
#pragma once

#include <cstddef>
#include <cstdint>

#include "warpsmith/detail/axis_layout.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/team.cuh"

namespace warpsmith {

/// Where an element lies along the reduced axis. An op's `map` may take it as its first argument.
struct Position {
  std::int64_t index;
};

namespace detail {

/// The arrays of a reduction. With kWritesBack, `output` is laid out like the inputs, and
/// `weights` have one value for each position along the axis.
template <class T, class Out, std::size_t kInputCount, std::size_t kWeightCount, bool kWrites>
struct AxisArrays {
  using Element = T;
  static constexpr std::size_t kInputs = kInputCount;
  static constexpr std::size_t kWeights = kWeightCount;
  static constexpr bool kWritesBack = kWrites;

  Pointers<T, kInputs> inputs;
  Pointers<T, kWeights> weights;
  Out* output;
};

/// How the packs of a line are dealt to the `span` threads that share it.
struct Deal {
  std::int64_t jump;  ///< Elements from one of a thread's packs to its next, in a strided layout.
  int span;
  int rounds;     ///< Packs that every thread gets.
  int remainder;  ///< Threads that get one more.
  float length;   ///< Elements that make up one result.
  int stash;      ///< Where the stash begins in shared memory, or 0 if there is none.
};

/// Up to kSize of a thread's packs. Slots before `skipped` are empty, which makes a thread's first
/// tile the partial one and leaves the most in registers at the end.
template <class Arrays, class Layout, int kSize, class Dealt = Deal>
struct Tile {
  using Offset = decltype(Dealt::jump);
  using Packed = Pack<typename Arrays::Element, Layout::kWidth>;

  /// Makes the tile the packs from `end - kSize` up to `end` of the thread of that rank.
  __device__ void move_to(int thread_rank, int end) {
    first_step = thread_rank + Offset{end - kSize} * deal.span;
    skipped = kSize - end;
  }

  __device__ Offset step(int slot) const { return first_step + Offset{slot} * deal.span; }

  /// A function from a slot to the address of its pack in the line that starts at `line`.
  template <class T>
  __device__ auto addresses(T* line) const {
    if constexpr (Layout::kStrided) line += layout.offset(first_step);
    // Opaque, or the compiler redoes the 64-bit products above for every slot.
    asm("" : "+l"(line));
    __builtin_assume(__isGlobal(line));
    return [=, this](int slot) {
      return line + (Layout::kStrided ? slot * deal.jump : layout.offset(step(slot)));
    };
  }

  /// Calls `f(slot)` for each slot in use.
  template <class F>
  __device__ void for_each_slot(F f) const {
#pragma unroll
    for (int slot = 0; slot < kSize; ++slot) {
      if (slot == kSize - 1 || slot >= skipped) f(slot);
    }
  }

  __device__ void load(const Arrays& arrays, std::int64_t start, CachePolicy policy) {
#pragma unroll
    for (std::size_t i = 0; i < Arrays::kInputs; ++i) {
      const auto at = addresses(arrays.inputs.at[i] + start);
      for_each_slot(
          [&](int slot) { packs[slot][i] = load_pack<Layout::kWidth>(at(slot), policy); });
    }
  }

  /// Calls `copy(pack, its place in the stash)`. The places are the thread's own.
  template <class Copy>
  __device__ void with_stash(Copy copy) {
    Packed* const stash = reinterpret_cast<Packed*>(shared_memory() + deal.stash) + threadIdx.x;
    for_each_slot([&](int slot) {
#pragma unroll
      for (std::size_t i = 0; i < Arrays::kInputs; ++i) {
        copy(packs[slot][i], stash[(slot * Arrays::kInputs + i) * blockDim.x]);
      }
    });
  }

  const Layout& layout;
  const Dealt& deal;
  Packed packs[kSize][Arrays::kInputs];
  Offset first_step;
  int skipped;
};

/// The elements of a tile that belong to one result, as an op's `gather` sees them.
template <class Arrays, class Layout, int kSize, class Dealt = Deal>
struct Elements {
  static constexpr int kPerPack = Layout::kWidth / Layout::kLanes;

  /// At least 1.
  __device__ int size() const { return (kSize - max(tile.skipped, 0)) * kPerPack; }

  /// One of the elements of the first input.
  __device__ float any() const { return tile.packs[kSize - 1][0][lane]; }

  /// Calls `f(x...)`, or `f(position, x...)` if it takes that, in order of position.
  template <class F>
  __device__ void for_each(F f) const {
    tile.for_each_slot([&](int slot) {
#pragma unroll
      for (int i = 0; i < kPerPack; ++i) {
        const auto visit = [&](auto... x) {
          if constexpr (std::is_invocable_v<F, Position, decltype(x)...>) {
            f(Position{tile.step(slot) * kPerPack + i}, x...);
          } else {
            f(x...);
          }
        };
        call_with_lane(visit, tile.packs[slot], lane + i);
      }
    });
  }

  const Tile<Arrays, Layout, kSize, Dealt>& tile;
  int lane;
};

/// The second kernel of an op may be launched while the first still runs, if their functors derive
/// from these. Other kernels leave that out, as it slows many short blocks down.
struct LeadsNextKernel {};
struct FollowsPreviousKernel {};

template <class Op>
__device__ void link_kernels() {
  if (std::is_base_of_v<LeadsNextKernel, Op>) pdl_trigger();
  if (std::is_base_of_v<FollowsPreviousKernel, Op>) pdl_wait();
}

template <class Op, class... X>
concept MapsWithPosition = requires(const Op& op, X... x) { op.map(Position{}, x...); };

template <class Op, class... X>
__device__ auto map_element(const Op& op, Position position, X... x) {
  if constexpr (MapsWithPosition<Op, X...>) {
    return op.map(position, x...);
  } else {
    return op.map(x...);
  }
}

template <class Op, class E>
__device__ auto fold(const Op& op, const E& elements) {
  if constexpr (requires { op.gather(elements); }) {
    return op.gather(elements);
  } else {
    auto state = op.identity();
    elements.for_each([&](Position position, auto... x) {
      state = op.combine(state, map_element(op, position, x...));
    });
    return state;
  }
}

template <class Op, class Result, class Arrays, class Layout, int kSize, class Dealt>
__device__ void write_tile(const Op& op, const Result* results, const Arrays& arrays,
                           std::int64_t start, const Tile<Arrays, Layout, kSize, Dealt>& tile,
                           bool streaming) {
  const auto output_at = tile.addresses(arrays.output + start);
  tile.for_each_slot([&](int slot) {
    Pack<typename Arrays::Element, Layout::kWidth> operands[Arrays::kInputs + Arrays::kWeights];
#pragma unroll
    for (std::size_t i = 0; i != Arrays::kInputs; ++i) operands[i] = tile.packs[slot][i];
#pragma unroll
    for (std::size_t i = 0; i != Arrays::kWeights; ++i) {
      operands[Arrays::kInputs + i] =
          load_constant_pack<Layout::kWidth>(tile.addresses(arrays.weights.at[i])(slot));
    }
    store_pack<Layout::kWidth>(
        output_at(slot),
        [&](int lane) {
          const Result& result = results[lane % Layout::kLanes];
          return call_with_lane([&](auto... x) { return op.write(result, x...); }, operands, lane);
        },
        streaming);
  });
}

/// kCompact leaves out all but one block and one tile a thread. That halves the instructions, which
/// set the time of a small call.
template <class Op, class Arrays, class Layout, int kSize, bool kCompact>
__global__ void __launch_bounds__(kAxisWideThreads, 2)
    axis_kernel(const Op op, const Arrays arrays, const Layout layout, const Team team,
                const Deal deal) {
  const std::int64_t line = team.line();
  const std::int64_t start = layout.start(line);
  const int thread_rank = (kCompact ? 0 : team.rank() * team.along()) + team.thread_rank();
  const int count = line < layout.lines ? deal.rounds + (thread_rank < deal.remainder) : 0;
  const int stashed_end = Arrays::kWritesBack && !kCompact && deal.stash != 0 ? count - kSize : 0;
  link_kernels<Op>();

  Tile<Arrays, Layout, kSize> tile{layout, deal};
  auto states = States<Op, Layout::kLanes>::identity(op);
#pragma unroll 1
  for (int end = ((count - 1) & (kSize - 1)) + 1; end <= count; end += kSize) {
    tile.move_to(thread_rank, end);
    // A line that fits in one tile is 2% faster without the hint, on an H100.
    const bool keep =
        Arrays::kWritesBack && (kCompact || count <= kSize || (end < count && end != stashed_end));
    tile.load(arrays, start, keep ? CachePolicy::reused() : CachePolicy::last_use());
#pragma unroll
    for (int lane = 0; lane < Layout::kLanes; ++lane) {
      const Elements<Arrays, Layout, kSize> elements{tile, lane};
      states.lane[lane] = op.combine(states.lane[lane], fold(op, elements));
    }
    if (Arrays::kWritesBack && !kCompact && end == stashed_end) {
      tile.with_stash([](const auto& pack, auto& place) { place = pack; });
    }
    if (kCompact) break;
  }

  states = kCompact ? team.within_block(op, states) : team.all_reduce(op, states);
  decltype(op.finalise(states.lane[0], deal.length)) results[Layout::kLanes];
#pragma unroll
  for (int lane = 0; lane < Layout::kLanes; ++lane) {
    results[lane] = op.finalise(states.lane[lane], deal.length);
  }

  if constexpr (Arrays::kWritesBack && kCompact) {
    if (count > 0) write_tile(op, results, arrays, start, tile, false);
  } else if constexpr (Arrays::kWritesBack) {
    // Where tiles are to be read again, the output must not push them out of L2.
    const bool streaming = deal.rounds > 2 * kSize;
#pragma unroll 1
    for (int end = count; end > 0; end -= kSize) {
      tile.move_to(thread_rank, end);
      if (end == stashed_end) {
        tile.with_stash([](auto& pack, const auto& place) { pack = place; });
      } else if (end < count) {
        tile.load(arrays, start, CachePolicy::last_use());
      }
      write_tile(op, results, arrays, start, tile, streaming);
    }
  } else if (thread_rank == 0 && line < layout.lines) {
    store_pack<Layout::kLanes>(arrays.output + line * Layout::kLanes,
                               [&](int lane) { return results[lane]; });
  }
  if (!kCompact) team.leave();
}

}  // namespace detail
}  // namespace warpsmith
