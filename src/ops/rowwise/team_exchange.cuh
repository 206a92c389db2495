// How the blocks that share a line tell each other their totals. The grid is blocks x teams, and
// thread t of block b has pack b * blockDim.x + t of the line. Those packs of the output hold the
// block's tagged flags, so the output must not be an input.
#pragma once

#include <cstdint>
#include <cstring>

#include "ops/common/tagged_flags.cuh"
#include "warpsmith/rows.cuh"

namespace warpsmith::detail {

__device__ inline float sum_of_lanes(float value) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) value += __shfl_xor_sync(0xffffffffU, value, mask);
  return value;
}

__device__ inline float total_of_lanes(const Sum& /*op*/, float own) { return sum_of_lanes(own); }

/// Two passes of plain sums, where `combine` would divide in every step. Lane 0 is not empty.
__device__ inline Moments::State total_of_lanes(const Moments& /*op*/, const Moments::State& own) {
  const float pivot = __shfl_sync(0xffffffffU, own.mean, 0);
  const float count = sum_of_lanes(own.count);
  const float mean = pivot + __fdividef(sum_of_lanes(own.count * (own.mean - pivot)), count);
  const float delta = own.mean - mean;
  return {count, mean, sum_of_lanes(own.squares + own.count * delta * delta)};
}

inline constexpr int kLargestTeam = 256;

/// The totals on their way through one block. It lives in shared memory.
template <class Op>
struct alignas(16) TeamTotals {
  using State = decltype(std::declval<Op>().identity());
  State by_warp[32];
  State by_senders[kLargestTeam / 32];
};

/// The steps are `offer`, a barrier, `post`, `collect`, a barrier and `total`.
template <class Op, class Layout>
class TeamExchange {
 public:
  using Totals = TeamTotals<Op>;
  using State = Totals::State;

  /// The thread posts to block `receiver`, if there is one. A warp's are 32 in a row, from a
  /// multiple of 32.
  __device__ TeamExchange(const Op& op, const Layout& layout, const TaggedFlags& flags,
                          unsigned receiver)
      : m_op(op), m_flags(flags), m_receiver(receiver) {
#pragma unroll
    for (int i = 0; i < kFlags; ++i) {
      const auto place = [&](unsigned receiver, unsigned sender) {
        return static_cast<int>(layout.offset(receiver * blockDim.x + sender * kFlags + i));
      };
      m_outbox[i] = m_receiver < gridDim.x ? place(m_receiver, blockIdx.x) : 0;
      m_inbox[i] = threadIdx.x < gridDim.x ? place(blockIdx.x, threadIdx.x) : 0;
    }
  }

  /// `line` is where the line starts in the output.
  template <class T>
  __device__ void expect(T* line) const {
    if (threadIdx.x < gridDim.x) TaggedFlags::expect(box(line, m_inbox[0]));
  }

  __device__ void offer(const State& own, Totals& totals) const {
    const State state = total_of_lanes(m_op, own);
    if (threadIdx.x % 32 == 0) totals.by_warp[threadIdx.x / 32] = state;
  }

  template <class T>
  __device__ void post(T* line, const Totals& totals) const {
    if (m_receiver / 32 * 32 >= gridDim.x) return;
    const unsigned lane = threadIdx.x % 32;
    const State state =
        total_of_lanes(m_op, lane < blockDim.x / 32 ? totals.by_warp[lane] : m_op.identity());
    if (m_receiver >= gridDim.x) return;
    std::uint64_t words[kFlags] = {};
    memcpy(words, &state, sizeof state);
#pragma unroll
    for (int i = 0; i < kFlags; ++i) m_flags.post(box(line, m_outbox[i]), words[i]);
  }

  template <class T>
  __device__ void collect(T* line, Totals& totals) const {
    if (threadIdx.x / 32 * 32 >= gridDim.x) return;
    State state = m_op.identity();
    if (threadIdx.x < gridDim.x) {
      std::uint64_t words[kFlags];
      for (bool all = false; !all;) {
        all = true;
#pragma unroll
        for (int i = 0; i < kFlags; ++i) all &= m_flags.look(box(line, m_inbox[i]), words[i]);
      }
      memcpy(&state, words, sizeof state);
    }
    state = total_of_lanes(m_op, state);
    if (threadIdx.x % 32 == 0) totals.by_senders[threadIdx.x / 32] = state;
  }

  __device__ State total(const Totals& totals) const {
    State state = totals.by_senders[0];
#pragma unroll 1
    for (int i = 1; i * 32 < gridDim.x; ++i) state = m_op.combine(state, totals.by_senders[i]);
    return state;
  }

 private:
  static constexpr int kFlags = (sizeof(State) + 7) / 8;
  static_assert(kFlags * kLargestTeam <= 512, "a block's packs must hold all its flags");

  template <class T>
  __device__ static TaggedFlag* box(T* line, int offset) {
    return reinterpret_cast<TaggedFlag*>(line + offset);
  }

  const Op& m_op;
  const TaggedFlags& m_flags;
  unsigned m_receiver;
  int m_outbox[kFlags];
  int m_inbox[kFlags];
};

/// Starts to copy 16 bytes to shared memory, as part of the next group that is committed.
__device__ inline void start_copy(void* shared, const void* global, CachePolicy policy) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(shared))), "l"(global),
                 "l"(policy.bits)
               : "memory");
}

/// `operands` are the input's pack and the weights'.
template <class Op, class Result, class T, int kWidth, std::size_t kCount>
__device__ void write_pack(const Op& op, const Result& result,
                           const Pack<T, kWidth> (&operands)[kCount], T* output, bool streaming) {
  const auto write = [&](auto... x) { return op.write(result, x...); };
  store_pack<kWidth>(
      output, [&](int lane) { return call_with_lane(write, operands, lane); }, streaming);
}

/// How a line's packs are dealt to a team.
struct TeamDeal {
  __device__ int packs_of(int thread_rank) const { return rounds + (thread_rank < remainder); }

  int jump;
  int span;
  int rounds;
  int remainder;
  float length;
};

}  // namespace warpsmith::detail
