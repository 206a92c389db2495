// Reads arrays through DLPack without taking them over: the caller holds each until the op is
// enqueued, and the framework's allocator orders its reuse on the same stream.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "bindings/call.hpp"
#include "bindings/framework_allocator.hpp"

namespace warpsmith::detail::bindings {

struct Borrowed {
  Array array;
  Device device;
};

/// Takes a DLPack capsule, or an array whose type has DLPack's C exchange table, which spares
/// making a capsule. Anything else gives nothing.
std::optional<Borrowed> borrow(nanobind::handle object);

/// The stream that the framework of `array`, which has the exchange table, works on at present.
cudaStream_t current_stream(nanobind::handle array, Device device);

/// How the framework of `array`, which has the exchange table, allocates.
AllocateTensor allocator_of(nanobind::handle array);

}  // namespace warpsmith::detail::bindings
