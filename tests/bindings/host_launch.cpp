// Stands in for src/bindings/gpu_launch.cpp where there is no GPU, and takes host memory. The real
// op still checks its arguments, and gets as far as its first call to CUDA. Then
// tests/python/stand_in.py works out the values, from the addresses and scalars that the op got.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "bindings/call.hpp"

namespace nb = nanobind;

namespace warpsmith::detail::bindings {
namespace {

struct ToPython {
  nb::object operator()(None) const { return nb::none(); }
  nb::object operator()(Unread) const { return nb::none(); }
  nb::object operator()(const Array& array) const {
    nb::list shape, strides;
    for (int axis = 0; axis < array.shape.rank(); ++axis) {
      shape.append(array.shape[axis]);
      strides.append(array.strides.at(axis));
    }
    return nb::make_tuple(reinterpret_cast<std::uintptr_t>(array.data), shape, strides,
                          array.type.name());
  }
  nb::object operator()(auto scalar) const { return nb::cast(scalar); }
};

}  // namespace

void launch(const Kernel& kernel, const Call& call) {
  if (int count = 0; cudaGetDeviceCount(&count) == cudaSuccess && count > 0) {
    fail("the stand-in would hand host memory to this machine's GPU");
  }
  try {
    kernel(call);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("CUDA reports") == std::string_view::npos) throw;
  }
  const nb::gil_scoped_acquire locked;
  nb::list inputs, outputs;
  for (const Value& value : call.inputs) inputs.append(std::visit(ToPython{}, value));
  for (const Array& array : call.outputs) outputs.append(ToPython{}(array));
  nb::module_::import_("stand_in")
      .attr("compute")(call.signature.op, inputs, outputs,
                       reinterpret_cast<std::uintptr_t>(call.stream));
}

}  // namespace warpsmith::detail::bindings
