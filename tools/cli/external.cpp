#include "tools/cli/external.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

int Become(const ExternalCommand& command, std::vector<char*> arguments) {
  std::error_code unknown;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  std::string program = folder / fmt::format("hearth-{}", command.name);
  arguments.insert(arguments.begin(), program.data());
  arguments.push_back(nullptr);
  // Without /proc there is no folder, and PATH is searched.
  execvp(program.c_str(), arguments.data());
  return Complain(fmt::format(
      "cannot run {}: {}{}", program, std::strerror(errno),
      command.name == std::string_view("pull") ? "; it is installed with the converter" : ""));
}

}  // namespace

std::optional<int> RunIfExternal(std::span<char*> arguments) {
  constexpr std::string_view kSocketAssignment = "--socket=";
  std::vector<char*> forwarded;
  const char* socket = nullptr;
  size_t at = 1;
  for (; at < arguments.size(); ++at) {
    const std::string_view argument = arguments[at];
    if (argument == "--json") {
      forwarded.push_back(arguments[at]);
    } else if (argument == "--socket" && at + 1 < arguments.size()) {
      socket = arguments[++at];
    } else if (argument.starts_with(kSocketAssignment)) {
      socket = arguments[at] + kSocketAssignment.size();
    } else {
      break;
    }
  }
  for (const ExternalCommand& command : kExternalCommands) {
    if (at >= arguments.size() || std::string_view(arguments[at]) != command.name) continue;
    if (socket != nullptr) setenv("HEARTH_SOCKET", socket, /*overwrite=*/1);
    const std::span rest = arguments.subspan(at + 1);
    forwarded.insert(forwarded.end(), rest.begin(), rest.end());
    return Become(command, std::move(forwarded));
  }
  return std::nullopt;
}

}  // namespace hearth::cli
