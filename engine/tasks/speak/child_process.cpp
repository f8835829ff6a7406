#include "engine/tasks/speak/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>

#include "engine/base/file.h"

namespace hearth {
namespace {

constexpr int kOutputPollMilliseconds = 20;

std::vector<char*> PointersTo(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  Status Start(const ChildCommand& command, int input, int output) {
    const std::vector<char*> arguments = PointersTo(command.arguments);
    const std::vector<char*> environment = PointersTo(command.environment);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int error = posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    if (error == 0) error = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    // Its messages could quote a user's text, which must stay out of the log.
    if (error == 0)
      error = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (error == 0) error = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (error == 0) {
      error =
          posix_spawnp(&pid_, arguments[0], &files, nullptr, arguments.data(), environment.data());
    }
    posix_spawn_file_actions_destroy(&files);
    if (error == 0) return {};
    pid_ = 0;
    errno = error;
    return ErrnoFailure("run", command.arguments[0]);
  }

  // The wait status, or nothing while the program runs.
  std::optional<int> Reap() {
    int status = 0;  // Stays 0 if SIGCHLD is ignored, since the kernel then reaps the child.
    if (waitpid(pid_, &status, WNOHANG) == 0) return std::nullopt;
    pid_ = 0;
    return status;
  }

 private:
  pid_t pid_ = 0;
};

// A file, unlike a pipe, takes all of the input without waiting for its reader.
Result<UniqueFd> FileHolding(std::string_view text) {
  UniqueFd file(memfd_create("input", MFD_CLOEXEC));
  if (!file || pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text))
    return ErrnoFailure("write", "a program's input");
  return file;
}

// Waits a moment for more output. Returns false at its end.
bool ReadMore(int pipe, std::string& output) {
  pollfd readable{pipe, POLLIN, 0};
  if (poll(&readable, 1, kOutputPollMilliseconds) <= 0) return true;
  std::array<char, 4096> buffer;
  const ssize_t count = read(pipe, buffer.data(), buffer.size());
  if (count > 0) output.append(buffer.data(), count);
  return count != 0;
}

}  // namespace

Result<std::string> RunChild(const ChildCommand& command) {
  const std::string& name = command.arguments[0];
  const auto deadline = std::chrono::steady_clock::now() + command.patience;
  HEARTH_ASSIGN(const UniqueFd input, FileHolding(command.input));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoFailure("make a pipe for", name);
  const UniqueFd pipe(ends[0]);
  Child child;
  HEARTH_TRY(child.Start(command, input.get(), UniqueFd(ends[1]).get()));

  std::string output;
  std::optional<int> status;
  for (bool is_open = true; !status;) {
    if (is_open) {
      is_open = ReadMore(pipe.get(), output);
    } else if (status = child.Reap(); !status) {
      usleep(200);  // A program closes its output just before it ends.
    }
    if (output.size() > command.most_output_bytes) {
      return Fail(ErrorCode::kResourceExhausted, "{} wrote more than {} bytes", name,
                  command.most_output_bytes);
    }
    if (command.abandoned && command.abandoned())
      return Fail(ErrorCode::kInternal, "{} was stopped", name);
    if (!status && std::chrono::steady_clock::now() > deadline)
      return Fail(ErrorCode::kIo, "{} did not end within {} seconds", name,
                  command.patience.count());
  }
  if (WIFSIGNALED(*status))
    return Fail(ErrorCode::kIo, "{} was ended by signal {}", name, WTERMSIG(*status));
  if (*status != 0)
    return Fail(ErrorCode::kIo, "{} failed with status {}", name, WEXITSTATUS(*status));
  return output;
}

}  // namespace hearth
