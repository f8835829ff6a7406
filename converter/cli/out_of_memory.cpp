#include "converter/cli/out_of_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <new>
#include <tuple>
#include <vector>

#include "engine/base/file_writing.h"

namespace hearth {
namespace {

// Well above the 256 KiB that oneDNN asks for at a time, as other threads may have freed some
// since.
constexpr size_t kProbeBytes = 4 << 20;

// Named beforehand, since the handlers cannot allocate.
std::vector<Path> partial_files;

struct sigaction earlier_fault_action;

// Async-signal-safe.
[[noreturn]] void Exit() {
  constexpr std::string_view kMessage = "hearth-convert: out of memory\n";
  // Several threads may run out at once, and one message is enough.
  static std::atomic_flag exiting;
  while (exiting.test_and_set()) pause();
  for (const Path& file : partial_files) unlink(file.c_str());
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(EXIT_FAILURE);
}

// oneDNN does not check that it got the memory for the code that it generates, and writes through a
// null pointer. A fault while memory can still be had is a bug, and takes its usual course.
void OnFault(int number, siginfo_t* info, void* /*context*/) {
  if (mmap(nullptr, kProbeBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
      MAP_FAILED)
    Exit();
  sigaction(number, &earlier_fault_action, nullptr);
  // A real fault comes again on return, but not a signal that was sent.
  if (info->si_code <= 0) raise(number);
}

}  // namespace

void ExitWhenOutOfMemory(std::span<const Path> outputs) {
  std::set_new_handler(Exit);
  for (const Path& output : outputs) partial_files.push_back(TemporaryName(output));
  struct sigaction action {};
  action.sa_sigaction = OnFault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_fault_action);
}

}  // namespace hearth
