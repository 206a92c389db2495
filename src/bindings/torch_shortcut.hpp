// Each trip between PyTorch's dispatcher and Python costs microseconds, and so would these checks
// if Python made them. A call that nothing needs to see goes straight to the launch from here.
#pragma once

#include <nanobind/nanobind.h>

#include "bindings/launcher.hpp"

namespace warpsmith::detail::bindings {

struct TorchShortcut {
  /// Takes the op's arguments, of which the dispatcher drops any last ones that are the defaults.
  nanobind::object operator()(const nanobind::args& given) const;

  Launcher launcher;
  /// Whether the op takes any strides.
  bool strided;
  /// For each parameter, a tuple of the classes that need no closer look.
  nanobind::tuple classes;
  nanobind::tuple defaults;
  /// For a tuple of arguments, gives a list of functions that each allocate an output.
  nanobind::object plan;
  /// Gets the tuple of arguments if there is any other class, a tensor that needs a gradient or has
  /// strides that the op does not take, or an active mode, tracer or transform.
  nanobind::object otherwise;
  /// What `plan` gave, by the arguments' shapes, dtypes, devices and integers.
  nanobind::dict plans{};
};

}  // namespace warpsmith::detail::bindings
