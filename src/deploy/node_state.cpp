// What an engine stores of a node: a line of JSON, with a format of its own.
#include <bit>

#include "deploy/json.hpp"
#include "warpsmith/deploy/detail/node.hpp"

namespace warpsmith::deploy::detail {
namespace {

constexpr int kStateFormat = 1;

}  // namespace

std::string Node::save() const {
  // A float goes as its bits, since JSON has no infinity.
  Json attributes = Json::object();
  for (std::size_t i = 0; i < m_attributes.size(); ++i) {
    attributes[interface().attributes[i].name] =
        std::visit([](auto value) { return std::bit_cast<std::int64_t>(value); }, m_attributes[i]);
  }
  return Json{{"format", kStateFormat},
              {"interface", interface().hash},
              {"kernel", m_program->bundle().kernel_hash},
              {"attributes", attributes}}
      .dump();
}

Node Node::restore(std::shared_ptr<const Program> program, std::string_view saved,
                   bool& same_kernel) {
  Attributes attributes;
  try {
    const Json state = parse_json(saved);
    if (state.at("format") != kStateFormat) {
      fail("the engine stores it in format ", state["format"].dump(), ", but this library reads ",
           kStateFormat);
    }
    if (state.at("interface") != interface_of(*program).hash) {
      fail("the engine was built with other dtypes, shapes, attributes or workspace than this ",
           "library has; build it again");
    }
    same_kernel = state.at("kernel") == program->bundle().kernel_hash;
    for (const Interface::Attribute& attribute : interface_of(*program).attributes) {
      const auto bits = state.at("attributes").at(attribute.name).get<std::int64_t>();
      attributes[attribute.name] = attribute.real ? Number(std::bit_cast<double>(bits)) : bits;
    }
  } catch (const Json::exception& error) {
    fail("what the engine stores of it is damaged: ", error.what());
  }
  return {std::move(program), attributes};
}

}  // namespace warpsmith::deploy::detail
