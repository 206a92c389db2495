// Runs random strided, batched and broadcast products through the real argument handling, with a
// plain loop over host memory in place of the kernels.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "ops/matmul/operands.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/vectors.hpp"
#include "refuses.hpp"
#include "warpsmith/allocator.hpp"

namespace warpsmith::detail {
namespace {

using Index = std::int64_t;
using Indices = std::vector<Index>;
using products::AnyArray, products::Operands;

struct Counts {
  int products = 0, copies = 0;
  Gemm last;
} counts;

Indices place_of(Index flat, const Shape& shape) {
  Indices place(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; flat /= shape[axis--])
    place[axis] = flat % shape[axis];
  return place;
}

/// `place` broadcasts, from its end.
float& element(const AnyArray& array, const Indices& place) {
  Index at = 0;
  for (int i = 1; i <= array.shape.rank(); ++i) {
    const int axis = array.shape.rank() - i;
    at += place[place.size() - i] % array.shape[axis] * array.strides.at(axis);
  }
  return static_cast<float*>(const_cast<void*>(array.data))[at];
}

}  // namespace

void gemm(const Gemm& g, cudaStream_t /*stream*/) {
  ++counts.products, counts.last = g;
  for (Index flat = 0; flat < g.matrices() * g.m * g.n; ++flat) {
    const Indices p = place_of(flat, {g.batch.outer, g.batch.inner, g.m, g.n});
    const auto at = [&](const void* data, Batch batch, Index offset) -> float& {
      return static_cast<float*>(
          const_cast<void*>(data))[p[0] * batch.outer + p[1] * batch.inner + offset];
    };
    const auto factor = [&](const Operand& x, Index line, Index k) {
      return at(x.data, x.batch, x.k_major ? line * x.pitch + k : k * x.pitch + line);
    };
    float sum = 0;
    for (Index k = 0; k < g.k; ++k) sum += g.alpha * factor(g.a, p[2], k) * factor(g.b, p[3], k);
    if (g.extra.data != nullptr) {
      sum += g.beta * at(g.extra.data, g.extra.batch, p[2] * g.extra.pitch + p[3] * g.extra.step);
    }
    at(g.c, g.c_batch, p[2] * g.c_pitch + p[3]) = sum;
  }
}

void products::copy_dense(const char* /*op*/, const AnyArray& from, Format /*format*/, void* to,
                          cudaStream_t /*stream*/) {
  ++counts.copies;
  for (Index i = 0; i < from.shape.size(); ++i) {
    static_cast<float*>(to)[i] = element(from, place_of(i, from.shape));
  }
}

namespace {

class HostAllocator : public Allocator {
  Block allocate(std::size_t bytes, cudaStream_t /*stream*/) override { return {new char[bytes]}; }
  void deallocate(Block block, cudaStream_t /*stream*/) noexcept override {
    delete[] static_cast<char*>(block.data);
  }
};

class Layouts : public ::testing::Test {
 protected:
  Layouts() { counts = {}; }

  Index up_to(Index most) { return static_cast<Index>(m_random() % (most + 1)); }

  /// Small whole numbers, with the axes in any order in memory and gaps between them. An input may
  /// also be reversed or repeated along an axis.
  AnyArray make(const Indices& extents, bool output = false) {
    const int rank = static_cast<int>(extents.size());
    std::vector<int> order(rank);
    std::iota(order.rbegin(), order.rend(), 0);
    if (up_to(1) == 0) std::shuffle(order.begin() + (output && rank > 0), order.end(), m_random);
    if (rank > 1 && order[1] == rank - 2 && up_to(2) == 0) std::swap(order[0], order[1]);
    Indices strides(rank);
    Index size = output || up_to(7) > 0 ? 1 : 2, start = 0;
    for (const int axis : order) {
      const Index kind = output ? 2 : up_to(15), extent = std::max<Index>(extents[axis], 1);
      strides[axis] = kind == 0 ? 0 : kind == 1 ? -size : size;
      start += kind == 1 ? size * (extent - 1) : 0;
      size *= extent + (up_to(3) == 0);
    }
    std::vector<float>& memory = m_memory.emplace_back(size);
    for (float& value : memory) value = static_cast<float>(up_to(8) - 4);
    return {memory.data() + start, Shape(extents), strides};
  }

  /// The last few of `extents`, some of them as 1.
  Indices broadcast_from(Indices extents) {
    extents.erase(extents.begin(), extents.begin() + up_to(static_cast<Index>(extents.size())));
    for (Index& extent : extents) extent = up_to(3) == 0 ? 1 : extent;
    return extents;
  }

  AnyArray at(int slot, const Shape& shape, std::initializer_list<Index> strides) {
    return {m_slots[slot], shape, strides};
  }
  AnyArray at(int slot, const Shape& shape) { return {m_slots[slot], shape}; }

  static void multiply(const AnyArray& a, const AnyArray& b, const AnyArray& c) {
    Operands({.op = "matmul"}, a, b, c, Operands::Second::any).multiply(nullptr);
  }

 private:
  std::mt19937 m_random{1};
  std::vector<std::vector<float>> m_memory;
  float m_slots[3][4096] = {};
  HostAllocator m_allocator;
  AllocatorScope m_scope{&m_allocator};
};

TEST_F(Layouts, RandomProductsMatchTheDefinition) {
  for (int trial = 0; trial < 4000; ++trial) {
    SCOPED_TRACE(trial);
    Indices batch(up_to(3));
    for (Index& extent : batch) extent = 1 + up_to(2);
    const Index m = up_to(3), n = up_to(3), k = up_to(3);
    Indices of_a = batch, of_b = broadcast_from(batch), of_c = batch;
    if (trial % 2 == 0) std::swap(of_a, of_b);
    of_a.insert(of_a.end(), {m, k}), of_b.insert(of_b.end(), {k, n}),
        of_c.insert(of_c.end(), {m, n});
    const AnyArray a = make(of_a), b = make(of_b), c = make(of_c, true);
    const AnyArray input = trial % 3 == 0 ? c : make(broadcast_from(of_c));

    std::vector<float> wanted(c.shape.size());
    for (Index flat = 0; flat < c.shape.size(); ++flat) {
      Indices place = place_of(flat, c.shape), in_a = place, in_b = place;
      wanted[flat] = 3 * element(input, place);
      for (Index depth = 0; depth < k; ++depth) {
        in_a.back() = in_b[batch.size()] = depth;
        wanted[flat] += 2 * element(a, in_a) * element(b, in_b);
      }
    }
    Operands operands({.op = "addmm", .alpha = 2, .beta = 3}, a, b, c, Operands::Second::any);
    operands.add_input(input);
    operands.multiply(nullptr);
    for (Index flat = 0; flat < c.shape.size(); ++flat) {
      ASSERT_EQ(element(c, place_of(flat, c.shape)), wanted[flat]);
    }
  }
  EXPECT_GT(counts.copies, 100);
}

TEST_F(Layouts, AttentionHeadsAreOneProductInPlace) {
  const AnyArray heads = at(0, {2, 3, 5, 8}, {120, 8, 24, 1});
  multiply(heads, heads.transposed(), at(2, {2, 3, 5, 5}));
  EXPECT_EQ(counts.products, 1);
  EXPECT_EQ(counts.copies, 0);
}

TEST_F(Layouts, RowsThatShareAMatrixAreOneMatrix) {
  multiply(at(0, {2, 3, 5, 8}, {240, 80, 16, 1}), at(1, {4, 8}).transposed(), at(2, {2, 3, 5, 4}));
  EXPECT_EQ(counts.last.m, 30);
  EXPECT_EQ(counts.copies, 0);
}

TEST_F(Layouts, NamesWhatIsWrong) {
  const AnyArray a = at(0, {2, 3}), b = at(1, {3, 4});
  EXPECT_THAT([&] { multiply(at(0, {5, 2, 3}), at(1, {6, 3, 4}), at(2, {5, 2, 4})); },
              testing::refuses("a has shape (5, 2, 3) and b (6, 3, 4), but their leading axes"));
  EXPECT_THAT([&] { multiply(a, b, at(2, {2, 4}, {8, 2})); }, testing::refuses("a stride of 1"));
  EXPECT_THAT([&] { multiply(a, b, at(2, {2, 4}, {3, 1})); }, testing::refuses("a stride of 3"));
  EXPECT_THAT([&] { at(2, {2, 4}, {1}); }, testing::refuses("there are 1 strides"));
  Operands operands({.op = "addmm"}, a, b, at(2, {2, 4}));
  EXPECT_THAT([&] { operands.add_input(at(0, {2})); },
              testing::refuses("must broadcast to (2, 4)"));
  EXPECT_THAT([&] { operands.add_input(at(2, {4})); }, testing::refuses("the input overlaps"));
}

}  // namespace
}  // namespace warpsmith::detail
