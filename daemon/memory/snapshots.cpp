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

// A conversation's name may be private too, and may have any character.
std::string TagOf(const KvOwner& owner) {
  if (owner == kNoConversation) return KvFiles::kPrefixTag;
  return fmt::format("{:02x}", fmt::join(HashOf(owner, {}), ""));
}

// A page is useless without those before it, so later ones count as older, and go first.
KvFiles::Stamp StampOf(KvFiles::Stamp sequence, size_t page) {
  return sequence - std::chrono::nanoseconds(page);
}

// A conversation's latest position serves its next turn. The checkpoint before it serves a turn for
// which the template writes the last answer differently.
std::vector<SavedBlock> BlocksToSave(const KvLoan& kv, const BlockNames& names, int length,
                                     bool is_conversation) {
  std::vector<SavedBlock> blocks;
  std::set<std::string> seen;
  for (const int position : kv.Positions(length, is_conversation ? 2 : 1)) {
    for (SavedBlock& block : names.ToGoOnFrom(position, kv.layout())) {
      if (seen.insert(block.name).second) blocks.push_back(std::move(block));
    }
  }
  return blocks;
}

}  // namespace

Snapshots::Snapshots(const Path& state_dir, const Limits& limits, std::string numerics)
    : numerics_(std::move(numerics)),
      files_(state_dir / "kv", limits.quota),
      budget_(state_dir / "kv-budget", limits.daily_writes) {}

BlockNames Snapshots::NamesOf(const KvScope& scope, std::span<const TokenId> tokens) const {
  return {fmt::format("{}-{} {} {}{}", scope.uid, scope.package, scope.long_prompt, numerics_,
                      scope.device.empty() ? "" : " " + scope.device),
          tokens};
}

Status Snapshots::Retain(std::span<const KvScope> scopes, const KvOwner& conversation,
                         std::span<const TokenId> tokens) {
  const std::string tag = TagOf(conversation);
  const KvFiles::Stamp now = files_.NextStamp();
  std::set<std::string> kept;
  for (const KvScope& scope : scopes) {
    const BlockNames names = NamesOf(scope, tokens);
    for (int end = 1; bytes() > 0 && end <= std::ssize(tokens); ++end) {
      for (const BlockKind kind : {BlockKind::kPage, BlockKind::kWindowPage, BlockKind::kState}) {
        std::string name = names.At(kind, end).name;
        if (!files_.Has(name)) continue;
        files_.Share({name, tag}, StampOf(now, kept.size()), {});
        kept.insert(std::move(name));
      }
    }
  }
  return files_.EraseIf(scopes[0].uid, [&](const Link& link) {
    return link.tag == tag && !kept.contains(link.page);
  });
}

Status Snapshots::EraseUser(uid_t uid) {
  return files_.EraseIf(uid, [](const Link&) { return true; });
}

std::vector<SavedBlock> Snapshots::Find(const KvScope& scope, std::span<const TokenId> tokens,
                                        int first) const {
  std::vector<SavedBlock> found;
  if (bytes() == 0) return found;
  const BlockNames names = NamesOf(scope, tokens);
  for (int start = first * kPageTokens; start < std::ssize(tokens); start += kPageTokens) {
    // A sequence's last page has fewer tokens.
    int end = std::min<int>(start + kPageTokens, std::ssize(tokens));
    while (end > start && !files_.Has(names.At(BlockKind::kPage, end).name)) --end;
    if (end > start) found.push_back(names.At(BlockKind::kPage, end));
    if (end < start + kPageTokens) break;
  }
  return found;
}

// It hashes once for each token that it passes, which is far less than computing that token takes.
std::vector<SavedBlock> Snapshots::FindCheckpoint(const KvScope& scope,
                                                  std::span<const TokenId> tokens,
                                                  const SequenceLayout& layout, int known) const {
  if (bytes() == 0) return {};
  const BlockNames names = NamesOf(scope, tokens);
  const auto exists = [&](const SavedBlock& block) { return files_.Has(block.name); };
  for (int position = static_cast<int>(tokens.size()) - 1; position > known; --position) {
    if (!exists(names.At(BlockKind::kState, position))) continue;
    std::vector<SavedBlock> blocks = names.ToGoOnFrom(position, layout, known / kPageTokens);
    if (std::ranges::all_of(blocks, exists)) return blocks;
  }
  return {};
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

Result<bool> Snapshots::Write(const Link& link, const KvLoan& kv, const SavedBlock& block,
                              std::span<std::byte> buffer) const {
  HEARTH_TRY(CreatePrivateFolder(files_.folder()));
  const Path path = files_.PathOf(link);
  const UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR));
  if (!file) return ErrnoFailure("write", path);
  ContentHasher hasher;
  hasher.Add(std::as_bytes(std::span(link.page)));
  const size_t bytes = kv.layout().BytesOf(block.kind);
  for (size_t offset = 0;; offset += buffer.size()) {
    const std::span piece = buffer.first(std::min(buffer.size(), bytes - offset));
    if (!kv.Copy(block, offset, piece)) {
      unlink(path.c_str());
      return false;
    }
    hasher.Add(piece);
    const bool is_last = offset + piece.size() == bytes;
    ContentHash checksum = hasher.Digest();
    const iovec parts[] = {{piece.data(), piece.size()},
                           {checksum.data(), is_last ? checksum.size() : 0}};
    errno = ENOSPC;  // What a short write means.
    if (writev(file.get(), parts, 2) != static_cast<ssize_t>(parts[0].iov_len + parts[1].iov_len))
      break;
    if (is_last) return true;
  }
  const Failure failure = ErrnoFailure("write", path);
  unlink(path.c_str());
  return failure;
}

void Snapshots::Save(const KvLoan& kv, bool may_evict, const std::function<bool()>& goes_on) {
  const uint64_t written_before = written_bytes();
  for (const auto& [owner, share] : kv.shares()) {
    if (!share.wants_saving()) continue;
    const Status saved = SaveShare(kv, owner, share, may_evict, goes_on);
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

Status Snapshots::SaveShare(const KvLoan& kv, const KvOwner& owner, const KvShare& share,
                            bool may_evict, const std::function<bool()>& goes_on) {
  const std::string tag = TagOf(owner);
  const bool is_conversation = owner != kNoConversation;
  const BlockNames names = NamesOf(kv.scope(), kv.tokens());
  const std::vector<SavedBlock> blocks =
      BlocksToSave(kv, names, share.lasting_tokens, is_conversation);
  const KvFiles::Stamp now = files_.NextStamp();
  KvFiles::Evictable evictable;
  if (may_evict) evictable = {StampOf(now, blocks.size()), is_conversation};
  for (size_t index = 0; index < blocks.size(); ++index)
    files_.Share({blocks[index].name, tag}, StampOf(now, index), evictable);

  // A state may have tens of megabytes, and is often saved because memory is short.
  constexpr size_t kStatePieceBytes = 256 << 10;
  const SequenceLayout& layout = kv.layout();
  HEARTH_ASSIGN(const Buffer buffer,
                Buffer::Allocate(std::max({layout.page_bytes, layout.window_page_bytes,
                                           std::min(layout.state_bytes, kStatePieceBytes)})));
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (!goes_on()) return {};
    const SavedBlock& block = blocks[index];
    const Link link{block.name, tag};
    if (files_.Has(link.page)) continue;
    if (!kv.Copy(block, 0, {})) return {};  // Nothing is evicted for a block that is gone.
    const uint64_t file_bytes = layout.BytesOf(block.kind) + sizeof(ContentHash);
    // Before making room, so that no page is evicted for one that is then not written.
    if (!budget_.Allows(file_bytes, is_conversation))
      return Fail(ErrorCode::kResourceExhausted, "snapshot_daily_writes is used up for now");
    if (!files_.MakeRoomFor(file_bytes, evictable))
      return Fail(ErrorCode::kResourceExhausted, "snapshot_quota or the disk is full");
    budget_.Spend(file_bytes);
    HEARTH_ASSIGN(const bool written, Write(link, kv, block, {buffer.data(), buffer.size()}));
    if (!written) return {};
    files_.Add(link, file_bytes, StampOf(now, index));
    ++pages_moved_;
    if (!layout.needs_checkpoints()) UnlinkShorterVersions(names, block, tag);
  }
  // The checkpoints of earlier turns are large, and of no more use.
  if (layout.needs_checkpoints() && is_conversation && !blocks.empty() && !share.lost_its_end) {
    std::set<std::string> stale = files_.PagesOf(kv.scope().uid, tag);
    for (const SavedBlock& block : blocks) stale.erase(block.name);
    for (const std::string& name : stale) static_cast<void>(files_.Unlink({name, tag}));
  }
  return {};
}

// Removes the partly filled versions of a page that earlier turns saved.
void Snapshots::UnlinkShorterVersions(const BlockNames& names, const SavedBlock& page,
                                      const std::string& tag) {
  for (int end = page.page() * kPageTokens + 1; end < page.end; ++end) {
    if (const std::string shorter = names.At(page.kind, end).name; files_.Has(shorter))
      static_cast<void>(files_.Unlink({shorter, tag}));
  }
}

}  // namespace hearth
