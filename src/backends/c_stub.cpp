#include "backends/c_stub.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "backends/source_file.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {

std::string bare_c_code(std::string_view text) {
  std::string code;
  const auto skip_past = [&](std::size_t from, std::string_view end) {
    const std::size_t found = text.find(end, from);
    text.remove_prefix(found == std::string_view::npos ? text.size() : found + end.size());
  };
  while (!text.empty()) {
    if (text.starts_with("//") || text.starts_with("#include")) {
      skip_past(0, "\n");
    } else if (text.starts_with("/*")) {
      skip_past(2, "*/");
    } else {
      if (std::isspace(static_cast<unsigned char>(text[0])) == 0) code += text[0];
      text.remove_prefix(1);
    }
  }
  return code;
}

std::string c_stub_text(const ProblemData& problem, DType dtype, Space space) {
  const bool gpu = space == Space::device;
  std::string text =
      contract_comment(problem, dtype, "//",
                       gpu ? "The arrays are in device memory,"
                           : "On the CPU everything is in host memory. The arrays are");
  const auto uses = [&](DType element) {
    return std::ranges::any_of(problem.parameters, [&](const Parameter& parameter) {
      return parameter.is_array() && dtype_of(parameter, dtype) == element;
    });
  };
  if (gpu && uses(DType::f16)) text += "#include <cuda_fp16.h>\n";
  if (gpu && uses(DType::bf16)) text += "#include <cuda_bf16.h>\n";
  if (!gpu && (uses(DType::f16) || uses(DType::bf16)))
    text += "#include <warpsmith/problem/half.hpp>\n";
  if (gpu) text += "#include <cuda_runtime.h>\n";
  return text + fmt::format(
                    "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n\nextern \"C\" "
                    "void solution({}) {{\n  // {}\n}}\n",
                    c_parameters(problem, dtype),
                    gpu ? "Launch your kernel here." : "Your code goes here.");
}

bool is_c_stub(std::string_view text) {
  const std::string code = bare_c_code(text);
  return code.starts_with("extern\"C\"voidsolution(") && code.ends_with("){}") &&
         std::ranges::count(code, '{') == 1;
}

}  // namespace warpsmith::detail
