// An HTTP/1.1 server. One thread reads every request, so a connection that is idle or slow holds no
// other. A request that is whole runs on a thread of a pool, where its handler may block.
#pragma once

#include <functional>

#include "engine/base/result.h"
#include "tools/gateway/http/message.h"

namespace hearth::gateway {

class HttpHandler {
 public:
  struct Verdict {
    int status = 0;  // Of a refusal.
    std::string message;
    size_t most_body_bytes = 0;
  };

  virtual ~HttpHandler() = default;

  // Judges a request by its headers, before its body is read. This and Refuse must not block.
  virtual Verdict Admit(const HttpRequest& request) = 0;
  virtual void Refuse(const HttpRequest& request, const Verdict& verdict,
                      HttpResponse& response) = 0;
  virtual void Serve(const HttpRequest& request, HttpResponse& response) = 0;
};

// Returns only on a failure. `on_listening` gets the port, which is a free one if `port` is 0.
Status RunHttpServer(const std::string& host, int port, HttpHandler& handler,
                     const std::function<void(int port)>& on_listening);

}  // namespace hearth::gateway
