// Redirects one shared library's calls to functions of other libraries. No other caller is touched.
#pragma once

#include <string>

namespace warpsmith::detail::takeover {

/// A function that a library imports, which it calls through a slot of its global offset table.
class Import {
 public:
  /// `library` is the path of one that is loaded. Throws if it does not import `name`.
  Import(const std::string& library, const char* name);

  /// What the library calls when it is left alone.
  void* original() const { return m_original; }
  /// Other threads may be calling through the slot.
  void redirect(void* function) const;

 private:
  void** m_slot = nullptr;
  void* m_original = nullptr;
  bool m_read_only = false;
};

}  // namespace warpsmith::detail::takeover
