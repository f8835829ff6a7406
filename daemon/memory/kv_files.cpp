#include "daemon/memory/kv_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "daemon/base/free_space.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// Half a million tokens, if no page is shared. It bounds the memory of the index.
constexpr size_t kMaxLinks = 16384;

// Left free on the disk, for the rest of the device.
constexpr uint64_t kSpareDiskBytes = 64 << 20;

constexpr KvFiles::Evictable kAnyPage{KvFiles::Stamp::max(), /*conversations=*/true};

KvFiles::Link LinkOf(const Path& file) {
  const std::string extension = file.extension();
  return {file.stem(), extension.substr(extension.empty() ? 0 : 1)};
}

}  // namespace

KvFiles::KvFiles(Path folder, uint64_t quota) : folder_(std::move(folder)), quota_(quota) {
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const Link link = LinkOf(entry->path());
    // Nobody could erase a page that has no owner.
    if (link.tag.empty()) unlink(entry->path().c_str());
    std::error_code unreadable;
    const uint64_t bytes = entry->file_size(unreadable);
    if (unreadable) continue;
    const Stamp used = entry->last_write_time(unreadable);
    Change(link.page, [&](File& file) {
      file.bytes = bytes;
      file.used = used;
      file.tags.insert(link.tag);
    });
    last_stamp_ = std::max(last_stamp_, used);
  }
  MakeRoomInQuota(0, 0, kAnyPage);
}

KvFiles::Stamp KvFiles::NextStamp() {
  const std::lock_guard lock(mutex_);
  return last_stamp_ += std::chrono::seconds(1);
}

// The one place that changes the index, so that its sums stay right. A file without tags is gone.
void KvFiles::Change(const std::string& page, FunctionRef<void(File&)> change) {
  const std::lock_guard lock(mutex_);
  const auto entry = files_.try_emplace(page).first;
  File& file = entry->second;
  const auto key = [&] {
    return GroupKey(file.tags.size() > file.tags.count(kPrefixTag), page.substr(0, page.find('-')));
  };
  if (!file.tags.empty()) {
    Group& group = groups_[key()];
    group.bytes -= file.bytes;
    group.pages.erase({file.used, &entry->first});
    if (group.pages.empty()) groups_.erase(key());
  }
  const uint64_t bytes_before = file.bytes;
  links_ -= file.tags.size();
  change(file);
  links_ += file.tags.size();
  bytes_ += (file.tags.empty() ? 0 : file.bytes) - bytes_before;
  if (file.tags.empty()) {
    restamped_.erase(page);
    files_.erase(entry);
    return;
  }
  Group& group = groups_[key()];
  group.bytes += file.bytes;
  group.pages.emplace(file.used, &entry->first);
}

bool KvFiles::Has(const std::string& page) const {
  const std::lock_guard lock(mutex_);
  return files_.contains(page);
}

std::set<std::string> KvFiles::PagesOf(uid_t uid, const std::string& tag) const {
  const std::string prefix = fmt::format("{}-", uid);
  std::set<std::string> pages;
  const std::lock_guard lock(mutex_);
  for (const auto& [page, file] : files_) {
    if (page.starts_with(prefix) && file.tags.contains(tag)) pages.insert(page);
  }
  return pages;
}

std::set<std::string> KvFiles::TagsOf(const std::string& page) const {
  const std::lock_guard lock(mutex_);
  const auto file = files_.find(page);
  return file != files_.end() ? file->second.tags : std::set<std::string>();
}

std::optional<Path> KvFiles::PathOfAny(const std::string& page) const {
  const std::lock_guard lock(mutex_);
  const auto file = files_.find(page);
  if (file == files_.end()) return std::nullopt;
  return PathOf({page, *file->second.tags.begin()});
}

void KvFiles::Add(const Link& link, uint64_t bytes, Stamp used) {
  std::error_code gone;
  fs::last_write_time(PathOf(link), used, gone);
  if (gone) return;
  Change(link.page, [&](File& file) {
    file.bytes = bytes;
    file.used = used;
    file.tags.insert(link.tag);
  });
}

// Without room for a link, or on a file system without hard links, the page stays its other
// owners'.
void KvFiles::Share(const Link& link, Stamp used, const Evictable& evictable) {
  const std::optional<Path> known = PathOfAny(link.page);
  if (!known) return;
  std::error_code gone;
  const uint64_t bytes = fs::file_size(*known, gone);
  if (gone) return Remove(link.page);
  Change(link.page, [&](File& file) {
    file.used = used;
    restamped_.insert(link.page);
  });
  if (!TagsOf(link.page).contains(link.tag) && MakeRoomInQuota(0, 1, evictable) &&
      ::link(known->c_str(), PathOf(link).c_str()) == 0) {
    Add(link, bytes, used);
  }
}

void KvFiles::StoreStamps() {
  std::unique_lock lock(mutex_);
  while (!restamped_.empty()) {
    const auto& [page, file] = *files_.find(restamped_.extract(restamped_.begin()).value());
    const Path path = PathOf({page, *file.tags.begin()});
    const Stamp used = file.used;
    lock.unlock();
    std::error_code gone;
    fs::last_write_time(path, used, gone);
    lock.lock();
  }
}

Status KvFiles::Unlink(const Link& link) {
  Status unlinked;
  if (unlink(PathOf(link).c_str()) != 0 && errno != ENOENT)
    unlinked = ErrnoFailure("erase", PathOf(link));
  Change(link.page, [&](File& file) { file.tags.erase(link.tag); });
  return unlinked;
}

void KvFiles::Remove(const std::string& page) {
  for (const std::string& tag : TagsOf(page)) static_cast<void>(Unlink({page, tag}));
}

// It goes by the folder, since the index lacks a file that could not be removed before.
Status KvFiles::EraseIf(uid_t uid, FunctionRef<bool(const Link&)> is_unwanted) {
  const std::string prefix = fmt::format("{}-", uid);
  bool erased = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const Link link = LinkOf(entry->path());
    if (!link.page.starts_with(prefix) || !is_unwanted(link)) continue;
    HEARTH_TRY(Unlink(link));
    erased = true;
  }
  if (error && error != std::errc::no_such_file_or_directory)
    return Fail(ErrorCode::kIo, "cannot read {}: {}", folder_.string(), error.message());
  return erased ? SyncFolder(folder_) : Status();
}

// Cold prefixes go before conversations, and within each, the oldest page of the user who has most.
bool KvFiles::EvictOne(const Evictable& evictable) {
  std::unique_lock lock(mutex_);
  const auto largest = std::ranges::max_element(groups_, {}, [](const auto& group) {
    return std::pair(!group.first.first, group.second.bytes);
  });
  if (largest == groups_.end() || (largest->first.first && !evictable.conversations)) return false;
  const auto [used, name] = *largest->second.pages.begin();
  if (used >= evictable.used_before) return false;
  const std::string page = *name;
  lock.unlock();
  Remove(page);
  return true;
}

bool KvFiles::MakeRoomInQuota(uint64_t bytes, size_t links, const Evictable& evictable) {
  const auto fits = [&] {
    const std::lock_guard lock(mutex_);
    return bytes_ + bytes <= quota_ && links_ + links <= kMaxLinks;
  };
  while (!fits()) {
    if (!EvictOne(evictable)) return false;
  }
  return true;
}

bool KvFiles::MakeRoomFor(uint64_t bytes, const Evictable& evictable) {
  const uint64_t needed = kSpareDiskBytes + bytes;
  for (uint64_t free = 0; (free = FreeSpace(folder_.parent_path())) < needed;) {
    if (free + bytes_ < needed || !EvictOne(evictable)) return false;
  }
  return MakeRoomInQuota(bytes, 1, evictable);
}

void KvFiles::EvictUntilFree(uint64_t free_bytes) {
  for (uint64_t free = 0; (free = FreeSpace(folder_.parent_path())) < free_bytes;) {
    if (free + bytes_ < free_bytes || !EvictOne(kAnyPage)) return;
  }
}

}  // namespace hearth
