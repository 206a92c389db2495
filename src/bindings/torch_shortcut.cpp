#include "bindings/torch_shortcut.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "bindings/dlpack.hpp"

namespace nb = nanobind;

namespace warpsmith::detail::bindings {
namespace {

constexpr std::size_t kMostPlans = 1024;

/// Never released, as the dispatcher holds the shortcuts past the end of the interpreter.
nb::handle keep(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

/// What is used of PyTorch, all through Python, so that the extension does not link to it.
struct Torch {
  nb::handle tensor = keep("torch", "Tensor");
  /// Absent from a PyTorch without CUDA.
  nb::handle current_gpu =
      nb::getattr(nb::module_::import_("torch._C"), "_cuda_getDevice", nb::none()).release();
  nb::handle is_grad_enabled = keep("torch", "is_grad_enabled");
  nb::handle forward_ad = keep("torch.autograd", "forward_ad");
  std::array<nb::handle, 4> watchers = {keep("torch._C", "_len_torch_dispatch_stack"),
                                        keep("torch._C", "_is_torch_function_mode_enabled"),
                                        keep("torch._C", "_is_tracing"),
                                        keep("torch._C", "_are_functorch_transforms_active")};
  nb::handle current_level = PyUnicode_InternFromString("_current_level");
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  nb::handle is_neg = PyUnicode_InternFromString("is_neg");
};

/// The GIL guards this. A static's own lock could deadlock with it, as importing may release it.
const Torch& torch() {
  static const Torch* found = nullptr;
  if (found == nullptr) found = new Torch;
  return *found;
}

bool is_true(nb::handle value) { return PyObject_IsTrue(value.ptr()) != 0; }

bool is_watched() {
  return nb::cast<int>(nb::getattr(torch().forward_ad, torch().current_level)) >= 0 ||
         std::ranges::any_of(torch().watchers, [](nb::handle active) { return is_true(active()); });
}

/// All that a call's outputs depend on, as bytes: everything but addresses and floats.
class Key {
 public:
  explicit Key(bool strided) : m_strided(strided) { m_bytes.reserve(kUsualSize); }

  /// False if the argument needs a closer look. A tensor is left in `borrowed`.
  bool add(nb::handle value, const nb::tuple& classes, std::optional<Borrowed>& borrowed) {
    bool known = false;
    for (const nb::handle accepted : classes) known = known || accepted.is(value.type());
    if (!known) return false;
    append(value.type().ptr());
    if (PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(torch().tensor.ptr()))) {
      return add_tensor(value, borrowed);
    }
    if (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) {
      append(nb::len(value));
      for (const nb::handle item : value) {
        if (!PyLong_CheckExact(item.ptr())) return false;
        add_integer(item);
      }
    } else if (PyLong_Check(value.ptr())) {
      add_integer(value);
    } else if (!PyFloat_Check(value.ptr())) {
      append(value.ptr());  // A dtype or None, of which there is only one each.
    }
    return true;
  }

  nb::bytes bytes() const { return nb::bytes(m_bytes.data(), m_bytes.size()); }

 private:
  static constexpr std::size_t kUsualSize = 256;

  template <class T>
  void append(const T& value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an object is known by its address.
    m_bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  void add_integer(nb::handle value) {
    int overflow = 0;
    append(PyLong_AsLongLongAndOverflow(value.ptr(), &overflow));
    append(overflow);
  }

  bool add_tensor(nb::handle tensor, std::optional<Borrowed>& borrowed) {
    const bool requires_grad = is_true(nb::getattr(tensor, torch().requires_grad));
    if (requires_grad && is_true(torch().is_grad_enabled())) return false;
    if (is_true(tensor.attr(torch().is_neg)())) return false;  // DLPack would lose the sign.
    try {
      borrowed = borrow(tensor);
    } catch (const std::exception&) {  // It has no plain memory, as a meta or a sparse tensor.
      return false;
    }
    if (!borrowed || !(m_strided || borrowed->array.is_dense())) return false;
    const Shape& shape = borrowed->array.shape;
    append(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) append(shape[axis]);
    append(borrowed->array.type);
    append(borrowed->device);
    if (borrowed->device.kind == kDLCUDA && !std::exchange(m_has_gpu, true)) {
      add_integer(torch().current_gpu());
    }
    return true;
  }

  std::string m_bytes;
  bool m_strided;
  bool m_has_gpu = false;
};

}  // namespace

nb::object TorchShortcut::operator()(const nb::args& given) const {
  nb::tuple arguments = given;
  if (given.size() != classes.size()) {
    if (given.size() > classes.size() || given.size() + defaults.size() < classes.size()) {
      throw nb::type_error("the number of arguments is wrong");
    }
    nb::list all(given);
    for (std::size_t i = defaults.size() + given.size() - classes.size(); i < defaults.size();
         ++i) {
      all.append(defaults[i]);
    }
    arguments = nb::tuple(all);
  }

  if (is_watched()) return otherwise(arguments);
  Key key(strided);
  BorrowedInputs borrowed;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (!key.add(arguments[i], nb::borrow<nb::tuple>(classes[i]), borrowed.at(i)))
      return otherwise(arguments);
  }

  const nb::bytes name = key.bytes();
  nb::object allocators = nb::borrow(PyDict_GetItem(plans.ptr(), name.ptr()));
  if (!allocators.is_valid()) {
    allocators = plan(arguments);
    if (plans.size() >= kMostPlans) PyDict_Clear(plans.ptr());
    plans[name] = allocators;
  }
  nb::list outputs;
  for (const nb::handle allocate : nb::borrow<nb::list>(allocators)) outputs.append(allocate());
  launcher.enqueue(arguments, borrowed, outputs, std::nullopt);
  if (outputs.size() == 1) return outputs[0];
  return nb::tuple(outputs);
}

}  // namespace warpsmith::detail::bindings
