#include "bindings/dlpack.hpp"

#include <utility>

namespace nb = nanobind;

namespace warpsmith::detail::bindings {
namespace {

const DLPackExchangeAPI* exchange_table(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  // The GIL guards these. The type is held, so that no other can take its address.
  static nb::handle last_type;
  static const DLPackExchangeAPI* last_table = nullptr;
  if (object.type().is(last_type)) return last_table;
  const nb::object capsule = nb::getattr(object.type(), name, nb::handle());
  if (!capsule.is_valid()) return nullptr;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (header == nullptr) throw nb::python_error();
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto* table = reinterpret_cast<const DLPackExchangeAPI*>(header);
  if (table == nullptr || table->dltensor_from_py_object_no_sync == nullptr)
    fail("the array does not speak DLPack ", DLPACK_MAJOR_VERSION);
  last_table = table;
  std::exchange(last_type, object.type().inc_ref()).dec_ref();
  return table;
}

Borrowed view_of(const DLTensor& tensor) {
  const Shape shape(std::span<const std::int64_t>(tensor.shape, tensor.ndim));
  Device device{tensor.device.device_type, tensor.device.device_id};
  if (device.kind == kDLCUDAManaged) device.kind = kDLCUDA;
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
    const auto* managed =
        static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(object.ptr(), "dltensor"));
    if (managed == nullptr) throw nb::python_error();
    return view_of(managed->dl_tensor);
  }
  const DLPackExchangeAPI* table = exchange_table(object);
  if (table == nullptr) return std::nullopt;
  DLTensor tensor;
  if (table->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) throw nb::python_error();
  return view_of(tensor);
}

cudaStream_t current_stream(nb::handle array, Device device) {
  const DLPackExchangeAPI* table = exchange_table(array);
  if (table == nullptr) fail("a stream must be given with a DLPack capsule");
  void* stream = nullptr;
  if (table->current_work_stream(device.kind, device.index, &stream) != 0) throw nb::python_error();
  return static_cast<cudaStream_t>(stream);
}

AllocateTensor allocator_of(nb::handle array) {
  const DLPackExchangeAPI* table = exchange_table(array);
  if (table == nullptr) fail("the array has no DLPack exchange table");
  return table->managed_tensor_allocator;
}

}  // namespace warpsmith::detail::bindings
