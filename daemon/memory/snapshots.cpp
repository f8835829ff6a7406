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

// Half a million tokens, if no page is shared. It bounds the memory of the index.
constexpr size_t kMaxLinks = 16384;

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

// A conversation's name may be private too, and may have any character.
std::string TagOf(const KvOwner& owner) {
  return fmt::format("{:02x}", fmt::join(HashOf(owner, {}), ""));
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
    const Link link = Link::Of(entry->path());
    const uint64_t bytes = entry->file_size(unreadable);
    // Nobody could erase a page that has no owner.
    if (link.tag.empty()) {
      unlink(entry->path().c_str());
    } else if (!unreadable) {
      Add(link, bytes, std::min(entry->last_write_time(error), Time::clock::now()));
    }
  }
  MakeRoom(0, 0, Time::max());
}

Snapshots::Link Snapshots::Link::Of(const Path& file) {
  const std::string extension = file.extension();
  return {file.stem(), extension.substr(extension.empty() ? 0 : 1)};
}

std::string Snapshots::FirstName(const KvScope& scope) const {
  return fmt::format("{}-{} {}", scope.uid, scope.package, numerics_);
}

bool Snapshots::Has(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return files_.contains(name);
}

std::set<std::string> Snapshots::TagsOf(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto file = files_.find(name);
  return file != files_.end() ? file->second.tags : std::set<std::string>();
}

void Snapshots::Add(const Link& link, uint64_t bytes, Time used) {
  const std::lock_guard lock(mutex_);
  File& file = files_[link.page];
  bytes_ += bytes - std::exchange(file.bytes, bytes);
  file.used = used;
  links_ += file.tags.insert(link.tag).second ? 1 : 0;
}

Status Snapshots::Unlink(const Link& link) {
  Status unlinked;
  if (unlink(PathOf(link).c_str()) != 0 && errno != ENOENT)
    unlinked = ErrnoFailure("erase", PathOf(link));
  const std::lock_guard lock(mutex_);
  const auto file = files_.find(link.page);
  if (file == files_.end()) return unlinked;
  links_ -= file->second.tags.erase(link.tag);
  if (file->second.tags.empty()) bytes_ -= files_.extract(file).mapped().bytes;
  return unlinked;
}

void Snapshots::Remove(const std::string& name) {
  for (const std::string& tag : TagsOf(name)) static_cast<void>(Unlink({name, tag}));
}

// It goes by the folder, since the index lacks a file that could not be removed before.
Status Snapshots::EraseIf(uid_t uid, FunctionRef<bool(const Link&)> is_unwanted) {
  const std::string prefix = fmt::format("{}-", uid);
  bool erased = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const Link link = Link::Of(entry->path());
    if (!link.page.starts_with(prefix) || !is_unwanted(link)) continue;
    HEARTH_TRY(Unlink(link));
    erased = true;
  }
  if (error && error != std::errc::no_such_file_or_directory)
    return Fail(ErrorCode::kIo, "cannot read {}: {}", folder_.string(), error.message());
  return erased ? SyncFolder(folder_) : Status();
}

Status Snapshots::Retain(const KvScope& scope, const KvOwner& conversation,
                         std::span<const TokenId> tokens) {
  const std::string tag = TagOf(conversation);
  const Time now = Time::clock::now();
  std::set<std::string> kept;
  for (const Page& page : Find(scope, tokens, 0)) {
    Share({page.name, tag}, now - std::chrono::nanoseconds(kept.size()), Time::min());
    kept.insert(page.name);
  }
  return EraseIf(scope.uid,
                 [&](const Link& link) { return link.tag == tag && !kept.contains(link.page); });
}

Status Snapshots::EraseUser(uid_t uid) {
  return EraseIf(uid, [](const Link&) { return true; });
}

bool Snapshots::MakeRoom(uint64_t bytes, size_t links, Time used_before) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (bytes_ + bytes <= quota_ && links_ + links <= kMaxLinks) return true;
    const auto oldest =
        std::ranges::min_element(files_, {}, [](const auto& file) { return file.second.used; });
    if (oldest == files_.end() || oldest->second.used >= used_before) return false;
    const std::string name = oldest->first;
    lock.unlock();
    Remove(name);
  }
}

// Marks a page as used, and gives one more owner a link to it. Without room for that, or on a file
// system without hard links, the page stays its other owners' alone.
void Snapshots::Share(const Link& link, Time used, Time evicts_before) {
  const std::set<std::string> tags = TagsOf(link.page);
  if (tags.empty()) return;
  const Link known{link.page, *tags.begin()};
  std::error_code gone;
  const uint64_t bytes = fs::file_size(PathOf(known), gone);
  if (!gone) fs::last_write_time(PathOf(known), used, gone);
  if (gone) return Remove(link.page);
  Add(known, bytes, used);
  if (!tags.contains(link.tag) && MakeRoom(0, 1, evicts_before) &&
      ::link(PathOf(known).c_str(), PathOf(link).c_str()) == 0) {
    Add(link, bytes, used);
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
  const std::set<std::string> tags = TagsOf(name);
  if (tags.empty()) return false;
  const UniqueFd file(
      open(PathOf({name, *tags.begin()}).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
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

// `length` is how many of the entry's tokens may be written.
Status Snapshots::Write(const Link& link, const IdleKv& entry, int index, int length) const {
  Bytes page(entry.sequence.page(index), entry.sequence.page_bytes());
  Buffer copy;
  if (const int count = length - index * kPageTokens; count < kPageTokens) {
    HEARTH_ASSIGN(copy, Buffer::Allocate(page.size()));
    entry.slots->CopyTokens(page.data(), count, length, {copy.data(), copy.size()});
    page = {copy.data(), copy.size()};
  }
  HEARTH_TRY(CreatePrivateFolder(folder_));
  std::error_code unknown;
  if (fs::space(folder_, unknown).available < kSpareDiskBytes + page.size()) {
    return Fail(ErrorCode::kResourceExhausted, "the disk of {} is nearly full", folder_.string());
  }
  const Path path = PathOf(link);
  const UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR));
  ContentHash checksum = HashOf(link.page, page);
  const iovec parts[] = {{const_cast<std::byte*>(page.data()), page.size()},
                         {checksum.data(), checksum.size()}};
  errno = ENOSPC;  // What a short write means.
  if (file && writev(file.get(), parts, 2) == std::ssize(page) + std::ssize(checksum)) return {};
  const Failure failure = ErrnoFailure("write", path);
  unlink(path.c_str());
  return failure;
}

void Snapshots::Save(const IdleKv& entry, bool may_evict, const std::function<bool()>& goes_on) {
  for (const auto& [owner, share] : entry.shares) {
    if (share.wants_saving())
      SaveShare(entry, TagOf(owner), share.lasting_tokens, may_evict, goes_on);
  }
}

void Snapshots::SaveShare(const IdleKv& entry, const std::string& tag, int length, bool may_evict,
                          const std::function<bool()>& goes_on) {
  const auto tokens = entry.sequence.tokens().first(length);
  const int pages = CeilDiv(length, kPageTokens);
  std::vector<std::string> names = {FirstName(entry.scope)};
  for (int page = 0; page < pages; ++page)
    names.push_back(NameAfter(names.back(), TokensOfPage(tokens, page)));

  // A page is useless without those before it, so later ones count as older, and go first.
  const Time now = Time::clock::now();
  const auto time_of = [&](int page) { return now - std::chrono::nanoseconds(page); };
  const auto evicts_before = [&](int page) { return may_evict ? time_of(page) : Time::min(); };
  const uint64_t file_bytes = entry.sequence.page_bytes() + sizeof(ContentHash);
  for (int page = 0; page < pages; ++page)
    Share({names[page + 1], tag}, time_of(page), evicts_before(pages));
  for (int page = 0; page < pages && goes_on(); ++page) {
    const Link link{names[page + 1], tag};
    if (Has(link.page)) continue;
    if (!MakeRoom(file_bytes, 1, evicts_before(page))) return;
    if (const Status written = Write(link, entry, page, length); !written)
      return Log(LogLevel::kWarning, "a KV cache is not saved: {}", written.error().message);
    std::error_code gone;
    fs::last_write_time(PathOf(link), time_of(page), gone);
    Add(link, file_bytes, time_of(page));
    ++pages_moved_;
    // The same page as an earlier turn left it.
    const auto own = TokensOfPage(tokens, page);
    for (size_t count = 1; count < own.size(); ++count) {
      if (const std::string shorter = NameAfter(names[page], own.first(count)); Has(shorter))
        static_cast<void>(Unlink({shorter, tag}));
    }
  }
}

}  // namespace hearth
