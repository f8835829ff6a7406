#include "tools/cli/chat_history.h"

#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <cerrno>

#include "engine/base/file.h"
#include "ipc/locations.h"

namespace hearth::cli {
namespace {

constexpr char kFileName[] = "chat-history";

Status Erase(const Path& file) {
  if (file.empty() || unlink(file.c_str()) == 0 || errno == ENOENT || errno == ENOTDIR) return {};
  return ErrnoFailure("erase", file);
}

}  // namespace

std::string ChatHistoryFile() {
  const std::string folder = ipc::UserStateFolder();
  return folder.empty() ? "" : folder + '/' + kFileName;
}

Status EraseChatHistory(std::optional<uid_t> uid) {
  if (!uid || *uid == geteuid()) return Erase(ChatHistoryFile());
  const passwd* user = getpwuid(*uid);
  if (user == nullptr) return {};
  const Path file = Path(user->pw_dir) / ".local/state/hearth" / kFileName;
  if (access(file.c_str(), F_OK) != 0 && errno != EACCES) return {};
  // As that user, who may have made any part of the path a link to somewhere else.
  const auto own = static_cast<uid_t>(setfsuid(*uid));
  Status erased = Erase(file);
  setfsuid(own);
  return erased;
}

}  // namespace hearth::cli
