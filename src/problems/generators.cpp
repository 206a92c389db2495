#include "core/memory.hpp"
#include "problems/families.hpp"

namespace warpsmith {

void Generator::operator()(const Draw& draw) const {
  if (!m_fill) detail::fail("an input has no generator");
  if (m_on_device || draw.array.space == Space::host) return m_fill(draw);
  const Buffer staged(draw.array.dtype, draw.array.size);
  detail::Workspace workspace(Space::host);
  m_fill({staged.array(), draw.columns, draw.seed, draw.run, draw.sizes, workspace});
  detail::copy_array(draw.array, staged.array());
}

void Buffer::fill(const Generator& generator, std::uint64_t seed) {
  detail::Workspace workspace(m_array.space);
  generator({m_array, size(), detail::mix(seed), 0, Sizes(), workspace});
}

Generator from_host(std::function<void(Buffer&, const Sizes&, std::uint64_t)> fill) {
  return Generator([fill = std::move(fill)](const Draw& draw) {
    Buffer staged(draw.array.dtype, draw.array.size);
    detail::set_bytes(staged.data(), Space::host, 0, staged.array().bytes());
    fill(staged, draw.sizes, draw.seed);
    if (staged.size() != draw.array.size || staged.array().dtype != draw.array.dtype) {
      detail::fail("a generator replaced its buffer with one of another size or type");
    }
    detail::copy_array(draw.array, staged.array());
  });
}

Generator uniform(float low, float high) {
  return generate([=] WARPSMITH_HD(Element e) { return e.random.uniform(low, high); });
}

Generator normal(float mean, float deviation) {
  return generate([=] WARPSMITH_HD(Element e) { return e.random.normal(mean, deviation); });
}

Generator integers(Index low, Index high) {
  if (low > high) detail::fail("integers: the range ", low, " to ", high, " is empty");
  return generate([=] WARPSMITH_HD(Element e) { return e.random.integer(low, high); });
}

Generator magnitudes(float low, float high) {
  return generate([=] WARPSMITH_HD(Element e) {
    const float magnitude = e.random.log_uniform(low, high);
    return magnitude * e.random.sign();
  });
}

Generator sprinkled(Generator base, double value, float probability) {
  return Generator([base = std::move(base), value, probability](const Draw& draw) {
    // The base gets another seed, so that sprinklings of sprinklings fall in different places.
    Draw inner = draw;
    inner.seed = detail::mix(draw.seed + 1);
    base(inner);
    const Array array = draw.array;
    const double replacement = value;
    const float share = probability;
    detail::fill_with(draw, [=] WARPSMITH_HD(Element e) {
      return e.random.chance(share) ? replacement : array.get(e.index);
    });
  });
}

Generator alternating(Generator even, Generator odd) {
  Generator both([even = std::move(even), odd = std::move(odd)](const Draw& draw) {
    (draw.run % 2 == 0 ? even : odd)(draw);
  });
  both.m_alternates = true;
  return both;
}

Generator detail::few_dominate(std::function<Index(const Sizes&)> length, float count,
                               bool biased) {
  return Generator([=, length = std::move(length)](const Draw& draw) {
    const Index line = std::max<Index>(length(draw.sizes), 1);
    const auto run = static_cast<std::uint64_t>(draw.run);
    const float share = std::min(count / static_cast<float>(line), 0.25F);
    const float faint = 0.25F / std::sqrt(static_cast<float>(line));
    const bool round_down = biased, one_line = line == draw.array.size;
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      const bool end = e.index % line == 0 || e.index % line == line - 1;
      const float chance = !end ? share : one_line ? 1 : 0.5F;
      if (!Random(mix(run), e.index).chance(chance)) return e.random.normal(0, faint);
      const float magnitude = e.random.uniform(4, 16);
      return (round_down ? rounding_down(magnitude) : magnitude) * e.random.sign();
    });
  });
}

}  // namespace warpsmith
