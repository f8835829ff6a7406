// Accounts, for each user, for the memory that open requests hold outside the scheduler: frames,
// parsed requests, audio, tokens, grammars and unsent answers. Any thread may use the ledger.
//
// A user's share is the number of bytes that are still free, as in a network switch's shared
// buffer. So one user alone gets about half of the capacity, n users get 1/(n+1) each, and a new
// user finds room.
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

  // A charge of up to this size is never refused or delayed. The limits on the number of
  // connections and requests bound the total of such charges.
  static constexpr uint64_t kSmallBytes = 32 << 10;
  // The charge for a transcription, which is larger than any frame.
  static constexpr uint64_t kNewcomerBytes = 5 << 20;
  // A waiting request is refused once its user has made no progress for this long.
  static constexpr std::chrono::seconds kPatience{10};

  enum class Kind { kRequest, kUnreadAnswers };

  // Counts some bytes against one user until it is destroyed. The ledger must outlive it.
  class Charge {
   public:
    Charge(Ledger& ledger, uid_t uid, uint64_t bytes = 0, Kind kind = Kind::kRequest);
    Charge(const Charge&) = delete;
    ~Charge();

    uint64_t bytes() const { return bytes_; }
    // Sets the charge even if that exceeds the user's share. For memory that is already allocated.
    void Set(uint64_t bytes);
    // Sets the charge if the user's share has room. Returns false if the caller should ask again
    // later, and fails if the caller should give up. An `urgent` charge has three times the share.
    Result<bool> Ask(uint64_t bytes, bool urgent, TimePoint now);

   private:
    // The caller must hold the ledger's lock.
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
  // Like IsPastShare, but counts only unread answers.
  bool HasTooMuchUnread(uid_t uid) const;

  // Notes that one of the user's requests is being served, and so will release its bytes.
  void NoteProgress(uid_t uid);

 private:
  struct Account {
    int charges = 0;
    uint64_t bytes = 0;
    uint64_t unread_bytes = 0;  // The part of `bytes` that is unread answers.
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
