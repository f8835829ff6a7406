#include "ipc/locations.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace hearth::ipc {
namespace {

// libhearth may be loaded by a set-uid program, which must not trust its environment.
std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

// The XDG specification has relative paths ignored.
std::string FolderVariable(const char* name) {
  const std::string value = Variable(name);
  return value.starts_with('/') ? value : "";
}

std::string Inside(const std::string& folder, const char* name) {
  return folder.empty() ? "" : folder + "/" + name;
}

std::string Home() {
  if (std::string home = FolderVariable("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  char strings[4096];
  getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
  return found == nullptr ? "" : found->pw_dir;
}

std::string XdgFolder(const char* variable, const char* under_home) {
  const std::string base = FolderVariable(variable);
  return Inside(base.empty() ? Inside(Home(), under_home) : base, "hearth");
}

std::string RuntimeSocket() {
  return Inside(FolderVariable("XDG_RUNTIME_DIR"), "hearth/hearth.sock");
}

std::string StateSocket() { return Inside(UserStateFolder(), "hearth.sock"); }

}  // namespace

std::string UserConfigFolder() { return XdgFolder("XDG_CONFIG_HOME", ".config"); }

std::string UserStateFolder() { return XdgFolder("XDG_STATE_HOME", ".local/state"); }

std::string UserSocket() {
  const std::string socket = RuntimeSocket();
  return socket.empty() ? StateSocket() : socket;
}

std::vector<std::string> SocketCandidates(const std::string& requested) {
  if (!requested.empty()) return {requested};
  if (const std::string named = Variable("HEARTH_SOCKET"); !named.empty()) return {named};
  std::vector<std::string> sockets = {RuntimeSocket(), StateSocket(), kSystemSocket};
  std::erase(sockets, "");
  return sockets;
}

}  // namespace hearth::ipc
