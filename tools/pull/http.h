// GET requests to the Hugging Face hub, configured by the environment variables that the hub's own
// client reads.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "engine/base/result.h"

namespace hearth {

struct HttpOutcome {
  // kIo is a failure that may be temporary, kNotFound is any refusal of access, and kUnsupported
  // means that the server cannot resume a download.
  Status status;
  bool is_busy = false;                             // 408, 429 or 5xx.
  std::optional<std::chrono::seconds> retry_after;  // Set if a busy server said how long to wait.
  std::string next_page;
};

class HubClient {
 public:
  // Receives the body in pieces. Returning false stops the transfer.
  using Sink = std::function<bool(std::string_view)>;

  static Result<HubClient> FromEnvironment();

  const std::string& endpoint() const { return endpoint_; }

  HttpOutcome Get(const std::string& url, uint64_t from, const Sink& sink) const;

 private:
  std::string endpoint_, token_;
};

// Counts the failures of one transfer, and waits between its attempts.
class Retries {
 public:
  // Sleeps until the next attempt is due, or returns the error if it is time to give up.
  Status WaitAfter(const HttpOutcome& failed);

 private:
  int failures_ = 0;
};

std::string Escaped(const std::string& text);

}  // namespace hearth
