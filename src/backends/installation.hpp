// Where warpsmith's own files and the outside tools are.
#pragma once

#include <optional>

#include "core/files.hpp"

namespace warpsmith::detail {

/// The folder that holds bin, lib, include and python.
fs::path installation_prefix();

fs::path library_path(const std::string& name);

/// Whether libwarpsmith is built, and has that function.
bool library_exports(const std::string& symbol);

/// On PATH, in the CUDA toolkit's usual places, or where the scripts install it.
std::optional<fs::path> find_cuda_tool(const std::string& name);
std::optional<fs::path> find_host_compiler();
/// WARPSMITH_PYTHON, or else the checkout's .venv if no environment is active, or else python3.
std::optional<fs::path> find_python();

}  // namespace warpsmith::detail
