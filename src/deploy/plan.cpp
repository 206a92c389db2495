#include "deploy/plan.hpp"

#include <algorithm>

#include "deploy/arguments.hpp"
#include "deploy/launch.hpp"
#include "warpsmith/deploy/detail/node.hpp"

namespace warpsmith::deploy::detail {
namespace {

/// Of each temporary, as of cudaMalloc's memory.
constexpr std::int64_t kAlignment = 256;

std::int64_t plus(std::int64_t a, std::int64_t b) {
  return as_whole(Numbers::apply(Op::add, a, b));
}

struct Buffer {
  CUdeviceptr address;
  std::int64_t bytes;
};

/// One plan on one call.
class Attempt {
 public:
  Attempt(const Program& program, const Plan& plan, const Call& call)
      : m_program(program), m_plan(plan), m_call(call) {}

  /// The first that does not hold.
  const Condition* broken(const std::vector<Condition>& conditions) const {
    const auto found = std::ranges::find_if(
        conditions, [&](const Condition& condition) { return whole(condition.holds) == 0; });
    return found != conditions.end() ? &*found : nullptr;
  }

  std::string needs(const Condition& condition) const {
    return "it needs " + condition.text + ", but the inputs are " + tensors_text(m_call.inputs);
  }

  /// Enqueues the whole plan, or else nothing, and then says which launch has no code for the call.
  std::optional<std::string> run() {
    const CUdeviceptr spare = place_buffers();
    std::int64_t scratch_size = 0;
    for (const Action& action : m_plan.actions) {
      if (action.kind == Action::Kind::copy &&
          m_buffers[action.from].bytes != m_buffers[action.to].bytes)
        fail("a copy is from ", m_buffers[action.from].bytes, " bytes to ",
             m_buffers[action.to].bytes);
      if (action.kind != Action::Kind::launch) continue;
      if (std::optional<std::string> refusal = prepare(action)) return refusal;
      scratch_size = std::max(scratch_size, m_launches.back().scratch_bytes());
    }
    const StreamMemory own(m_call.workspace == nullptr ? scratch_size : 0, m_call.stream);
    auto launch = m_launches.begin();
    for (const Action& action : m_plan.actions) {
      if (action.kind == Action::Kind::launch) {
        (launch++)->enqueue(m_call.workspace == nullptr ? own.address() : spare, m_call.stream);
      } else {
        fill(action);
      }
    }
    return std::nullopt;
  }

 private:
  Number value(const Expression& expression) const {
    return evaluate(expression, Numbers{m_call.inputs}, m_call.attributes);
  }

  std::int64_t whole(const Expression& expression) const { return as_whole(value(expression)); }

  /// Returns where the temporaries end.
  CUdeviceptr place_buffers() {
    m_buffers.reserve(m_call.inputs.size() + m_call.outputs.size() + m_plan.temporaries.size());
    for (const std::span<const Tensor> tensors : {m_call.inputs, m_call.outputs}) {
      for (const Tensor& tensor : tensors)
        m_buffers.push_back({reinterpret_cast<CUdeviceptr>(tensor.data), bytes_of(tensor)});
    }
    std::int64_t total = 0;
    for (const Expression& size : m_plan.temporaries) {
      const std::int64_t bytes = whole(size);
      if (bytes < 0) fail("a temporary would have ", bytes, " bytes");
      m_buffers.push_back({0, bytes});
      total = plus(plus(total, bytes), kAlignment);
    }
    auto next = reinterpret_cast<CUdeviceptr>(m_call.workspace);
    if (next == 0) next = m_memory.emplace(total, m_call.stream).address();
    for (Buffer& buffer : std::span(m_buffers).last(m_plan.temporaries.size())) {
      buffer.address = aligned(next, kAlignment);
      next = buffer.address + buffer.bytes;
    }
    return next;
  }

  Argument argument(const Formal& formal) const {
    if (!formal.pointer) return std::visit([](auto n) { return Argument(n); }, value(formal.value));
    CUdeviceptr address = m_buffers[formal.tensor].address;
    if (!formal.value.empty())
      address += as_whole(Numbers::apply(Op::multiply, value(formal.value), formal.type->size));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    return reinterpret_cast<const void*>(address);
  }

  std::optional<std::string> prepare(const Action& action) {
    std::optional<std::string> refusal;
    for (const int index : action.images) {
      const Image& image = m_program.bundle().images[index];
      std::vector<Argument> arguments;
      arguments.reserve(image.arguments.size());
      for (const Formal& formal : image.arguments) arguments.push_back(argument(formal));
      refusal = misfit(image, arguments);
      if (refusal) continue;
      const Grid grid{whole(image.grid[0]), whole(image.grid[1]), whole(image.grid[2])};
      m_launches.emplace_back(m_program, image, arguments, grid);
      break;
    }
    return refusal;
  }

  void fill(const Action& action) const {
    const auto [to, bytes] = m_buffers[action.to];
    if (bytes == 0) return;
    if (action.kind == Action::Kind::zero) {
      check(driver().cuMemsetD8Async(to, 0, bytes, m_call.stream), "zero a tensor");
    } else if (const CUdeviceptr from = m_buffers[action.from].address; from != to) {
      check(driver().cuMemcpyDtoDAsync(to, from, bytes, m_call.stream), "copy a tensor");
    }
  }

  const Program& m_program;
  const Plan& m_plan;
  const Call& m_call;
  std::optional<StreamMemory> m_memory;
  std::vector<Buffer> m_buffers;
  std::vector<Launch> m_launches;
};

}  // namespace

void run_plans(const Program& program, int variant, const Call& call) {
  program.with_target([&](Target target) {
    std::optional<std::string> refusal;
    for (const Plan& plan : program.bundle().plans) {
      if (plan.target != target || plan.variant != variant) continue;
      Attempt attempt(program, plan, call);
      if (attempt.broken(plan.when) != nullptr) continue;
      if (const Condition* condition = attempt.broken(plan.requirements))
        fail(attempt.needs(*condition));
      refusal = attempt.run();
      if (!refusal) return;
    }
    if (refusal) fail(*refusal);
    for (const Plan& plan : program.bundle().plans) {
      if (plan.target != target || plan.variant != variant) continue;
      const Attempt attempt(program, plan, call);
      fail("no case takes these shapes; for the first, ",
           attempt.needs(*attempt.broken(plan.when)));
    }
    fail("it has no code for these dtypes on this GPU");
  });
}

std::int64_t most_workspace(const Bundle& bundle, const Plan& plan, const Ranges& ranges,
                            std::span<const Number> attributes) {
  std::vector<const Image*> with_scratch;
  for (const Action& action : plan.actions) {
    for (const int index : action.images) {
      if (scratch_bytes(bundle.images[index], {}) > 0)
        with_scratch.push_back(&bundle.images[index]);
    }
  }
  if (with_scratch.empty() && plan.temporaries.empty()) return 0;
  for (const Tensor& input : ranges.most) named("the largest input", [&] { bytes_of(input); });
  for (const Condition& condition : plan.when) {
    const Ranges::Range holds = evaluate(condition.holds, ranges, attributes);
    if (holds.low == 0 && holds.high == 0) return 0;
  }
  const auto most = [&](const Expression& expression) {
    return std::max<std::int64_t>(0, evaluate(expression, ranges, attributes).high);
  };
  std::int64_t bytes = 0;
  for (const Image* image : with_scratch) {
    const Grid grid{most(image->grid[0]), most(image->grid[1]), most(image->grid[2])};
    bytes = std::max(bytes, scratch_bytes(*image, grid));
  }
  for (const Expression& size : plan.temporaries) bytes = plus(plus(bytes, most(size)), kAlignment);
  return bytes;
}

}  // namespace warpsmith::deploy::detail
