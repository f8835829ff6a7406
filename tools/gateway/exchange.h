// One HTTP request's connection to the daemon, and helpers that read and answer HTTP requests.
// Destroying an Exchange cancels its open daemon requests.
#pragma once

#include <httplib.h>

#include <functional>

#include "tools/gateway/access.h"
#include "tools/gateway/api_error.h"

namespace hearth::gateway {

class Exchange {
 public:
  Exchange(const Access& access, const httplib::Request& request);

  client::Client& daemon() { return daemon_; }

  // These throw if the HTTP client has disconnected. Poll returns null if there is no event yet.
  const hearth_event& Next(client::Stream& stream);
  const hearth_event* Poll(client::Stream& stream);
  client::Answer Collect(client::Stream& stream);

 private:
  void Wait(int timeout_ms);

  int http_socket_;
  client::Client daemon_;
};

Json JsonBody(const httplib::Request& request);
void Reply(httplib::Response& response, const Json& body);

// Answers with server-sent events. `produce` runs after the route has returned, so an exception
// from it is sent as an error event.
using SendEvent = std::function<void(const Json&)>;
void ReplyWithEvents(httplib::Response& response, std::function<void(const SendEvent&)> produce);

}  // namespace hearth::gateway
