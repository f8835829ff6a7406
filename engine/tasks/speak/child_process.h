// Runs another program as a filter, within limits.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

struct ChildCommand {
  std::vector<std::string> arguments;    // The first is the program, which is looked up in PATH.
  std::vector<std::string> environment;  // All of it, as NAME=VALUE.
  std::string input;
  size_t most_output_bytes;
  std::chrono::seconds patience;
  std::function<bool()> abandoned;  // Asked every few milliseconds. May be empty.
};

// Returns the program's standard output, once it has ended with status 0. No shell is involved, and
// the program inherits no descriptor. Fails with kNotFound if there is no such program. The program
// is never left running.
Result<std::string> RunChild(const ChildCommand& command);

}  // namespace hearth
