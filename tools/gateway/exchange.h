// One HTTP request, its response, and its connection to the daemon. Destroying an Exchange cancels
// its open daemon requests.
#pragma once

#include "tools/gateway/access.h"
#include "tools/gateway/api_error.h"
#include "tools/gateway/http/message.h"

namespace hearth::gateway {

// About what the daemon takes, which would call a longer request a lack of resources. Pictures do
// not count.
inline constexpr size_t kMaxJsonBytes = 4 << 20;

// What a request used, for the log and the metrics.
struct Usage {
  std::string model;  // Set once the daemon has taken the request, so never a caller's free text.
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
};

class Exchange {
 public:
  Exchange(const Access& access, const HttpRequest& request, HttpResponse& response)
      : access_(access), request_(request), response_(response) {}
  Exchange(const Exchange&) = delete;
  ~Exchange();

  const Access& access() const { return access_; }
  const HttpRequest& request() const { return request_; }
  HttpResponse& response() { return response_; }

  // Connects on first use, as the caller.
  client::Client& daemon();

  Json JsonBody() const;
  // From the X-Hearth-Priority header, or else the body's `priority`.
  hearth_priority Priority(const Json& body = {}) const;

  // These throw if the HTTP client has disconnected. Poll returns null if there is no event yet.
  const hearth_event& Next(client::Stream& stream);
  const hearth_event* Poll(client::Stream& stream);
  client::Answer Collect(client::Stream stream);

  // Counts decoded pixels until the exchange ends, since a small file may hold very many. Throws
  // past the limits.
  void HoldPixels(uint64_t count);

  void Reply(const Json& body);
  // The next part of a body of unknown length.
  void Stream(std::string_view type, std::string_view part);
  // A server-sent event, which may have a name.
  void SendEvent(std::string_view data, std::string_view name = "");
  // A line of newline-delimited JSON.
  void SendLine(const Json& line);

  Usage usage;

 private:
  void Wait(int timeout_ms);

  const Access& access_;
  const HttpRequest& request_;
  HttpResponse& response_;
  std::optional<client::Client> daemon_;
  uint64_t pixels_ = 0;
};

// `prefix` and 16 random hexadecimal digits.
std::string NewId(std::string_view prefix);

}  // namespace hearth::gateway
