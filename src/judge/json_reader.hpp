// Reads JSON that anyone may have written, in time proportional to its length.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "judge/result_json.hpp"

namespace warpsmith::detail {

/// Throws an Error for text that is not JSON, or is nested deeper than any result file.
Json parse_json(std::string_view text);

/// A value and its place in the file, which every error names.
class Field {
 public:
  explicit Field(const Json& json, std::string path = "")
      : m_json(&json), m_path(std::move(path)) {}

  const Json& json() const { return *m_json; }
  bool has(const char* key) const { return m_json->is_object() && m_json->contains(key); }
  Field operator[](const char* key) const;
  std::vector<Field> elements() const;
  std::vector<std::pair<std::string, Field>> members() const;

  std::string text() const;
  std::vector<std::string> texts() const;
  double number() const;
  std::int64_t whole() const;
  int count() const;
  bool flag() const;

  /// "ops[3].verdict is 7, but must be " and then `wanted`.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  Field member(const std::string& key, const Json& value) const;

  const Json* m_json;
  std::string m_path;
};

}  // namespace warpsmith::detail
