#include "daemon/memory/snapshots.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "daemon/private_folder.h"
#include "engine/base/log.h"
#include "engine/package/content_hasher.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// Half a million tokens. It bounds the memory of the index.
constexpr size_t kMaxFiles = 16384;

// Left free on the disk, so that a cache never keeps a conversation from being stored.
constexpr uint64_t kSpareDiskBytes = 64 << 20;

ContentHash HashOf(std::string_view text, Bytes bytes) {
  ContentHasher hasher;
  hasher.Add(std::as_bytes(std::span(text)));
  hasher.Add(bytes);
  return hasher.Digest();
}

// The hash is no defence against a forged collision, so the uid stands beside it.
std::string NameAfter(const std::string& previous, std::span<const TokenId> tokens) {
  return fmt::format("{}-{:02x}", previous.substr(0, previous.find('-')),
                     fmt::join(HashOf(previous, std::as_bytes(tokens)), ""));
}

std::span<const TokenId> TokensOfPage(std::span<const TokenId> tokens, int page) {
  const auto rest = tokens.subspan(static_cast<size_t>(page) * kPageTokens);
  return rest.first(std::min<size_t>(rest.size(), kPageTokens));
}

}  // namespace

Snapshots::Snapshots(Path folder, uint64_t quota, std::string numerics)
    : folder_(std::move(folder)), quota_(quota), numerics_(std::move(numerics)) {
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    std::error_code unreadable;
    const File file{entry->file_size(unreadable),
                    std::min(entry->last_write_time(error), Time::clock::now())};
    if (!unreadable) Add(entry->path().filename(), file);
  }
  MakeRoom(0, 0, Time::max());
}

std::string Snapshots::FirstName(const KvScope& scope) const {
  return fmt::format("{}-{} {}", scope.uid, scope.package, numerics_);
}

bool Snapshots::Has(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return files_.contains(name);
}

void Snapshots::Add(const std::string& name, File file) {
  const std::lock_guard lock(mutex_);
  bytes_ += file.bytes - std::exchange(files_[name], file).bytes;
}

void Snapshots::Remove(const std::string& name) {
  unlink((folder_ / name).c_str());
  const std::lock_guard lock(mutex_);
  if (const auto file = files_.extract(name)) bytes_ -= file.mapped().bytes;
}

bool Snapshots::MakeRoom(uint64_t bytes, size_t files, Time used_before) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (bytes_ + bytes <= quota_ && files_.size() + files <= kMaxFiles) return true;
    const auto oldest =
        std::ranges::min_element(files_, {}, [](const auto& file) { return file.second.used; });
    if (oldest == files_.end() || oldest->second.used >= used_before) return false;
    const std::string name = oldest->first;
    lock.unlock();
    Remove(name);
  }
}

std::vector<Snapshots::Page> Snapshots::Find(const KvScope& scope, std::span<const TokenId> tokens,
                                             int first) const {
  std::vector<Page> found;
  std::string previous = FirstName(scope);
  for (int page = 0; bytes_ > 0 && page * kPageTokens < std::ssize(tokens); ++page) {
    const auto own = TokensOfPage(tokens, page);
    int count = static_cast<int>(own.size());
    std::string name = NameAfter(previous, own);
    if (page >= first) {
      // A sequence's last page has fewer tokens.
      while (!Has(name) && --count > 0) name = NameAfter(previous, own.first(count));
      if (count > 0) found.push_back({name, page * kPageTokens + count});
      if (count < kPageTokens) break;
    }
    previous = std::move(name);
  }
  return found;
}

bool Snapshots::Read(const std::string& name, std::span<std::byte> page) {
  const UniqueFd file(open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  ContentHash checksum{};
  const bool sound =
      file && ReadAt(file.get(), 0, page, name) &&
      ReadAt(file.get(), page.size(), std::as_writable_bytes(std::span(checksum)), name) &&
      checksum == HashOf(name, page);
  ++pages_moved_;
  if (sound) return true;
  Log(LogLevel::kWarning, "the KV page {} is missing or damaged, and is computed again", name);
  Remove(name);
  return false;
}

Status Snapshots::Write(const std::string& name, Bytes page) const {
  HEARTH_TRY(CreatePrivateFolder(folder_));
  std::error_code unknown;
  if (fs::space(folder_, unknown).available < kSpareDiskBytes + page.size()) {
    return Fail(ErrorCode::kResourceExhausted, "the disk of {} is nearly full", folder_.string());
  }
  const Path path = folder_ / name;
  const UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR));
  ContentHash checksum = HashOf(name, page);
  const iovec parts[] = {{const_cast<std::byte*>(page.data()), page.size()},
                         {checksum.data(), checksum.size()}};
  errno = ENOSPC;  // What a short write means.
  if (file && writev(file.get(), parts, 2) == std::ssize(page) + std::ssize(checksum)) return {};
  const Failure failure = ErrnoFailure("write", path);
  unlink(path.c_str());
  return failure;
}

void Snapshots::Save(const KvScope& scope, const KvSequence& sequence, bool may_evict,
                     const std::function<bool()>& goes_on) {
  const auto tokens = sequence.tokens();
  const int pages = CeilDiv(sequence.size(), kPageTokens);
  std::vector<std::string> names = {FirstName(scope)};
  for (int page = 0; page < pages; ++page)
    names.push_back(NameAfter(names.back(), TokensOfPage(tokens, page)));

  // A page is useless without those before it, so later ones count as older, and go first.
  const Time now = Time::clock::now();
  const auto time_of = [&](int page) { return now - std::chrono::nanoseconds(page); };
  const uint64_t file_bytes = sequence.page_bytes() + sizeof(ContentHash);
  const auto mark_used = [&](int page) {
    std::error_code gone;
    fs::last_write_time(folder_ / names[page + 1], time_of(page), gone);
    gone ? Remove(names[page + 1]) : Add(names[page + 1], {file_bytes, time_of(page)});
  };
  for (int page = 0; page < pages; ++page) {
    if (Has(names[page + 1])) mark_used(page);
  }
  for (int page = 0; page < pages && goes_on(); ++page) {
    if (Has(names[page + 1])) continue;
    if (!MakeRoom(file_bytes, 1, may_evict ? time_of(page) : Time::min())) return;
    if (const Status written = Write(names[page + 1], {sequence.page(page), sequence.page_bytes()});
        !written) {
      return Log(LogLevel::kWarning, "a KV cache is not saved: {}", written.error().message);
    }
    mark_used(page);
    ++pages_moved_;
    // The same page as an earlier turn left it.
    const auto own = TokensOfPage(tokens, page);
    for (size_t count = 1; count < own.size(); ++count) {
      if (const std::string shorter = NameAfter(names[page], own.first(count)); Has(shorter))
        Remove(shorter);
    }
  }
}

}  // namespace hearth
