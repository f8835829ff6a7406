// Decides who may ask what, hands each request to its route, and logs it.
#pragma once

#include "tools/gateway/http/server.h"
#include "tools/gateway/metrics.h"

namespace hearth::gateway {

class Router final : public HttpHandler {
 public:
  Router(Access access, bool logs_requests)
      : access_(std::move(access)), logs_requests_(logs_requests) {}

  Verdict Admit(const HttpRequest& request) override;
  void Refuse(const HttpRequest& request, const Verdict& verdict, HttpResponse& response) override;
  void Serve(const HttpRequest& request, HttpResponse& response) override;

 private:
  void AllowOrigin(const HttpRequest& request, HttpResponse& response) const;
  void Record(const Exchange& exchange, int status, double seconds);

  const Access access_;
  const bool logs_requests_;
  Metrics metrics_;
};

}  // namespace hearth::gateway
