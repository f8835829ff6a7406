#include "tools/pull/run_converter.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/file.h"

namespace hearth {

Result<std::string> RunConverter(std::vector<std::string> arguments, bool quiet) {
  const Path program =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "hearth-convert";
  arguments.insert(arguments.begin(), program);
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t at = 0; at < arguments.size(); ++at) pointers[at] = arguments[at].data();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("run", program);
  const UniqueFd from(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (quiet) posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  errno = error;
  if (error != 0) return ErrnoFailure("run", program);
  std::string output;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(from.get(), buffer, sizeof buffer)) > 0;)
    output.append(buffer, count);
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return output;
  if (WIFSIGNALED(status)) {
    return Fail(ErrorCode::kInternal, "hearth-convert was killed by signal {}", WTERMSIG(status));
  }
  return Fail(ErrorCode::kUnsupported, "hearth-convert failed");
}

}  // namespace hearth
