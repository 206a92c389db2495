// Counts a program's products by their shape and by what became of them.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <tuple>
#include <vector>

namespace warpsmith::detail::takeover {

struct Sizes {
  std::int64_t batch = 0, m = 0, n = 0, k = 0;
};

class Tally {
 public:
  /// The reason, batch, m, n and k, then the calls and their floating-point operations.
  using Row = std::tuple<std::string_view, std::int64_t, std::int64_t, std::int64_t, std::int64_t,
                         std::int64_t, double>;

  /// `reason` is a literal that says why the call was left, or is empty if it was taken.
  void add(std::string_view reason, Sizes sizes) {
    const double operations = 2.0 * sizes.batch * sizes.m * sizes.n * sizes.k;
    const std::lock_guard lock(m_mutex);
    Key key{sizes.batch, sizes.m, sizes.n, sizes.k, reason};
    if (m_totals.size() >= kMostShapes && !m_totals.contains(key)) key = {0, 0, 0, 0, reason};
    Total& total = m_totals[key];
    ++total.calls, total.operations += operations;
  }

  std::vector<Row> rows(bool clear) {
    const std::lock_guard lock(m_mutex);
    std::vector<Row> rows;
    for (const auto& [key, total] : m_totals) {
      const auto& [batch, m, n, k, reason] = key;
      rows.emplace_back(reason, batch, m, n, k, total.calls, total.operations);
    }
    if (clear) m_totals.clear();
    return rows;
  }

 private:
  /// Further shapes are counted together, with sizes of 0.
  static constexpr std::size_t kMostShapes = 4096;

  using Key = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t, std::string_view>;
  struct Total {
    std::int64_t calls = 0;
    double operations = 0;
  };

  std::mutex m_mutex;
  std::map<Key, Total> m_totals;
};

}  // namespace warpsmith::detail::takeover
