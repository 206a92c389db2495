#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace warpsmith::detail {

std::string lower_case(std::string_view text);
std::string replaced(std::string text, char from, char to);
std::string_view trimmed(std::string_view text);
/// The pieces between any of `separators`, empty ones included.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// Up to three of `names` that are closest to `typed`, best first.
std::vector<std::string> nearest(std::string_view typed, const std::vector<std::string>& names);

/// "1610612736 bytes (1.5 GiB)".
std::string bytes_text(double bytes);

/// With control characters but for line ends and tabs shown as '?', for a terminal.
std::string printable(std::string_view text);

/// With long lists of template arguments shown as "<...>". Those of CuTe kernels fill a screen.
std::string without_long_templates(std::string_view text);

/// Breaks at spaces into lines of up to `width` columns, each with `prefix` and a line end.
std::string wrapped(std::string_view text, std::string_view prefix, std::size_t width);

}  // namespace warpsmith::detail
