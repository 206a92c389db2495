// Ops of camera-based 3D perception.
#pragma once

#include <cuda_runtime_api.h>

#include <concepts>
#include <cstdint>

#include "warpsmith/view.hpp"

namespace warpsmith {

template <class T>
concept RankType = std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t>;

/// Where each point of the cameras' frustums comes from and goes to. All five are vectors: three
/// with an entry for each point, and two with one for each interval. An interval is a run of points
/// that fall in one cell. Intervals may come in any order. A cell that two share becomes NaN.
template <RankType Rank>
struct BevRanks {
  View<const Rank> ranks_depth;  ///< The point's element of `depth`.
  View<const Rank> ranks_feat;   ///< Its row of `feat`.
  View<const Rank> ranks_bev;    ///< Its row of `out`. Read at the start of each interval only.
  View<const Rank> interval_starts;
  View<const Rank> interval_lengths;
};

/// BEVPoolV2. The row of an interval's cell becomes the sum over its points p of
/// depth[ranks_depth[p]] * feat[ranks_feat[p], :], and every other row of `out` becomes zero. The
/// last axis of `feat` and `out` holds the channels; their other axes, and all of `depth`'s, count
/// as one.
///
/// No index reaches outside an array. A point adds nothing if its element of `depth` or its row of
/// `feat` does not exist. An interval is ignored if it is empty, does not lie wholly within the
/// points, or has a cell that does not exist.
///
/// Points, intervals, elements of `depth` and rows of `feat` and `out` each number at most
/// 2^31 - 1, and channels at most 2^29.
template <Floating T, RankType Rank>
void bev_pool_v2(In<T> depth, In<T> feat, const BevRanks<Rank>& ranks, View<T> out,
                 cudaStream_t stream = nullptr);

}  // namespace warpsmith
