// One call of an op, as Python hands it over: inputs and scalars in order, then the outputs.
#pragma once

#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "warpsmith/strided.hpp"

namespace warpsmith::detail::bindings {

/// An argument of the wrong type, or an array of the wrong element type.
class TypeError : public Error {
 public:
  using Error::Error;
};

struct ElementType {
  friend bool operator==(const ElementType&, const ElementType&) = default;
  /// As NumPy spells it.
  std::string name() const;

  std::uint8_t code;  ///< A DLDataTypeCode.
  std::uint8_t bits;
  std::uint16_t lanes = 1;
};

struct Device {
  friend bool operator==(const Device&, const Device&) = default;
  std::string name() const;

  DLDeviceType kind;
  std::int32_t index;
};

struct Array : Strided<void> {
  Array() : Strided(nullptr, {}) {}
  Array(const Strided& memory, ElementType type) : Strided(memory), type(type) {}

  ElementType type{};
};

struct None {};
/// An argument that only decides the outputs' shapes or types, which the op reads from them.
struct Unread {};
/// An integer is unsigned only from 2^63 up.
using Value =
    std::variant<None, Unread, Array, bool, std::int64_t, std::uint64_t, double, std::string>;

struct Signature {
  std::string op;
  std::vector<std::string> parameters;
};

struct Call {
  const Signature& signature;
  std::span<const Value> inputs;
  std::span<const Array> outputs;
  Device device;
  cudaStream_t stream;
};

using Kernel = std::function<void(const Call&)>;

const Kernel& find_kernel(std::string_view op);

/// Runs the kernel with the call's device current, and refuses a device that is no CUDA GPU.
void launch(const Kernel& kernel, const Call& call);

}  // namespace warpsmith::detail::bindings
