// What each user's requests make the daemon hold outside the scheduler: frames, parsed requests,
// audio, tokens, grammars and unsent answers. Any thread may use it.
//
// A user's share is as much as is still free, as in a switch's buffer. One user alone gets about
// half, n users get 1/(n+1) each, and a newcomer finds room.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "engine/base/result.h"

namespace hearth {

class Ledger {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  // No more than this is ever refused or made to wait. The limits on counts bound those.
  static constexpr uint64_t kSmallBytes = 32 << 10;
  // What a transcription is charged, which is more than any frame.
  static constexpr uint64_t kOrdinaryBytes = 5 << 20;
  // A user who is past the share, and whose requests do not move for this long, is refused.
  static constexpr std::chrono::seconds kPatience{10};

  enum class Kind { kRequest, kUnreadAnswers };

  // Some bytes of one user's, until it is destroyed. The ledger must outlive it.
  class Charge {
   public:
    Charge(Ledger& ledger, uid_t uid, uint64_t bytes = 0, Kind kind = Kind::kRequest);
    Charge(const Charge&) = delete;
    ~Charge();

    uint64_t bytes() const { return bytes_; }
    // For memory that is held already, whatever the share.
    void Set(uint64_t bytes);
    // For memory that can wait. False means ask again later. An `urgent` one has three times the
    // share.
    Result<bool> Ask(uint64_t bytes, bool urgent, TimePoint now);

   private:
    // With the ledger's lock.
    void Change(uint64_t bytes);

    Ledger& ledger_;
    const uid_t uid_;
    const Kind kind_;
    uint64_t bytes_ = 0;
  };

  static uint64_t CapacityFor(uint64_t memory_budget);
  explicit Ledger(uint64_t capacity_bytes) : capacity_(capacity_bytes) {}

  uint64_t capacity_bytes() const { return capacity_; }
  uint64_t total_bytes() const;
  uint64_t BytesOf(uid_t uid) const;
  bool IsPastShare(uid_t uid) const;
  // The same, counting only unread answers.
  bool HasTooMuchUnread(uid_t uid) const;

  // A request of the user is being served, and so will give its bytes back.
  void NoteProgress(uid_t uid);

 private:
  struct Account {
    int charges = 0;
    uint64_t bytes = 0;
    uint64_t unread_bytes = 0;  // Of those.
    std::optional<TimePoint> stuck_since;
  };

  uint64_t FreeFor(const Account& account, uint64_t own_bytes) const;
  uint64_t ShareBeside(uint64_t taken_bytes) const;
  void NoteMoved(const Account& account);

  const uint64_t capacity_;
  mutable std::mutex mutex_;
  std::map<uid_t, Account> accounts_;
  uint64_t total_ = 0;
  uint64_t total_unread_ = 0;
};

}  // namespace hearth
