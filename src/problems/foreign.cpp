#include "problems/foreign.hpp"

#include <cstdint>
#include <utility>

namespace warpsmith::detail {

Generator wherever(std::function<void(const Draw&)> fill) {
  return Generator([fill = std::move(fill)](const Draw& draw) { fill(draw); });
}

void expect_array(Reference& ref, const std::string& output, const void* wanted, double slack) {
  const Array got = ref.output(output).array;
  const auto* const reals = static_cast<const double*>(wanted);
  const auto* const wholes = static_cast<const std::int64_t*>(wanted);
  if (is_floating(got.dtype)) {
    ref.expect(output, [=] WARPSMITH_HD(Index i) { return Want{reals[i], slack}; });
  } else if (is_long(got.dtype)) {
    ref.expect(output, [=] WARPSMITH_HD(Index i) { return wholes[i]; });
  } else {
    // The tolerance is for the problem's reals, so a miss takes all of it away.
    ref.expect(output, [=] WARPSMITH_HD(Index i) {
      const auto want = static_cast<double>(wholes[i]);
      return Want{want, got.get(i) == want ? 0 : -largest(DType::f64)};
    });
  }
}

}  // namespace warpsmith::detail
