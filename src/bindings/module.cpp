// The extension module. It only launches: python/warpsmith says what outputs to allocate.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/launcher.hpp"
#include "bindings/takeover/takeover.hpp"
#include "bindings/torch_shortcut.hpp"

namespace nb = nanobind;
using warpsmith::detail::bindings::Launcher;
using warpsmith::detail::bindings::TorchShortcut;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_warpsmith, module) {
  // PyTorch's dispatcher holds our functions past the end of the interpreter.
  nb::set_leak_warnings(false);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<std::string, std::vector<std::string>>())
      .def("__call__", &Launcher::operator());
  nb::class_<TorchShortcut>(module, "TorchShortcut")
      .def(nb::init<Launcher, bool, nb::tuple, nb::tuple, nb::object, nb::object>())
      .def("call", &TorchShortcut::operator());

  namespace takeover = warpsmith::detail::takeover;
  module.def("enable", [](const std::string& library, nb::handle tensor, bool always) {
    takeover::enable(library, warpsmith::detail::bindings::allocator_of(tensor), always);
  });
  module.def("disable", takeover::disable);
  module.def("tally", [](bool clear) { return takeover::tally().rows(clear); });
}
