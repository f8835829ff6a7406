#include "daemon/memory/write_budget.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <sstream>
#include <tuple>
#include <utility>

namespace hearth {
namespace {

constexpr double kSecondsPerDay = 24 * 60 * 60;

}  // namespace

Uptime Uptime::Now() {
  static const std::string boot_id = [] {
    const std::string line = ReadFile("/proc/sys/kernel/random/boot_id").value_or("unknown");
    return line.substr(0, line.find('\n'));
  }();
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return {boot_id, static_cast<double>(now.tv_sec)};
}

WriteBudget::WriteBudget(Path file, uint64_t bytes_per_day, std::function<Uptime()> clock)
    : file_(std::move(file)),
      bytes_per_day_(static_cast<double>(bytes_per_day)),
      clock_(std::move(clock)),
      allowance_(bytes_per_day_),
      as_of_(clock_()) {
  std::istringstream stored(ReadFile(file_, 4096).value_or(""));
  Uptime then;
  if (double left = 0; stored >> left >> then.seconds >> then.boot_id) {
    allowance_ = std::max(left, 0.0);
    as_of_ = std::move(then);
  }
}

void WriteBudget::Refill() {
  const Uptime then = std::exchange(as_of_, clock_());
  const double seconds = as_of_.seconds - (then.boot_id == as_of_.boot_id ? then.seconds : 0);
  allowance_ = std::min(bytes_per_day_,
                        allowance_ + std::max(seconds, 0.0) / kSecondsPerDay * bytes_per_day_);
}

bool WriteBudget::Allows(uint64_t bytes, bool for_conversation) {
  Refill();
  return allowance_ - static_cast<double>(bytes) >= (for_conversation ? 0 : bytes_per_day_ / 2);
}

void WriteBudget::Spend(uint64_t bytes) {
  allowance_ -= static_cast<double>(bytes);
  spent_bytes_ += bytes;
}

void WriteBudget::StoreAtStop() {
  if (allowance_ >= bytes_per_day_) return;
  Refill();
  Store();
}

// In place and unsynced, as the pages are. Losing it costs one more day's writes at most.
void WriteBudget::Store() const {
  const std::string line =
      fmt::format("{:<20.0f} {:<12.0f} {:<36}\n", allowance_, as_of_.seconds, as_of_.boot_id);
  const UniqueFd file(open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file) std::ignore = write(file.get(), line.data(), line.size());
}

}  // namespace hearth
