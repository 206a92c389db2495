#include "warpsmith/deploy/detail/bundle.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "deploy/json.hpp"

namespace warpsmith::deploy::detail {
namespace {

using Kind = ElementType::Kind;

constexpr std::array<ElementType, 15> kTypes = {{{"i1", 1, Kind::boolean},
                                                 {"i8", 1, Kind::whole},
                                                 {"i16", 2, Kind::whole},
                                                 {"i32", 4, Kind::whole},
                                                 {"i64", 8, Kind::whole},
                                                 {"u8", 1, Kind::natural},
                                                 {"u16", 2, Kind::natural},
                                                 {"u32", 4, Kind::natural},
                                                 {"u64", 8, Kind::natural},
                                                 {"fp8e4nv", 1, Kind::real},
                                                 {"fp8e5", 1, Kind::real},
                                                 {"fp16", 2, Kind::real},
                                                 {"bf16", 2, Kind::real},
                                                 {"fp32", 4, Kind::real},
                                                 {"fp64", 8, Kind::real}}};

/// In the order of Op, from Op::add.
constexpr std::array<std::string_view, 11> kOperators = {"+",   "-",  "*", "//", "cdiv", "min",
                                                         "max", "==", "<", "/",  "**"};

struct Header {
  std::array<char, 8> magic;
  std::uint32_t format;
  std::uint32_t checksum;
  std::uint64_t json_size;
  std::uint64_t code_size;
};

std::uint32_t crc32(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = (table[i] >> 1) ^ (table[i] & 1) * 0xedb88320U;
    }
    return table;
  }();
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = kTable[(crc ^ byte) & 0xff] ^ (crc >> 8);
  return ~crc;
}

std::int64_t in_range(const Json& json, std::int64_t low, std::int64_t high) {
  if (!json.is_number_integer() || json.get<std::int64_t>() < low ||
      json.get<std::int64_t>() > high)
    fail("a number is not from ", low, " to ", high);
  return json;
}

template <class Read>
auto each(const Json& list, Read read) {
  std::vector<decltype(read(list))> items;
  for (const Json& item : list.get_ref<const Json::array_t&>()) items.push_back(read(item));
  return items;
}

const ElementType* read_type(const Json& json) { return &element_type(json.get<std::string>()); }

Number read_number(const Json& json) {
  return json.is_number_integer() ? Number(json.get<std::int64_t>()) : Number(json.get<double>());
}

class Reader {
 public:
  Reader(const Json& json, std::string_view code, std::uint32_t checksum)
      : m_code(code), m_entry(json.at("entry")) {
    m_bundle = {json.at("name"), checksum, json.at("kernel_hash"), json.at("variants")};
    if (!json.at("node").is_null()) read_interface(json["node"]);
    m_bundle.images = each(json.at("images"), [&](const Json& item) { return read_image(item); });
    if (m_bundle.images.empty()) fail("it has no code");
    if (json.contains("plans")) {
      if (!m_bundle.node) fail("it has plans, but no node");
      m_bundle.plans = each(json["plans"], [&](const Json& item) { return read_steps(item); });
      return;
    }
    // Each image of a lone kernel is a plan.
    for (const Json& item : json["images"]) {
      Plan plan = read_plan(item);
      plan.actions.push_back(read_launch(Json::array({m_bundle.plans.size()}), plan));
      m_bundle.plans.push_back(std::move(plan));
    }
  }

  Bundle take() { return std::move(m_bundle); }

 private:
  /// How many of each an expression may refer to.
  struct Scope {
    std::int64_t inputs;
    std::int64_t attributes;
  };

  static Step read_step(const Json& json, Scope scope) {
    if (json.is_number()) return {Op::constant, read_number(json)};
    if (json == "sm_count") return {Op::sm_count};
    if (json == "next_power_of_2") return {Op::next_power_of_2};
    if (json.is_string()) {
      const auto* found = std::ranges::find(kOperators, json.get<std::string>());
      if (found == kOperators.end()) fail("an operator is unknown");
      return {static_cast<Op>(static_cast<int>(Op::add) + (found - kOperators.begin()))};
    }
    const std::string kind = json.at(0);
    const int index =
        in_range(json.at(1), 0, (kind == "attribute" ? scope.attributes : scope.inputs) - 1);
    if (kind == "attribute") return {Op::attribute, {}, index};
    if (kind == "elements") return {Op::elements, {}, index};
    if (kind != "extent") fail("an operand is unknown");
    const int axis = in_range(json.at(2), -kLargestRank, kLargestRank - 1);
    return {Op::extent, {}, index, axis};
  }

  static Expression read_expression(const Json& json, Scope scope) {
    Expression steps = each(json, [&](const Json& item) { return read_step(item, scope); });
    int depth = 0;
    for (const Step& step : steps) {
      if (step.op != Op::next_power_of_2) depth += step.op < Op::add ? 1 : -1;
      if (depth < 1) break;
    }
    if (depth != 1) fail("an expression does not give one value");
    return steps;
  }

  std::vector<Expression> read_expressions(const Json& json) const {
    return each(json, [&](const Json& item) { return read_expression(item, m_scope); });
  }

  static std::vector<Condition> read_conditions(const Json& json, Scope scope) {
    return each(json, [&](const Json& item) {
      return Condition{read_expression(item.at("holds"), scope), item.at("text")};
    });
  }

  int read_input(const Json& json) const { return in_range(json, 0, m_scope.inputs - 1); }

  void read_interface(const Json& json) {
    Interface node{json.at("name"), json.at("version"), json.at("namespace"), json.at("domain"),
                   json.at("hash")};
    node.inputs = each(json.at("inputs"), [](const Json& item) {
      const int least = in_range(item.at("ranks").at(0), 0, kLargestRank);
      const int most = in_range(item.at("ranks").at(1), least, kLargestRank);
      return Interface::Input{item.at("name"), least, most};
    });
    node.attributes = each(json.at("attributes"), [](const Json& item) {
      Interface::Attribute attribute{item.at("name"), item.at("type") == "float"};
      if (!item.at("default").is_null()) attribute.fallback = read_number(item["default"]);
      return attribute;
    });
    m_scope = {std::ssize(node.inputs), std::ssize(node.attributes)};
    m_tensors = m_scope.inputs;
    node.outputs = each(json.at("outputs"), [&](const Json& item) {
      Interface::Output output{item.at("name")};
      if (!item.at("like").is_null()) output.like = read_input(item["like"]);
      output.dropped = in_range(item.at("dropped"), 0, kLargestRank);
      output.extents = read_expressions(item.at("extents"));
      if (item.contains("in_place"))
        m_first_actions.push_back({Action::Kind::copy, m_tensors, read_input(item["in_place"])});
      if (item.at("zero")) m_first_actions.push_back({Action::Kind::zero, m_tensors});
      ++m_tensors;
      return output;
    });
    node.types = each(json.at("dtypes"), [](const Json& item) { return each(item, read_type); });
    if (node.types.size() != m_bundle.variants.size()) fail("a variant has no dtypes");
    for (const auto& types : node.types) {
      if (types.size() != node.inputs.size() + node.outputs.size()) fail("a tensor has no dtype");
    }
    m_bundle.node = std::move(node);
  }

  Formal read_formal(const Json& json) const {
    Formal formal{json.at("name"), read_type(json.at("type")), json.at("pointer")};
    formal.hint = in_range(json.at("hint"), 0, 1 << 20);
    if (!formal.pointer && formal.type->kind == Kind::real && formal.type->size == 1)
      fail(formal.name, " is an 8-bit float");
    if (!m_bundle.node) return formal;
    if (formal.pointer) formal.tensor = in_range(json.at("tensor"), 0, INT32_MAX);
    if (!formal.pointer || json.contains("value"))
      formal.value = read_expression(json.at("value"), m_scope);
    return formal;
  }

  static TensorMap read_map(const Json& json, std::span<const Formal> arguments) {
    TensorMap map{};
    map.type = in_range(json.at("type"), 0, 15);
    map.swizzle = in_range(json.at("swizzle"), 0, 15);
    map.pads_with_nan = json.at("nan");
    map.tile = each(json.at("tile"),
                    [](const Json& item) -> std::uint32_t { return in_range(item, 1, 256); });
    const std::size_t rank = map.tile.size();
    if (rank < 1 || rank > 5 || arguments.size() <= 2 * rank || !arguments[0].pointer)
      fail("a tensor descriptor lacks its arguments");
    return map;
  }

  static Parameter read_parameter(const Json& json, const std::vector<Formal>& arguments) {
    Parameter parameter{json.at("name"), sizeof(void*)};
    if (json.contains("argument")) {
      const int index = in_range(json["argument"], 0, std::ssize(arguments) - 1);
      parameter.argument = index;
      if (json.contains("map")) {
        parameter.map = read_map(json["map"], std::span(arguments).subspan(index));
        parameter.size = 128;
      } else if (!arguments[index].pointer && !json.value("widened", false)) {
        parameter.size = arguments[index].type->size;
      }
    } else if (json.contains("constant")) {
      parameter.constant = in_range(json["constant"], 0, 1);
      parameter.size = 1;
    } else {
      parameter.scratch_size = in_range(json.at("scratch_size"), 0, INT32_MAX);
      parameter.scratch_alignment = in_range(json.at("scratch_alignment"), 1, 1 << 20);
    }
    if (json.at("size") != parameter.size) fail(parameter.name, " has not the size of its type");
    return parameter;
  }

  Image read_image(const Json& json) const {
    Image image{};
    image.entry = json.value("entry", m_entry);
    image.is_ptx = json.at("ptx");
    const std::int64_t offset = in_range(json.at("offset"), 0, std::ssize(m_code));
    image.code = m_code.substr(offset, in_range(json.at("size"), 1, std::ssize(m_code) - offset));
    image.warps = in_range(json.at("warps"), 1, 32);
    image.ctas = in_range(json.at("ctas"), 1, 16);
    image.shared = in_range(json.at("shared"), 0, INT32_MAX);
    image.cooperative = json.at("cooperative");
    image.dependent_launch = json.at("pdl");
    image.arguments =
        each(json.at("arguments"), [&](const Json& item) { return read_formal(item); });
    image.parameters = each(json.at("parameters"), [&](const Json& item) {
      return read_parameter(item, image.arguments);
    });
    if (json.contains("assumes"))
      image.assumptions = read_conditions(json["assumes"], {0, std::ssize(image.arguments)});
    if (!m_bundle.node) return image;
    image.grid = read_expressions(json.at("grid"));
    if (image.grid.size() != 3) fail("a grid has not three extents");
    return image;
  }

  /// Without its launches.
  Plan read_plan(const Json& json) const {
    Plan plan{};
    plan.target.architecture = in_range(json.at("architecture"), 10, 9999);
    plan.target.is_ptx = json.at("ptx");
    plan.variant = in_range(json.at("variant"), 0, std::ssize(m_bundle.variants) - 1);
    if (!m_bundle.node) return plan;
    if (json.contains("conditions")) {
      plan.when = read_conditions(json["conditions"], m_scope);
    } else if (!json.at("when").is_null()) {
      plan.when = {{read_expression(json["when"], m_scope), "another case"}};
    }
    plan.requirements = read_conditions(json.at("require"), m_scope);
    plan.actions = m_first_actions;
    return plan;
  }

  Action read_launch(const Json& json, const Plan& plan) const {
    Action action{Action::Kind::launch};
    action.images = each(json, [&](const Json& item) -> int {
      return in_range(item, 0, std::ssize(m_bundle.images) - 1);
    });
    if (action.images.empty()) fail("a launch has no code");
    for (const int image : action.images) {
      for (const Formal& formal : m_bundle.images[image].arguments) {
        if (m_bundle.node && formal.tensor >= m_tensors + std::ssize(plan.temporaries))
          fail(formal.name, " points to no tensor");
      }
    }
    return action;
  }

  Plan read_steps(const Json& json) const {
    Plan plan = read_plan(json);
    plan.temporaries = read_expressions(json.at("temporaries"));
    const std::int64_t last = m_tensors + std::ssize(plan.temporaries) - 1;
    for (const Json& step : json.at("steps").get_ref<const Json::array_t&>()) {
      if (step.contains("launch")) {
        plan.actions.push_back(read_launch(step["launch"], plan));
        continue;
      }
      Action action{step.contains("from") ? Action::Kind::copy : Action::Kind::zero};
      action.to = in_range(step.at("to"), m_scope.inputs, last);
      if (step.contains("from")) action.from = in_range(step["from"], 0, last);
      plan.actions.push_back(action);
    }
    return plan;
  }

  std::string_view m_code;
  std::string m_entry;
  Bundle m_bundle;
  Scope m_scope{};
  int m_tensors = 0;
  /// What the outputs ask for, which every plan starts with.
  std::vector<Action> m_first_actions;
};

}  // namespace

const ElementType& element_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &ElementType::name);
  if (found == kTypes.end()) fail("'", name, "' is no dtype, such as fp32, fp16, bf16, i32 or i64");
  return *found;
}

Bundle read_bundle(std::span<const std::byte> bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!std::string_view("WSBUNDLE").starts_with(file.substr(0, 8)))
    fail("this is no bundle from `warpsmith aot`");
  Header header{};
  if (file.size() < sizeof header) fail("the bundle is cut short, at ", file.size(), " bytes");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.format < 1 || header.format > kBundleFormat)
    fail("the bundle has format ", header.format, ", but this warpsmith reads 1 to ",
         kBundleFormat);
  if (header.json_size > kLargestBundle || header.code_size > kLargestBundle)
    fail("the bundle is damaged: it claims to be larger than 1 GiB");
  const std::size_t size = sizeof header + header.json_size + header.code_size;
  if (file.size() != size) {
    fail("the bundle is ", file.size() < size ? "cut short" : "damaged", ": it has ", file.size(),
         " bytes, not ", size);
  }
  const std::string_view body = file.substr(sizeof header);
  if (crc32(body) != header.checksum) fail("the bundle is damaged: its checksum is wrong");
  try {
    return Reader(parse_json(body.substr(0, header.json_size)), body.substr(header.json_size),
                  header.checksum)
        .take();
  } catch (const std::exception& error) {
    fail("the bundle is inconsistent: ", error.what());
  }
}

}  // namespace warpsmith::deploy::detail
