// The order in which a persistent block takes its tiles of queries. Every role of a block walks it
// on its own, so that they need not tell each other.
#pragma once

#include <algorithm>
#include <cuda/cmath>

#include "ops/attention/hiding.cuh"

namespace warpsmith::detail::attention {

/// A job is one tile, or where keys may be hidden a late tile and then the matching early one, so
/// that all jobs cost the same. Neighbouring jobs share a head, whose keys are then found in L2.
struct Schedule : Task {
  Schedule(const Task& task, int tile_rows, int multiprocessors)
      : Task(task), tiles(cuda::ceil_div(queries, tile_rows)) {
    const bool uneven = causal || (spans != nullptr && span_strides.row != 0);
    pairs = uneven && batch * heads * tiles > multiprocessors;
    jobs_per_head = pairs ? (tiles + 1) / 2 : tiles;
    blocks = std::min(jobs(), multiprocessors);
  }

  int jobs() const { return batch * heads * jobs_per_head; }

  int tiles;  ///< In one head.
  int jobs_per_head;
  int blocks;
  bool pairs;
};

/// The most that a kernel can hide keys by. Reading any mask takes most of its code and registers.
enum class Hiding {
  nothing,
  ranges,  ///< The causal mask and lengths.
  patch,   ///< The causal mask, and a bias that the kernel adds through a BiasPatch.
  any,
};

/// A place in the schedule, for tiles of `kRows` queries that take `kKeys` keys in each step.
///
/// The steps end with the span, and so never read a cache's unwritten tail. The first may start
/// before key 0, where TMA gives zeros. With a patch, the span is rounded up to 8 keys.
template <int kRows, int kKeys, Hiding kHiding = Hiding::any>
struct Tile {
  static constexpr bool kHides = kHiding != Hiding::nothing;
  static_assert(!kHides || kRows == kRowsPerSpan);

  __device__ explicit Tile(const Schedule& schedule) {
    start(schedule, blockIdx.x);
    find_span(schedule);
  }

  __device__ bool exists(const Schedule& schedule) const { return batch < schedule.batch; }

  __device__ void advance(const Schedule& schedule) {
    const int mirror = schedule.tiles - 1 - index;
    if (kHides && schedule.pairs && mirror < index) {
      index = mirror;
    } else {
      start(schedule, job + gridDim.x);
    }
    find_span(schedule);
  }

  __device__ int steps() const {
    return max((static_cast<unsigned>(span.last - span.first) + kKeys - 1) / kKeys, 1U);
  }
  /// The first key of the step that has `left` to go, itself included.
  __device__ int key(int left) const { return span.last - left * kKeys; }
  __device__ int key_head(const Schedule& schedule) const {
    return schedule.group == 1 ? head : static_cast<unsigned>(head) / schedule.group;
  }

  __device__ Line line(const Schedule& schedule, int row) const {
    return line_of(schedule, span, batch, head, min(row, schedule.queries - 1));
  }

  /// Whether the mask changes nothing in the step from `first_key` on.
  __device__ bool is_clear(int first_key) const {
    return max(first_key, span.first) >= span.clear_first && first_key + kKeys <= span.clear_last;
  }

  /// For a warp whose scores start at `row` and `first_key`.
  template <class T, int N>
  __device__ void hide_scores(const Schedule& schedule, float (&scores)[N], int row, int first_key,
                              float factor) const {
    constexpr bool kMasks = kHiding == Hiding::any;
    const int first = kMasks ? span.clear_first : span.first;
    const int last = kMasks ? span.clear_last : span.last;
    const int end = kHides && schedule.causal ? min(last, row + 1) : last;
    if (first_key >= first && first_key + kKeys <= end) return;
    row += threadIdx.x % 32 / 4;
    hide<T, kMasks>(scores, schedule.mask, span, {line(schedule, row), line(schedule, row + 8)},
                    first_key, factor);
  }

  /// Where a warp says whether its rows must be done again, or null if it need not.
  __device__ std::uint8_t* mark(const Schedule& schedule, int row) const {
    const int rows = schedule.query_tiles() * kSide;
    if (!kHides || schedule.marks == nullptr || row >= rows) return nullptr;
    return schedule.marks +
           ((std::int64_t{batch} * schedule.heads + head) * rows + row) / kRowsPerMark;
  }

  unsigned job;
  int batch, head, index;
  Span span;

 private:
  __device__ void start(const Schedule& schedule, unsigned next) {
    job = next;
    const unsigned flat = job / schedule.jobs_per_head;
    index = schedule.tiles - 1 - (job - flat * schedule.jobs_per_head);
    batch = flat / schedule.heads;
    head = flat - batch * schedule.heads;
  }

  __device__ void find_span(const Schedule& schedule) {
    if constexpr (kHides) {
      if (exists(schedule)) span = span_of(schedule, batch, head, index * kRows, kRows);
      // A patch starts on 16 bytes. The bias or the causal mask hides the keys that this adds.
      if constexpr (kHiding == Hiding::patch) span.last = (span.last + 7) & ~7;
      // Unless ptxas knows that the steps are the same in all lanes, it works out each wgmma's
      // descriptors in vector registers, and has to move them over.
      for (int* end : {&span.first, &span.last, &span.clear_first, &span.clear_last}) {
        *end = __shfl_sync(kWholeWarp, *end, 0);
      }
    } else {
      span = {0, schedule.keys, 0, schedule.keys};
    }
  }
};

}  // namespace warpsmith::detail::attention
