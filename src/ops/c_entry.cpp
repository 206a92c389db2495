#include "ops/c_entry.hpp"

#include <algorithm>
#include <string>

#include "warpsmith/detail/runtime/status.hpp"
#include "warpsmith/solutions/common.h"

namespace warpsmith::detail {
namespace {

thread_local std::string last_error;

template <class Integer>
std::vector<std::int64_t> read_any_extents(const Integer* shape, Integer ndim) {
  constexpr int kMaxRank = 64;
  if (std::cmp_less(ndim, 0) || std::cmp_greater(ndim, kMaxRank)) {
    fail("ndim is ", ndim, ", but must be from 0 to ", kMaxRank);
  }
  if (ndim == 0) return {};
  if (shape == nullptr) fail("shape is null, but ndim is ", ndim);
  cudaPointerAttributes place{};
  check_cuda("shape", cudaPointerGetAttributes(&place, shape));
  std::vector<Integer> values(ndim);
  if (place.type == cudaMemoryTypeDevice || place.type == cudaMemoryTypeManaged) {
    check_cuda("shape", cudaMemcpy(values.data(), shape, ndim * sizeof *shape, cudaMemcpyDefault));
  } else {
    std::copy_n(shape, ndim, values.begin());
  }
  std::vector<std::int64_t> extents(ndim);
  std::ranges::transform(values, extents.begin(), extent<Integer>);
  return extents;
}

}  // namespace

void set_last_error(std::string_view op, std::string_view message) {
  last_error.clear();
  if (!message.empty() && !message.starts_with(op)) last_error.append(op).append(": ");
  last_error += message;
}

extern "C" const char* warpsmith_last_error() {
  return last_error.empty() ? nullptr : last_error.c_str();
}

std::vector<std::int64_t> read_extents(const std::size_t* shape, std::size_t ndim) {
  return read_any_extents(shape, ndim);
}

std::vector<std::int64_t> read_extents(const int* shape, int ndim) {
  return read_any_extents(shape, ndim);
}

Shape flattened(std::span<const std::int64_t> extents) {
  std::int64_t product = 1;
  for (const std::int64_t next : extents) product = Shape{product, next}.size();
  return {product};
}

Shape about(int dim, std::span<const std::int64_t> extents) {
  if (dim < 0 || dim >= std::ssize(extents))
    fail("dim is ", dim, ", but the input has rank ", extents.size());
  return {flattened(extents.first(dim)).size(), extents[dim],
          flattened(extents.subspan(dim + 1)).size()};
}

}  // namespace warpsmith::detail
