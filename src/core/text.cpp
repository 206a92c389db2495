#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace warpsmith::detail {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string> nearest(std::string_view typed, const std::vector<std::string>& names) {
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& name : names) {
    const bool part = typed.size() >= 3 && name.find(typed) != std::string::npos;
    ranked.emplace_back(part ? 1 : edit_distance(typed, name), name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> best;
  for (const auto& [distance, name] : ranked) {
    if (best.size() < 3 && distance <= ranked.front().first + 1) best.push_back(name);
  }
  return best;
}

std::string bytes_text(double bytes) {
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double scaled = bytes / 1024;
  std::size_t unit = 0;
  for (; scaled >= 1024 && unit + 1 < std::size(kUnits); ++unit) scaled /= 1024;
  if (scaled >= 1024) return fmt::format("{:.3g} bytes", bytes);
  return fmt::format("{:.0f} bytes ({:.1f} {})", bytes, scaled, kUnits[unit]);
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char c) { return (c < 0x20 && c != '\n' && c != '\t') || c == 0x7f; },
      '?');
  return result;
}

std::string without_long_templates(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  std::string result;
  std::size_t start = 0;
  int depth = 0;
  for (const char c : text) {
    if (c == '<' && depth++ == 0) start = result.size();
    result += c;
    if (c != '>' || depth == 0) continue;
    --depth;
    if (depth == 0 && result.size() - start > kLongest) {
      result.replace(start, std::string::npos, "<...>");
    }
  }
  return result;
}

std::string wrapped(std::string_view text, std::string_view prefix, std::size_t width) {
  std::string result;
  std::string line;
  for (const std::string_view word : split(text, " \n")) {
    if (!line.empty() && prefix.size() + line.size() + 1 + word.size() > width) {
      result += fmt::format("{}{}\n", prefix, std::exchange(line, {}));
    }
    line += fmt::format("{}{}", line.empty() ? "" : " ", word);
  }
  return result + fmt::format("{}{}\n", prefix, line);
}

}  // namespace warpsmith::detail
