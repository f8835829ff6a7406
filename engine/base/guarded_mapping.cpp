#include "engine/base/guarded_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

namespace hearth {

// A link of a list that the signal handler walks without a lock, so it is reused but never freed.
struct GuardedMapping::Guard {
  std::atomic<const std::byte*> start = nullptr;  // Null while it guards nothing.
  std::atomic<size_t> size = 0;
  std::atomic<bool> faulted = false;
  Guard* next = nullptr;
  bool taken = false;  // Under the mutex.
};

namespace {

using Guard = GuardedMapping::Guard;

std::mutex guards_mutex;
std::atomic<Guard*> guards = nullptr;
struct sigaction earlier_action;

// Puts zeros in the place of the whole mapping, since a failing disk may take seconds for each
// page.
bool Recover(const void* address) {
  for (Guard* guard = guards; guard != nullptr; guard = guard->next) {
    const std::byte* start = guard->start;
    const size_t size = guard->size;
    // Reading the start again tells that both belong to the same mapping.
    if (start == nullptr || start != guard->start || address < start || address >= start + size)
      continue;
    guard->faulted = true;
    return mmap(const_cast<std::byte*>(start), size, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int number, siginfo_t* info, void* /*context*/) {
  const int interrupted_errno = errno;
  const bool is_fault = info->si_code > 0;
  if (!is_fault || !Recover(info->si_addr)) {
    // A fault happens again once this returns.
    sigaction(number, &earlier_action, nullptr);
    if (!is_fault) raise(number);
  }
  errno = interrupted_errno;
}

Guard& StartGuarding(Bytes bytes) {
  const std::lock_guard lock(guards_mutex);
  if (guards == nullptr) {
    struct sigaction action {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_action);
  }
  Guard* guard = guards;
  while (guard != nullptr && guard->taken) guard = guard->next;
  if (guard == nullptr) guards = guard = new Guard{.next = guards};
  guard->taken = true;
  guard->faulted = false;
  guard->size = bytes.size();
  guard->start = bytes.data();
  return *guard;
}

}  // namespace

Result<std::unique_ptr<const GuardedMapping>> GuardedMapping::Open(const Path& path) {
  // O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!fd || fstat(fd.get(), &info) != 0) return ErrnoFailure("open", path);
  if (!S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kBadFile, "{} is not a regular file", path.string());
  }
  const auto size = static_cast<size_t>(info.st_size);
  void* data = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED) return ErrnoFailure("map", path);
  return std::unique_ptr<const GuardedMapping>(
      new GuardedMapping(std::move(fd), info.st_mtim, {static_cast<const std::byte*>(data), size}));
}

GuardedMapping::GuardedMapping(UniqueFd fd, const timespec& modified, Bytes bytes)
    : fd_(std::move(fd)), modified_(modified), bytes_(bytes), guard_(StartGuarding(bytes)) {}

GuardedMapping::~GuardedMapping() {
  const std::lock_guard lock(guards_mutex);
  guard_.start = nullptr;
  guard_.taken = false;
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

Status GuardedMapping::Read(uint64_t offset, std::span<std::byte> copy) const {
  return ReadAt(fd_.get(), offset, copy, "the file");
}

// The kernel sets a file's time before a write changes any byte of it.
Status GuardedMapping::Check() const {
  struct stat info {};
  if (fstat(fd_.get(), &info) != 0) return ErrnoFailure("read", "the file");
  if (info.st_size < std::ssize(bytes())) {
    return Fail(ErrorCode::kBadFile, "the file was cut short while it was in use");
  }
  if (info.st_mtim.tv_sec != modified_.tv_sec || info.st_mtim.tv_nsec != modified_.tv_nsec) {
    return Fail(ErrorCode::kBadFile, "the file was written to while it was in use");
  }
  if (guard_.faulted) return Fail(ErrorCode::kIo, "a part of the file could not be read");
  return {};
}

void GuardedMapping::PreferHugePages() const {
  madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_HUGEPAGE);
}

void GuardedMapping::Release(Bytes part) const {
  const size_t into_page = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(part.data()) - into_page, part.size() + into_page, MADV_DONTNEED);
}

}  // namespace hearth
