#include "bindings/dlpack.hpp"

#include <nanobind/ndarray.h>

#include <utility>

namespace nb = nanobind;

namespace warpsmith::detail::bindings {
namespace {

using Tensor = nb::dlpack::dltensor;

/// The layout of DLPackExchangeAPI in version 1 of DLPack, which nanobind does not declare.
struct ExchangeTable {
  std::uint32_t major, minor;
  const ExchangeTable* older;
  AllocateTensor allocate;
  void* owning_functions[2];
  int (*describe)(void* object, Tensor* out);
  int (*work_stream)(std::int32_t kind, std::int32_t index, void** out);
};

const ExchangeTable* exchange_table(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  // The GIL guards these. The type is held, so that no other can take its address.
  static nb::handle last_type;
  static const ExchangeTable* last_table = nullptr;
  if (object.type().is(last_type)) return last_table;
  const nb::object capsule = nb::getattr(object.type(), name, nb::handle());
  if (!capsule.is_valid()) return nullptr;
  const auto* table =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table == nullptr) throw nb::python_error();
  while (table != nullptr && table->major != 1) table = table->older;
  if (table == nullptr || table->describe == nullptr) fail("the array does not speak DLPack 1");
  last_table = table;
  std::exchange(last_type, object.type().inc_ref()).dec_ref();
  return table;
}

Borrowed view_of(const Tensor& tensor) {
  const Shape shape(std::span<const std::int64_t>(tensor.shape, tensor.ndim));
  Device device{tensor.device.device_type, tensor.device.device_id};
  if (device.kind == Device::kCudaManaged) device.kind = Device::kCuda;
  void* const data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const Strided memory =
      tensor.strides == nullptr
          ? Strided<void>(data, shape)
          : Strided<void>(data, shape, std::span<const std::int64_t>(tensor.strides, tensor.ndim));
  return {{memory, {tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes}}, device};
}

}  // namespace

std::optional<Borrowed> borrow(nb::handle object) {
  if (PyCapsule_CheckExact(object.ptr())) {
    // A managed tensor starts with its description.
    const auto* tensor = static_cast<const Tensor*>(PyCapsule_GetPointer(object.ptr(), "dltensor"));
    if (tensor == nullptr) throw nb::python_error();
    return view_of(*tensor);
  }
  const ExchangeTable* table = exchange_table(object);
  if (table == nullptr) return std::nullopt;
  Tensor tensor;
  if (table->describe(object.ptr(), &tensor) != 0) throw nb::python_error();
  return view_of(tensor);
}

cudaStream_t current_stream(nb::handle array, Device device) {
  const ExchangeTable* table = exchange_table(array);
  if (table == nullptr) fail("a stream must be given with a DLPack capsule");
  void* stream = nullptr;
  if (table->work_stream(device.kind, device.index, &stream) != 0) throw nb::python_error();
  return static_cast<cudaStream_t>(stream);
}

AllocateTensor allocator_of(nb::handle array) {
  const ExchangeTable* table = exchange_table(array);
  if (table == nullptr) fail("the array has no DLPack exchange table");
  return table->allocate;
}

}  // namespace warpsmith::detail::bindings
