// How inputs are filled. Every element is a function of a seed and its index, so that separate
// processes make the same data.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#include "warpsmith/problem/loops.hpp"
#include "warpsmith/problem/sizes.hpp"

namespace warpsmith {
namespace detail {

/// The SplitMix64 finaliser.
WARPSMITH_HD constexpr std::uint64_t mix(std::uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

}  // namespace detail

/// A stream of random numbers, one of many under a seed.
class Random {
 public:
  WARPSMITH_HD Random(std::uint64_t seed, Index stream)
      : m_state(seed + static_cast<std::uint64_t>(stream) * 0xd1342543de82ef95ULL) {}

  WARPSMITH_HD std::uint64_t bits() { return detail::mix(m_state += 0x9e3779b97f4a7c15ULL); }

  WARPSMITH_HD float uniform(float low, float high) {
    return low + (high - low) * unit(bits() >> 40);
  }

  WARPSMITH_HD float normal(float mean, float deviation) {
    const std::uint64_t two = bits();
    const float radius = sqrtf(-2 * logf(1 - unit(two >> 40)));
    return mean + deviation * radius * cosf(6.2831853F * unit(two & 0xffffff));
  }

  /// From `low` to `high`, both positive, with every decade equally likely.
  WARPSMITH_HD float log_uniform(float low, float high) {
    return expf(uniform(logf(low), logf(high)));
  }

  /// Both ends included.
  WARPSMITH_HD Index integer(Index low, Index high) {
    return low + static_cast<Index>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }

  WARPSMITH_HD bool chance(float probability) { return uniform(0, 1) < probability; }
  WARPSMITH_HD float sign() { return chance(0.5F) ? 1.0F : -1.0F; }

 private:
  WARPSMITH_HD static float unit(std::uint64_t bits24) {
    return static_cast<float>(static_cast<std::uint32_t>(bits24)) * 0x1p-24F;
  }

  std::uint64_t m_state;
};

/// One array to fill, in one run.
struct Draw {
  Array array;
  Index columns;  ///< The array's last extent.
  std::uint64_t seed;
  Index run;  ///< Counts the runs of a case.
  const Sizes& sizes;
  detail::Workspace& workspace;
};

/// What `generate` tells its function about an element.
struct Element {
  WARPSMITH_HD Index row() const { return index / columns; }
  WARPSMITH_HD Index column() const { return index % columns; }
  /// Gives the same numbers to all elements of a row.
  WARPSMITH_HD Random row_random() const { return {~seed, row()}; }

  Index index;
  Index columns;
  std::uint64_t seed;
  Random random;
};

class Generator {
 public:
  Generator() = default;

  /// From a function of a Draw. In a file that nvcc compiles, it must be ready for an array on
  /// the GPU; from any other it always gets one on the host.
  template <std::invocable<const Draw&> Fill>
  explicit Generator(Fill fill)
      : m_fill(std::move(fill)), m_on_device(detail::kRunsOnDevice<Fill>) {}

  void operator()(const Draw& draw) const;
  bool alternates() const { return m_alternates; }

 private:
  friend Generator alternating(Generator even, Generator odd);

  std::function<void(const Draw&)> m_fill;
  bool m_on_device = false;
  bool m_alternates = false;
};

namespace detail {

template <class F>
struct FillElement {
  WARPSMITH_HD void operator()(Index i) const {
    const auto drawn = f(Element{i, columns, seed, Random(seed, i)});
    if (std::is_integral_v<decltype(drawn)> && is_long(array.dtype)) {
      array.at<std::uint64_t>(i) = static_cast<std::uint64_t>(drawn);
      return;
    }
    const auto value = static_cast<double>(drawn);
    const double most = largest(array.dtype);
    array.set(i, std::isfinite(value) ? fmin(fmax(value, -most), most) : value);
  }

  F f;
  Array array;
  Index columns;
  std::uint64_t seed;
};

template <class F>
void fill_with(const Draw& draw, const F& f) {
  for_each(draw.array.space, draw.array.size,
           FillElement<F>{f, draw.array, draw.columns, draw.seed});
}

}  // namespace detail

/// From a function of an Element. Finite values stay finite in a narrow element type.
template <class F>
Generator generate(F value_of) {
  return Generator([value_of](const Draw& draw) { detail::fill_with(draw, value_of); });
}

/// From a function that fills a buffer on the host: `(Buffer&, const Sizes&, seed)`.
Generator from_host(std::function<void(Buffer&, const Sizes&, std::uint64_t)> fill);

Generator uniform(float low, float high);
Generator normal(float mean, float deviation);
/// Whole numbers, both ends included.
Generator integers(Index low, Index high);
/// Either sign, and every decade of magnitude from `low` to `high` equally likely.
Generator magnitudes(float low, float high);
/// `base`, with each element replaced by `value` with the given probability.
Generator sprinkled(Generator base, double value, float probability);
/// The two in turn, from one run to the next. Both are checked under the timer, and the times of
/// the first are reported. --official takes only the first.
Generator alternating(Generator even, Generator odd);

}  // namespace warpsmith
