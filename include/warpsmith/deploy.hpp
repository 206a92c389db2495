// Launches a Triton kernel from the bundle that `warpsmith aot` wrote. It needs no Python and no
// CUDA library but the driver. docs/deployment.md is the guide.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "warpsmith/deploy/tensor.h"
#include "warpsmith/error.hpp"

namespace warpsmith::deploy {
namespace detail {
class Program;
}

using Tensor = warpsmith_tensor;
using Number = std::variant<std::int64_t, double>;
using Attributes = std::map<std::string, Number, std::less<>>;

/// In Triton programs.
struct Grid {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;
};

/// A device pointer or a number. A launch narrows it to the signature's type, if it fits.
struct Argument {
  Argument(const void* pointer) : value(pointer) {}
  Argument(std::signed_integral auto whole) : value(std::int64_t{whole}) {}
  Argument(std::unsigned_integral auto whole) : value(std::uint64_t{whole}) {}
  Argument(std::floating_point auto real) : value(static_cast<double>(real)) {}

  std::variant<const void*, std::int64_t, std::uint64_t, double> value;
};

/// Works in whichever CUDA context is current, from any thread. Copies share the loaded code,
/// which the last one unloads. Every failure is an Error.
class Kernel {
 public:
  /// Copies the bytes, and needs no GPU.
  explicit Kernel(std::span<const std::byte> bundle);
  static Kernel from_file(const std::string& path);

  /// Loads the code into the current context now, rather than at the first launch.
  void load() const;

  /// Takes the signature's arguments without its constants. If the bundle has several variants,
  /// `dtypes` names one, such as "fp16_i32".
  void launch(const std::vector<Argument>& arguments, Grid grid, CUstream_st* stream = nullptr,
              std::string_view dtypes = {}) const;

  /// For a manifest with inputs and outputs: the outputs' dtypes and shapes, without data.
  std::vector<Tensor> infer(std::span<const Tensor> inputs,
                            const Attributes& attributes = {}) const;

  /// For a manifest with inputs and outputs: enqueues all of its steps. An output that is declared
  /// in place may have its input's address, which saves the copy.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           const Attributes& attributes = {}, CUstream_st* stream = nullptr) const;

 private:
  std::shared_ptr<const detail::Program> m_program;
};

}  // namespace warpsmith::deploy
