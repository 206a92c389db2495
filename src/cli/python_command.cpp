// Some commands hand over to Python, where Triton's compiler and the user's program are.
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "backends/installation.hpp"
#include "cli/commands.hpp"

namespace warpsmith::detail {

int python_command(const std::string& name, std::span<char*> arguments) {
  const std::optional<fs::path> python = find_python();
  if (!python) fail(name, " needs a Python; set WARPSMITH_PYTHON to one");
  // Run as a file, so that nothing in the user's current folder can be imported by accident.
  std::string program = python->string();
  std::string script = (installation_prefix() / "python" / (name + ".py")).string();
  std::vector<char*> words = {program.data(), script.data()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execv(program.c_str(), words.data());
  fail("cannot run ", program, ": ", std::strerror(errno));
}

}  // namespace warpsmith::detail
