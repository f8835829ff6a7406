#include "daemon/net/refusal_log.h"

#include "engine/base/log.h"

namespace hearth {
namespace {

// So that a client in a loop does not wear out the flash that holds the journal.
constexpr int kLinesPerUid = 20;
constexpr std::chrono::minutes kPeriod(10);
constexpr size_t kMessageBytes = 300;

// The messages of other error codes may quote what the user sent.
bool HasPublicMessage(const ipc::Error& error) {
  switch (error.code()) {
    case ipc::Error::RESOURCE_EXHAUSTED:
    case ipc::Error::PERMISSION_DENIED:
    case ipc::Error::CONTEXT_OVERFLOW:
    case ipc::Error::PROTOCOL: return true;
    default: return false;
  }
}

}  // namespace

void RefusalLog::Note(const Peer& peer, const ipc::Error& error) {
  // The log already says that the daemon is stopping.
  if (error.code() == ipc::Error::UNAVAILABLE) return;
  const Clock::time_point now = Clock::now();
  if (now >= period_end_) {
    counts_.clear();
    period_end_ = now + kPeriod;
  }
  int& count = counts_[peer.account];
  if (count == kLinesPerUid) return;
  Log(LogLevel::kInfo, "refused uid {}: {}{}{}", peer.account, ipc::Error::Code_Name(error.code()),
      HasPublicMessage(error) ? ": " + error.message().substr(0, kMessageBytes) : "",
      ++count == kLinesPerUid ? " (this user's next refusals are not logged for a while)" : "");
}

}  // namespace hearth
