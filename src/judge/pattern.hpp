// Says where the wrong elements of an array lie.
#pragma once

#include <string>
#include <vector>

#include "warpsmith/problem/array.hpp"

namespace warpsmith::detail {

/// "[3, 31]".
std::string coordinates_text(Index index, const std::vector<Index>& extents);

/// Such as "the last 3 rows" or "every 32nd column from 31 on", or empty if there is no pattern.
/// `marks` has a byte for each element, which is 1 if it is wrong.
std::string pattern_text(const Array& marks, const std::vector<Index>& extents);

}  // namespace warpsmith::detail
