// GET requests to the hub, set up by the variables that its own client reads.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "engine/base/result.h"

namespace hearth {

struct HttpOutcome {
  // kIo may pass, kNotFound is any refusal of access, and kUnsupported means that the server cannot
  // go on from the middle.
  Status status;
  bool is_busy = false;                             // 408, 429 or 5xx.
  std::optional<std::chrono::seconds> retry_after;  // If a busy server said so.
  std::string next_page;
};

class HubClient {
 public:
  // False stops the transfer.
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
  // Waits, unless it is time to give up: then it gives the error.
  Status WaitAfter(const HttpOutcome& failed);

 private:
  int failures_ = 0;
};

std::string Escaped(const std::string& text);

}  // namespace hearth
