#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <optional>

#include "bindings/call.hpp"
#include "bindings/dlpack.hpp"

namespace warpsmith::detail::bindings {

constexpr std::size_t kMostInputs = 10;
using BorrowedInputs = std::array<std::optional<Borrowed>, kMostInputs>;

/// Enqueues one op on Python's arrays and scalars, and raises Python's errors.
class Launcher {
 public:
  Launcher(std::string op, std::vector<std::string> parameters);

  /// Without a stream, it takes the current one of the first input's framework, and its allocator.
  void operator()(const nanobind::tuple& inputs, const nanobind::list& outputs,
                  std::optional<std::uintptr_t> stream) const {
    enqueue(inputs, {}, outputs, stream);
  }

  /// The same, with any inputs that the caller has borrowed already.
  void enqueue(const nanobind::tuple& inputs, const BorrowedInputs& borrowed,
               const nanobind::list& outputs, std::optional<std::uintptr_t> stream) const;

 private:
  void run(const nanobind::tuple& inputs, const BorrowedInputs& borrowed,
           const nanobind::list& outputs, std::optional<std::uintptr_t> stream) const;
  /// The first array sets `device`, and the others must be on it.
  Value read(nanobind::handle object, std::string_view name, std::optional<Device>& device) const;
  Array take(const Borrowed& borrowed, std::string_view name, std::optional<Device>& device) const;

  Signature m_signature;
  const Kernel* m_kernel;
};

}  // namespace warpsmith::detail::bindings
