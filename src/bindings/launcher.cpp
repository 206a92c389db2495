#include "bindings/launcher.hpp"

namespace nb = nanobind;

namespace warpsmith::detail::bindings {
namespace {

constexpr std::size_t kMostOutputs = 4;

Value integer_value(nb::handle object, std::string_view name) {
  if (std::int64_t value = 0; nb::try_cast(object, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(object, value)) return value;
  fail(name, " does not fit in 64 bits");
}

}  // namespace

Launcher::Launcher(std::string op, std::vector<std::string> parameters)
    : m_signature{std::move(op), std::move(parameters)}, m_kernel(&find_kernel(m_signature.op)) {
  if (m_signature.parameters.size() > kMostInputs) fail("the op has too many parameters");
}

void Launcher::enqueue(const nb::tuple& inputs, const BorrowedInputs& borrowed,
                       const nb::list& outputs, std::optional<std::uintptr_t> stream) const {
  try {
    run(inputs, borrowed, outputs, stream);
  } catch (const Error& error) {
    std::string message = error.what();
    if (!message.starts_with(m_signature.op + ": ")) message = m_signature.op + ": " + message;
    if (dynamic_cast<const TypeError*>(&error) != nullptr) throw nb::type_error(message.c_str());
    if (dynamic_cast<const OutOfMemory*>(&error) != nullptr) {
      PyErr_SetString(nb::module_::import_("torch").attr("OutOfMemoryError").ptr(),
                      message.c_str());
      throw nb::python_error();
    }
    if (message.find("CUDA reports") != std::string::npos) throw std::runtime_error(message);
    throw nb::value_error(message.c_str());
  }
}

void Launcher::run(const nb::tuple& inputs, const BorrowedInputs& borrowed, const nb::list& outputs,
                   std::optional<std::uintptr_t> stream) const {
  const std::vector<std::string>& names = m_signature.parameters;
  if (inputs.size() != names.size() || outputs.empty() || outputs.size() > kMostOutputs) {
    fail(inputs.size(), " inputs and ", outputs.size(), " outputs are not this op's");
  }
  std::optional<Device> device;
  std::array<Value, kMostInputs> values;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<Borrowed>& known = borrowed[i];
    values[i] = known ? take(*known, names[i], device) : read(inputs[i], names[i], device);
  }
  std::array<Array, kMostOutputs> results{};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results[i] = std::get<Array>(read(nb::object(outputs[i]), "the output", device));
  }
  if (!device) fail("no argument is an array");

  Call call{m_signature, {values.data(), names.size()}, {results.data(), outputs.size()}, *device};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python holds a stream as its address.
  call.stream = stream ? cudaStream_t(*stream) : current_stream(inputs[0], call.device);
  std::optional<FrameworkAllocator> allocator;
  if (!stream) allocator.emplace(allocator_of(inputs[0]), call.device);
  const AllocatorScope scope(allocator ? &*allocator : nullptr);
  // A launch blocks while the GPU's queue is full.
  const nb::gil_scoped_release unlocked;
  launch(*m_kernel, call);
}

Value Launcher::read(nb::handle object, std::string_view name,
                     std::optional<Device>& device) const {
  if (object.is_none()) return None{};
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyLong_Check(object.ptr())) return integer_value(object, name);
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (PyUnicode_Check(object.ptr())) return std::string(nb::str(object).c_str());
  const std::optional<Borrowed> borrowed = borrow(object);
  if (!borrowed) return Unread{};
  return take(*borrowed, name, device);
}

Array Launcher::take(const Borrowed& borrowed, std::string_view name,
                     std::optional<Device>& device) const {
  if (!device) {
    device = borrowed.device;
  } else if (borrowed.device != *device) {
    fail(name, " is on ", borrowed.device.name(), ", but ", m_signature.parameters.front(),
         " is on ", device->name());
  }
  return borrowed.array;
}

}  // namespace warpsmith::detail::bindings
