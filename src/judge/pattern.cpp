#include "judge/pattern.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace warpsmith::detail {
namespace {

std::string ordinal(Index n) {
  constexpr const char* kEndings[] = {"th", "st", "nd", "rd"};
  return fmt::format("{}{}", n, kEndings[n % 10 > 3 || n % 100 / 10 == 1 ? 0 : n % 10]);
}

/// The marked indices of one axis.
struct Marks {
  explicit Marks(const std::vector<bool>& marked) : extent(std::ssize(marked)) {
    for (Index i = 0; i < extent; ++i) {
      if (!marked[i]) continue;
      if (count++ == 0) first = i;
      if (step != 1) step = std::gcd(step, i - first);
      last = i;
      residues[i % kLongestPeriod] = true;
    }
  }

  /// A wrong sum is now and then right by chance, so a pattern need not be marked in full.
  bool fill(Index places) const { return 3 * count > 2 * places; }

  static constexpr Index kLongestPeriod = 4096;
  Index extent, count = 0, first = 0, last = 0, step = 0;
  std::vector<bool> residues = std::vector<bool>(kLongestPeriod);
};

/// The same part of every tile, such as "columns 24 to 31 of every 32".
std::string within_tiles(const Marks& marks, const std::string& many) {
  for (Index period = 4; period <= Marks::kLongestPeriod && period <= marks.last - marks.first;
       period *= 2) {
    Index low = period, high = -1;
    for (Index i = 0; i < Marks::kLongestPeriod; ++i) {
      if (!marks.residues[i]) continue;
      low = std::min(low, i % period);
      high = std::max(high, i % period);
    }
    const Index width = high - low + 1;
    if (width < period && marks.fill(marks.extent * width / period) && marks.count >= 2 * width)
      return fmt::format("{} {} to {} of every {}", many, low, high, period);
  }
  return {};
}

std::string axis_text(const std::vector<bool>& marked, const std::string& one,
                      const std::string& many) {
  const Marks marks(marked);
  const Index span = marks.last - marks.first + 1;
  if (marks.count == 0 || marks.count == marks.extent) return {};
  const bool at_end = marks.last == marks.extent - 1;
  if (marks.count == 1) return at_end ? "the last " + one : fmt::format("{} {}", one, marks.first);
  if (marks.step > 1 && marks.fill(marks.extent / marks.step) &&
      (marks.count > 2 || marks.first < marks.step))
    return fmt::format("every {} {} from {} on", ordinal(marks.step), one, marks.first);
  if (std::string tiles = within_tiles(marks, many); !tiles.empty()) return tiles;
  if (!marks.fill(span) || 10 * span > 9 * marks.extent) return {};
  if (marks.first == 0) return fmt::format("the first {} {}", span, many);
  return at_end ? fmt::format("the last {} {}", span, many)
                : fmt::format("{} {} to {}", many, marks.first, marks.last);
}

}  // namespace

std::string coordinates_text(Index index, const std::vector<Index>& extents) {
  std::vector<Index> coordinates(std::max<std::size_t>(extents.size(), 1));
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    coordinates[axis] = index % extents[axis];
    index /= extents[axis];
  }
  return fmt::format("[{}]", fmt::join(coordinates, ", "));
}

Pattern::Pattern(std::vector<Index> extents) : m_extents(std::move(extents)) {
  if (m_extents.size() > 1) {
    for (const Index extent : m_extents) m_marked.emplace_back(extent);
  }
  m_marked.emplace_back(
      std::reduce(m_extents.begin(), m_extents.end(), Index{1}, std::multiplies()));
}

void Pattern::add(Index index) {
  m_marked.back()[index] = true;
  if (m_extents.size() < 2) return;
  // Within the row of the last call only the column is new, which takes no division.
  if (m_row_start >= 0 && index >= m_row_start && index - m_row_start < m_extents.back()) {
    m_marked[m_extents.size() - 1][index - m_row_start] = true;
    return;
  }
  m_row_start = index - index % m_extents.back();
  for (std::size_t axis = m_marked.size() - 1; axis-- > 0;) {
    m_marked[axis][index % m_extents[axis]] = true;
    index /= m_extents[axis];
  }
}

std::string Pattern::text() const {
  const std::size_t rank = m_marked.size() - 1;
  std::vector<std::string> parts;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::string noun = axis + 1 == rank ? "column" : axis + 2 == rank ? "row" : "slice";
    const std::string part = axis_text(m_marked[axis], noun, noun + "s");
    if (!part.empty())
      parts.push_back(axis + 2 < rank ? fmt::format("{} along axis {}", part, axis) : part);
  }
  return parts.empty() ? axis_text(m_marked.back(), "element", "elements")
                       : fmt::to_string(fmt::join(parts, " and "));
}

}  // namespace warpsmith::detail
