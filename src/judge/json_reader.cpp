#include "judge/json_reader.hpp"

#include <fmt/format.h>

#include <climits>

#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

/// The library's own builder searches an ordered object for each key that it adds.
class Builder : public Json::json_sax_t {
 public:
  Json take() { return std::move(m_root); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(); }
  bool start_array(std::size_t) override { return open(); }

  bool key(string_t& name) override {
    m_open.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() override {
    Open done = close();
    Json::object_t members;
    members.reserve(done.keys.size());
    for (std::size_t i = 0; i < done.keys.size(); ++i)
      members.emplace_back(std::move(done.keys[i]), std::move(done.values[i]));
    return add(std::move(members));
  }

  bool end_array() override { return add(close().values); }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("it is not a whole result file: ", message.substr(message.find("] ") + 2, 300));
  }

 private:
  struct Open {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    constexpr std::size_t kDeepest = 16;
    if (m_open.size() > kDeepest) fail("it is nested deeper than any result file");
    m_open.emplace_back();
    return true;
  }

  Open close() {
    Open done = std::move(m_open.back());
    m_open.pop_back();
    return done;
  }

  bool add(Json value) {
    (m_open.empty() ? m_root : m_open.back().values.emplace_back()) = std::move(value);
    return true;
  }

  Json m_root = Json::object();
  std::vector<Open> m_open;
};

}  // namespace

Json parse_json(std::string_view text) {
  Builder builder;
  Json::sax_parse(text, &builder);
  return builder.take();
}

void Field::refuse(std::string_view wanted) const {
  const std::string found = m_json->is_object()  ? "an object"
                            : m_json->is_array() ? "a list"
                                                 : dump(*m_json).substr(0, 60);
  fail(m_path.empty() ? "it" : m_path, " is ", found, ", but must be ", wanted);
}

Field Field::member(const std::string& key, const Json& value) const {
  return Field(value, fmt::format("{}{}{:.60}", m_path, m_path.empty() ? "" : ".", key));
}

Field Field::operator[](const char* key) const {
  if (!m_json->is_object()) refuse("an object");
  const auto found = m_json->find(key);
  if (found == m_json->end())
    fail("it is not a whole result file: it lacks ", member(key, *m_json).m_path);
  return member(key, *found);
}

std::vector<Field> Field::elements() const {
  if (!m_json->is_array()) refuse("a list");
  std::vector<Field> all;
  for (const Json& element : *m_json)
    all.emplace_back(element, fmt::format("{}[{}]", m_path, all.size()));
  return all;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!m_json->is_object()) refuse("an object");
  std::vector<std::pair<std::string, Field>> all;
  for (const auto& entry : m_json->items())
    all.emplace_back(entry.key(), member(entry.key(), entry.value()));
  return all;
}

std::string Field::text() const {
  if (!m_json->is_string()) refuse("text");
  return *m_json;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> all;
  for (const Field& element : elements()) all.push_back(element.text());
  return all;
}

double Field::number() const {
  if (!m_json->is_number()) refuse("a number");
  return *m_json;
}

std::int64_t Field::whole() const {
  if (!m_json->is_number_integer()) refuse("a whole number");
  return *m_json;
}

int Field::count() const {
  if (whole() < 0 || whole() > INT_MAX) refuse("a count");
  return static_cast<int>(whole());
}

bool Field::flag() const {
  if (!m_json->is_boolean()) refuse("true or false");
  return *m_json;
}

}  // namespace warpsmith::detail
