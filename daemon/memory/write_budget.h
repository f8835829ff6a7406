// How much the KV cache may write, so that it does not wear out the flash.
//
// An allowance fills evenly, up to one day's bytes. It outlasts a restart, and fills only while the
// machine is up: the wall clock plays no part. Only one thread at a time may change it.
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
  // The allowance is kept in `file`. Without that, it starts full.
  WriteBudget(Path file, uint64_t bytes_per_day, std::function<Uptime()> clock = Uptime::Now);

  // Half of the allowance is kept for conversations.
  bool Allows(uint64_t bytes, bool for_conversation);
  void Spend(uint64_t bytes);

  // Writes the allowance to its file.
  void Store() const;
  // With what it has gained since, which a reboot would lose.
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
