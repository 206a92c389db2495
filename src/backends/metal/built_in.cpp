#include "backends/metal/built_in.hpp"

#include <functional>
#include <map>
#include <numeric>

#include "backends/metal/geometry.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail::metal {
namespace {

using Kind = Parameter::Kind;

/// The largest State of reductions.h.
constexpr Index kStateBytes = 16;

/// A case's arguments, as the skeletons take them.
struct Call {
  explicit Call(const Arguments& given) : name(c_name(given.problem())), sizes(given.sizes()) {
    for (const Parameter& parameter : given.problem().parameters) {
      if (parameter.kind == Kind::input) {
        if (inputs.empty()) extents = parameter.extents(sizes);
        inputs.push_back(given.array(parameter.name).data);
      }
      if (parameter.kind == Kind::output) output = given.array(parameter.name);
      if (parameter.kind == Kind::scalar) scalar = sizes.scalar(parameter.name);
    }
    inputs.resize(3, inputs.front());  // Metal wants something bound to each parameter.
  }

  /// The product of the first input's extents from `first` to before `last`, or to the end.
  Index product(Index first, Index last = -1) const {
    const auto end = last < 0 ? extents.end() : extents.begin() + last;
    return std::accumulate(extents.begin() + first, end, Index{1}, std::multiplies());
  }

  LineShape rows() const { return {extents[0], product(1)}; }
  LineShape all() const { return {1, product(0)}; }
  LineShape channels() const { return {extents[1], product(2), 1, extents[0]}; }
  LineShape along_dim() const {
    const Index dim = sizes["dim"];
    return {product(0, dim), extents[dim], product(dim + 1)};
  }

  std::string name;
  Sizes sizes;
  std::vector<const void*> inputs;
  std::vector<Index> extents;
  Array output;
  float scalar = 0;
};

using Planner = std::function<void(Plan&, const Call&)>;

/// The sizes that fill MapArguments, by name. An op gives those that it has.
struct MapSizes {
  const char* length = nullptr;
  const char* taps = nullptr;
  const char* stride = nullptr;
  const char* padding = nullptr;
};

Planner map(MapSizes names = {}) {
  return [names](Plan& plan, const Call& call) {
    const auto value = [&](const char* name) {
      return static_cast<std::uint64_t>(name != nullptr ? call.sizes[name] : 0);
    };
    const shaders::MapArguments arguments{static_cast<std::uint64_t>(call.output.size),
                                          value(names.length),
                                          value(names.taps),
                                          value(names.stride),
                                          value(names.padding),
                                          call.scalar};
    plan.launches.push_back(
        {call.name + "_map",
         map_groups(call.output.size),
         kGroupThreads,
         {call.inputs[0], call.inputs[1], call.output.data, constant(arguments)}});
  };
}

struct LineOptions {
  bool rewrites = false;
  bool broadcast = false;
};

void add_lines(Plan& plan, const Call& call, const LineShape& shape, LineOptions options = {}) {
  const std::vector<LinePass> passes = line_passes(shape, options.rewrites);
  if (passes.empty()) return;
  const void* const partials =
      plan.add_scratch(shape.outer * shape.inner * passes[0].arguments.partials * kStateBytes);
  for (LinePass pass : passes) {
    pass.arguments.broadcast = options.broadcast ? 1 : 0;
    pass.arguments.scalar = call.scalar;
    plan.launches.push_back({call.name + (shape.inner == 1 ? "_rows" : "_columns"),
                             pass.groups,
                             kGroupThreads,
                             {call.inputs[0], call.inputs[1], call.inputs[2], call.output.data,
                              partials, constant(pass.arguments)}});
  }
}

Planner lines(LineShape (Call::*shape)() const, LineOptions options = {}) {
  return [=](Plan& plan, const Call& call) { add_lines(plan, call, (call.*shape)(), options); };
}

void triplet_margin(Plan& plan, const Call& call) {
  const LineShape rows = call.rows();
  void* const losses = plan.add_scratch(rows.outer * Index{sizeof(float)});
  Call each_row = call;
  each_row.output.data = losses;
  add_lines(plan, each_row, rows);
  Call mean = call;
  mean.name = "mean_dim";
  mean.inputs.assign(3, losses);
  add_lines(plan, mean, {1, rows.outer});
}

const std::map<std::string, Planner>& planners() {
  static const std::map<std::string, Planner> table = [] {
    std::map<std::string, Planner> made;
    const auto add = [&](std::initializer_list<const char*> ops, const Planner& planner) {
      for (const char* op : ops) made.emplace(op, planner);
    };
    add({"relu", "leaky-relu", "elu", "selu", "gelu", "sigmoid", "hard-sigmoid", "soft-plus",
         "swish", "tanh", "vector-addition", "matrix-scalar", "hinge-loss", "huber-loss", "kl-loss",
         "grayscale"},
        map());
    add({"diagonal-matmul"}, map({.length = "m"}));
    add({"conv-1d"}, map({.taps = "K"}));
    add({"avg-pool-1d"}, map({"H", "kernel_size", "stride", "padding"}));
    add({"rms-norm", "l1-norm", "l2-norm", "max-normalize", "mean-subtract", "log-softmax"},
        lines(&Call::rows, {.rewrites = true}));
    add({"layer-norm"}, lines(&Call::rows, {.rewrites = true, .broadcast = true}));
    add({"batch-norm"}, lines(&Call::channels, {.rewrites = true}));
    add({"softmax"}, lines(&Call::along_dim, {.rewrites = true}));
    add({"cosine-similarity"}, lines(&Call::rows));
    add({"matrix-vector"}, lines(&Call::rows, {.broadcast = true}));
    add({"sum-dim", "mean-dim", "max-dim", "min-dim", "product-dim", "argmax", "argmin"},
        lines(&Call::along_dim));
    add({"mse-loss"}, lines(&Call::all));
    add({"frobenius-norm"}, lines(&Call::all, {.rewrites = true}));
    add({"triplet-margin"}, triplet_margin);
    return made;
  }();
  return table;
}

}  // namespace

bool has_shader(const ProblemData& problem) { return planners().contains(problem.name); }

Plan plan_built_in(const Arguments& given) {
  Plan plan;
  planners().at(given.problem().name)(plan, Call(given));
  return plan;
}

}  // namespace warpsmith::detail::metal
