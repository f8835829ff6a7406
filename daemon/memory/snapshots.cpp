#include "daemon/memory/snapshots.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "daemon/base/private_folder.h"
#include "engine/base/log.h"
#include "engine/package/content_hasher.h"

namespace hearth {
namespace {

using Link = KvFiles::Link;

ContentHash HashOf(std::string_view text, Bytes bytes) {
  ContentHasher hasher;
  hasher.Add(std::as_bytes(std::span(text)));
  hasher.Add(bytes);
  return hasher.Digest();
}

// The hash does not resist forged collisions, so the name also starts with the uid.
std::string NameAfter(const std::string& previous, std::span<const TokenId> tokens) {
  return fmt::format("{}-{:02x}", previous.substr(0, previous.find('-')),
                     fmt::join(HashOf(previous, std::as_bytes(tokens)), ""));
}

// A conversation's name may be private too, and may have any character.
std::string TagOf(const KvOwner& owner) {
  if (owner == kNoConversation) return KvFiles::kPrefixTag;
  return fmt::format("{:02x}", fmt::join(HashOf(owner, {}), ""));
}

// A page is useless without those before it, so later ones count as older, and go first.
KvFiles::Stamp StampOf(KvFiles::Stamp sequence, size_t page) {
  return sequence - std::chrono::nanoseconds(page);
}

std::span<const TokenId> TokensOfPage(std::span<const TokenId> tokens, int page) {
  const auto rest = tokens.subspan(static_cast<size_t>(page) * kPageTokens);
  return rest.first(std::min<size_t>(rest.size(), kPageTokens));
}

}  // namespace

Snapshots::Snapshots(const Path& state_dir, const Limits& limits, std::string numerics)
    : numerics_(std::move(numerics)),
      files_(state_dir / "kv", limits.quota),
      budget_(state_dir / "kv-budget", limits.daily_writes) {}

std::string Snapshots::FirstName(const KvScope& scope) const {
  return fmt::format("{}-{} {}", scope.uid, scope.package, numerics_);
}

Status Snapshots::Retain(const KvScope& scope, const KvOwner& conversation,
                         std::span<const TokenId> tokens) {
  const std::string tag = TagOf(conversation);
  const KvFiles::Stamp now = files_.NextStamp();
  std::set<std::string> kept;
  for (const Page& page : Find(scope, tokens, 0)) {
    files_.Share({page.name, tag}, StampOf(now, kept.size()), {});
    kept.insert(page.name);
  }
  return files_.EraseIf(
      scope.uid, [&](const Link& link) { return link.tag == tag && !kept.contains(link.page); });
}

Status Snapshots::EraseUser(uid_t uid) {
  return files_.EraseIf(uid, [](const Link&) { return true; });
}

std::vector<Snapshots::Page> Snapshots::Find(const KvScope& scope, std::span<const TokenId> tokens,
                                             int first) const {
  std::vector<Page> found;
  std::string previous = FirstName(scope);
  for (int page = 0; bytes() > 0 && page * kPageTokens < std::ssize(tokens); ++page) {
    const auto own = TokensOfPage(tokens, page);
    int count = static_cast<int>(own.size());
    std::string name = NameAfter(previous, own);
    if (page >= first) {
      // A sequence's last page has fewer tokens.
      while (!files_.Has(name) && --count > 0) name = NameAfter(previous, own.first(count));
      if (count > 0) found.push_back({name, page * kPageTokens + count});
      if (count < kPageTokens) break;
    }
    previous = std::move(name);
  }
  return found;
}

bool Snapshots::Read(const std::string& name, std::span<std::byte> page) {
  const std::optional<Path> path = files_.PathOfAny(name);
  if (!path) return false;
  const UniqueFd file(open(path->c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  ContentHash checksum{};
  const bool sound =
      file && ReadAt(file.get(), 0, page, name) &&
      ReadAt(file.get(), page.size(), std::as_writable_bytes(std::span(checksum)), name) &&
      checksum == HashOf(name, page);
  ++pages_moved_;
  if (sound) return true;
  Log(LogLevel::kWarning, "the KV page {} is missing or damaged, and is computed again", name);
  files_.Remove(name);
  return false;
}

Status Snapshots::Write(const Link& link, Bytes page) const {
  HEARTH_TRY(CreatePrivateFolder(files_.folder()));
  const Path path = files_.PathOf(link);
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

void Snapshots::Save(const KvLoan& kv, bool may_evict, const std::function<bool()>& goes_on) {
  const uint64_t written_before = written_bytes();
  for (const auto& [owner, share] : kv.shares()) {
    if (!share.wants_saving()) continue;
    const Status saved = SaveShare(kv, owner, share.lasting_tokens, may_evict, goes_on);
    if (saved || std::chrono::steady_clock::now() < quiet_until_) continue;
    Log(LogLevel::kWarning, "a KV cache is not saved: {}", saved.error().message);
    quiet_until_ = std::chrono::steady_clock::now() + std::chrono::hours(1);
  }
  if (written_bytes() == written_before) return;
  files_.StoreStamps();
  budget_.Store();
}

void Snapshots::StoreAtStop() {
  files_.StoreStamps();
  budget_.StoreAtStop();
}

Status Snapshots::SaveShare(const KvLoan& kv, const KvOwner& owner, int length, bool may_evict,
                            const std::function<bool()>& goes_on) {
  const std::string tag = TagOf(owner);
  const bool is_conversation = owner != kNoConversation;
  const auto tokens = kv.tokens().first(length);
  const int pages = CeilDiv(length, kPageTokens);
  std::vector<std::string> names = {FirstName(kv.scope())};
  for (int page = 0; page < pages; ++page)
    names.push_back(NameAfter(names.back(), TokensOfPage(tokens, page)));

  const KvFiles::Stamp now = files_.NextStamp();
  KvFiles::Evictable evictable;
  if (may_evict) evictable = {StampOf(now, pages), is_conversation};
  for (int page = 0; page < pages; ++page)
    files_.Share({names[page + 1], tag}, StampOf(now, page), evictable);
  HEARTH_ASSIGN(const Buffer buffer, Buffer::Allocate(kv.page_bytes()));
  const std::span copy(buffer.data(), buffer.size());
  const uint64_t file_bytes = copy.size() + sizeof(ContentHash);
  for (int page = 0; page < pages && goes_on(); ++page) {
    const Link link{names[page + 1], tag};
    if (files_.Has(link.page)) continue;
    if (!kv.CopyPage(page, length, copy)) break;
    // Before making room, so that no page is evicted for one that is then not written.
    if (!budget_.Allows(file_bytes, is_conversation))
      return Fail(ErrorCode::kResourceExhausted, "snapshot_daily_writes is used up for now");
    if (!files_.MakeRoomFor(file_bytes, evictable))
      return Fail(ErrorCode::kResourceExhausted, "snapshot_quota or the disk is full");
    budget_.Spend(file_bytes);
    HEARTH_TRY(Write(link, copy));
    files_.Add(link, file_bytes, StampOf(now, page));
    ++pages_moved_;
    // Removes the partly filled versions of this page that earlier turns saved.
    const auto own = TokensOfPage(tokens, page);
    for (size_t count = 1; count < own.size(); ++count) {
      if (const std::string shorter = NameAfter(names[page], own.first(count)); files_.Has(shorter))
        static_cast<void>(files_.Unlink({shorter, tag}));
    }
  }
  return {};
}

}  // namespace hearth
