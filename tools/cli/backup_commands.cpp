// `hearth backup` and `hearth restore`.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <vector>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

Json JsonOf(const hearth_backup_contents& contents) {
  return {{"models", contents.models},
          {"conversations", contents.conversations},
          {"file_bytes", contents.file_bytes}};
}

Json JsonOf(const hearth_replaced& replaced) {
  if (replaced.conversation == nullptr) return {{"model", replaced.model}};
  return {
      {"model", replaced.model}, {"conversation", replaced.conversation}, {"uid", replaced.uid}};
}

std::string Describe(const hearth_backup_contents& contents) {
  return fmt::format("{} model{} and {} conversation{} ({})", contents.models,
                     contents.models == 1 ? "" : "s", contents.conversations,
                     contents.conversations == 1 ? "" : "s", FormatBytes(contents.file_bytes));
}

std::string Describe(const hearth_replaced& replaced) {
  if (replaced.conversation == nullptr) return fmt::format("replaced model '{}'", replaced.model);
  return fmt::format("replaced conversation '{}' of uid {} with model '{}'", replaced.conversation,
                     replaced.uid, replaced.model);
}

}  // namespace

int BackUp(client::Client& daemon, const Options& options) {
  const std::string& path = options.backup_path;
  umask(S_IRWXG | S_IRWXO);
  Result<AtomicFile> file = AtomicFile::Create(path);
  if (!file) return Complain(file.error().message);
  const UniqueFd data(open(file->DescriptorPath().c_str(), O_WRONLY | O_CLOEXEC));
  if (!data) return Complain(ErrnoFailure("write", path).value().message);
  // A folder's default ACL overrides the umask. FAT has no modes, and may refuse this.
  fchmod(data.get(), S_IRUSR | S_IWUSR);
  const auto contents = daemon.BackUp(data.get());
  if (!contents)
    return Complain(fmt::format("cannot back up to {}: {}", path, contents.error().message));
  if (const auto committed = file->Commit(); !committed) return Complain(committed.error().message);
  Print(options.json ? Dump(JsonOf(**contents)) + "\n"
                     : fmt::format("backed up {}\n", Describe(**contents)));
  return kExitSuccess;
}

int Restore(client::Client& daemon, const Options& options) {
  const std::string& path = options.backup_path;
  // O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return Complain(ErrnoFailure("open", path).value().message);
  Json replaced = Json::array();
  std::vector<std::string> unprinted;
  const auto contents = daemon.Restore(file.get(), [&](const hearth_replaced& each) {
    if (!options.json) return Print(Describe(each) + "\n");
    replaced.push_back(JsonOf(each));
    unprinted.push_back(Describe(each));
  });
  if (!contents) {
    // No JSON is printed, and what was replaced so far must still be told.
    for (const std::string& line : unprinted) Complain(line);
    return Complain(fmt::format("cannot restore {}: {}", path, contents.error().message));
  }
  Json json = JsonOf(**contents);
  json["replaced"] = std::move(replaced);
  Print(options.json ? Dump(json) + "\n" : fmt::format("restored {}\n", Describe(**contents)));
  return kExitSuccess;
}

}  // namespace hearth::cli
