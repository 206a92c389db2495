// Says where the wrong elements of an array lie.
#pragma once

#include <string>
#include <vector>

#include "warpsmith/problem/array.hpp"

namespace warpsmith::detail {

/// "[3, 31]".
std::string coordinates_text(Index index, const std::vector<Index>& extents);

class Pattern {
 public:
  explicit Pattern(std::vector<Index> extents);

  void add(Index index);
  /// Such as "the last 3 rows" or "every 32nd column from 31 on". Empty if there is no pattern.
  std::string text() const;

 private:
  std::vector<Index> m_extents;
  /// For each axis and then for the flat array, the indices that have a wrong element.
  std::vector<std::vector<bool>> m_marked;
  Index m_row_start = -1;
};

}  // namespace warpsmith::detail
