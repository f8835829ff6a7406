#include "daemon/base/ledger.h"

#include <algorithm>
#include <utility>

namespace hearth {
namespace {

// Holds two of the largest frames, or two transcriptions, of one user.
constexpr uint64_t kLeastCapacity = 16 << 20;

// A user with less is within the share, however much the others hold.
constexpr uint64_t kLeastShare = 1 << 20;

}  // namespace

uint64_t Ledger::CapacityFor(uint64_t memory_budget) {
  return std::max(kLeastCapacity, memory_budget / 10);
}

Ledger::Charge::Charge(Ledger& ledger, uid_t uid, uint64_t bytes, Kind kind)
    : ledger_(ledger), uid_(uid), kind_(kind) {
  const std::lock_guard lock(ledger_.mutex_);
  ++ledger_.accounts_[uid_].charges;
  Change(bytes);
}

Ledger::Charge::~Charge() {
  const std::lock_guard lock(ledger_.mutex_);
  Change(0);
  if (--ledger_.accounts_[uid_].charges == 0) ledger_.accounts_.erase(uid_);
}

void Ledger::Charge::Set(uint64_t bytes) {
  const std::lock_guard lock(ledger_.mutex_);
  Change(bytes);
}

void Ledger::Charge::Change(uint64_t bytes) {
  Account& account = ledger_.accounts_[uid_];
  const uint64_t before = std::exchange(bytes_, bytes);
  account.bytes += bytes - before;
  ledger_.total_ += bytes - before;
  if (kind_ == Kind::kUnreadAnswers) {
    account.unread_bytes += bytes - before;
    ledger_.total_unread_ += bytes - before;
  }
  if (before > bytes + kSmallBytes) ledger_.NoteMoved(account);
}

Result<bool> Ledger::Charge::Ask(uint64_t bytes, bool urgent, TimePoint now) {
  const std::lock_guard lock(ledger_.mutex_);
  const uint64_t capacity = ledger_.capacity_;
  if (bytes > capacity) {
    return Fail(ErrorCode::kResourceExhausted,
                "the request takes more than the {} bytes that the memory budget has for requests",
                capacity);
  }
  Account& account = ledger_.accounts_[uid_];
  const uint64_t held = account.bytes - bytes_;
  const uint64_t free = ledger_.FreeFor(account, bytes_);
  // Small charges are left out, or an idle connection would keep out a request that fits alone.
  const bool is_alone = ledger_.total_ - bytes_ <= kLeastShare;
  // Charges that held much while they waited for more could wait for each other.
  const bool has_begun = bytes_ > kSmallBytes;
  if (bytes <= bytes_ + (has_begun ? kSmallBytes : 0) || bytes <= kSmallBytes || is_alone ||
      (bytes <= free && (has_begun || held + bytes <= (urgent ? 3 : 1) * free))) {
    if (bytes > kSmallBytes) account.stuck_since.reset();
    Change(bytes);
    return true;
  }
  account.stuck_since = account.stuck_since.value_or(now);
  if (now - *account.stuck_since < kPatience) return false;
  return Fail(
      ErrorCode::kResourceExhausted,
      "the request takes {} bytes, this user's open requests hold {}, and the memory budget "
      "has {} more for requests; try again when some have ended",
      bytes, held, free);
}

// For a charge that has `own_bytes` already. No one user can keep out another who holds little,
// even if the total then passes the capacity.
uint64_t Ledger::FreeFor(const Account& account, uint64_t own_bytes) const {
  uint64_t taken = total_ - own_bytes;
  if (account.bytes - own_bytes <= kLeastShare) {
    const uint64_t most_of_one = capacity_ - kNewcomerBytes - kLeastShare;
    for (const auto& [uid, other] : accounts_) {
      if (&other != &account) taken -= other.bytes - std::min(other.bytes, most_of_one);
    }
  }
  return capacity_ - std::min(capacity_, taken);
}

// Restarts the wait of this account, and of small accounts, which wait only because of others.
void Ledger::NoteMoved(const Account& account) {
  for (auto& [uid, each] : accounts_) {
    if (&each == &account || each.bytes <= kLeastShare) each.stuck_since.reset();
  }
}

uint64_t Ledger::total_bytes() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

uint64_t Ledger::BytesOf(uid_t uid) const {
  const std::lock_guard lock(mutex_);
  const auto account = accounts_.find(uid);
  return account == accounts_.end() ? 0 : account->second.bytes;
}

uint64_t Ledger::ShareBeside(uint64_t taken_bytes) const {
  return std::max(kLeastShare, capacity_ - std::min(capacity_, taken_bytes));
}

bool Ledger::IsPastShare(uid_t uid) const { return BytesOf(uid) >= ShareBeside(total_bytes()); }

bool Ledger::HasTooMuchUnread(uid_t uid) const {
  const std::lock_guard lock(mutex_);
  const auto account = accounts_.find(uid);
  return account != accounts_.end() && account->second.unread_bytes >= ShareBeside(total_unread_);
}

void Ledger::NoteProgress(uid_t uid) {
  const std::lock_guard lock(mutex_);
  const auto account = accounts_.find(uid);
  if (account == accounts_.end()) return;
  account->second.stuck_since.reset();
  if (account->second.bytes > kLeastShare) NoteMoved(account->second);
}

}  // namespace hearth
