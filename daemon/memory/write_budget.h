// Limits how much KV is written to disk, so that saving does not wear out the flash.
//
// This is a token bucket: the allowance refills at a constant rate, up to one day's bytes. It
// survives a restart, and refills only while the machine is up, so setting the wall clock has no
// effect. Only one thread at a time may change it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "engine/base/file.h"

namespace hearth {

struct Uptime {
  std::string boot_id;
  double seconds = 0;

  static Uptime Now();
};

class WriteBudget {
 public:
  // The allowance is stored in `file`. If that file is missing, the allowance starts full.
  WriteBudget(Path file, uint64_t bytes_per_day, std::function<Uptime()> clock = Uptime::Now);

  // The last half of the allowance is reserved for conversations.
  bool Allows(uint64_t bytes, bool for_conversation);
  void Spend(uint64_t bytes);

  // Writes the allowance to its file.
  void Store() const;
  // Like Store, but first adds the refill since the last write, which a reboot would lose.
  void StoreAtStop();

  uint64_t spent_bytes() const { return spent_bytes_; }  // Since this object was made.

 private:
  void Refill();

  const Path file_;
  const double bytes_per_day_;
  const std::function<Uptime()> clock_;
  double allowance_;
  Uptime as_of_;
  std::atomic<uint64_t> spent_bytes_ = 0;
};

}  // namespace hearth
