#include "tools/gateway/exchange.h"

#include <poll.h>

#include <random>

namespace hearth::gateway {
namespace {

constexpr int kClientGone = 499;

const hearth_event* Take(client::Stream& stream) {
  const hearth_event* event = Unwrap(stream.Poll());
  // Half an answer must not pass for a whole one.
  if (event != nullptr && event->finish != nullptr &&
      event->finish->reason == HEARTH_FINISH_CANCELLED)
    throw ApiError(503, "the daemon ended the request early");
  return event;
}

}  // namespace

client::Client& Exchange::daemon() {
  if (!daemon_) daemon_ = access_.Connect(request_.socket, request_.remote_address);
  return *daemon_;
}

void Exchange::Wait(int timeout_ms) {
  pollfd watched[] = {{daemon().descriptor(), POLLIN}, {request_.socket, POLLRDHUP}};
  poll(watched, std::size(watched), timeout_ms);
  if (watched[1].revents != 0) throw ApiError(kClientGone, "the connection was closed");
  // The stream gives a failure, after the events that came before it.
  static_cast<void>(daemon().Process());
}

const hearth_event& Exchange::Next(client::Stream& stream) {
  for (;; Wait(-1)) {
    if (const hearth_event* event = Take(stream)) return *event;
  }
}

const hearth_event* Exchange::Poll(client::Stream& stream) {
  Wait(0);
  return Take(stream);
}

Json Exchange::JsonBody() const {
  Json body = Unwrap(ParseJson(request_.body, "the body"));
  if (!body.is_object()) throw ApiError(400, "the body is not a JSON object");
  return body;
}

hearth_priority Exchange::Priority(const Json& body) const {
  std::string name = request_.Header("x-hearth-priority");
  // Other servers' priorities are numbers, which mean nothing here.
  if (name.empty()) name = Field(body, "priority").is_string() ? body["priority"] : "normal";
  if (strcasecmp(name.c_str(), "interactive") == 0) return HEARTH_PRIORITY_INTERACTIVE;
  if (strcasecmp(name.c_str(), "normal") == 0) return HEARTH_PRIORITY_NORMAL;
  if (strcasecmp(name.c_str(), "background") == 0) return HEARTH_PRIORITY_BACKGROUND;
  throw ApiError::Invalid("priority", "must be interactive, normal or background");
}

void Exchange::Reply(const Json& body) { response_.Send(200, "application/json", Dump(body)); }

void Exchange::Stream(std::string_view type, std::string_view part) {
  if (!response_.Stream(type, part)) throw ApiError(kClientGone, "the connection was closed");
}

void Exchange::SendEvent(std::string_view data, std::string_view name) {
  Stream("text/event-stream", name.empty() ? fmt::format("data: {}\n\n", data)
                                           : fmt::format("event: {}\ndata: {}\n\n", name, data));
}

void Exchange::SendLine(const Json& line) { Stream("application/x-ndjson", Dump(line) + "\n"); }

std::string NewId(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}", prefix, random(), random());
}

}  // namespace hearth::gateway
