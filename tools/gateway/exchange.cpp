#include "tools/gateway/exchange.h"

#include <poll.h>

#include <atomic>
#include <random>

namespace hearth::gateway {
namespace {

constexpr int kClientGone = 499;

// At three bytes each. A request may have five photos of 12 MP.
constexpr uint64_t kMaxRequestPixels = uint64_t{1} << 26, kMaxHeldPixels = 2 * kMaxRequestPixels;
std::atomic<uint64_t> held_pixels = 0;

// Counts the bytes outside long runs without quotes, commas or brackets, which may be pictures.
// Parsed, each may take sixteen.
size_t BytesOfStructure(std::string_view json) {
  constexpr size_t kLeastPictureBytes = 1024;
  size_t bytes = 0;
  while (!json.empty()) {
    const size_t run = std::min(json.find_first_of("\",["), json.size() - 1) + 1;
    bytes += run < kLeastPictureBytes ? run : 1;
    json.remove_prefix(run);
  }
  return bytes;
}

const hearth_event* Take(client::Stream& stream) {
  const hearth_event* event = Unwrap(stream.Poll());
  // Half an answer must not pass for a whole one.
  if (event != nullptr && event->finish != nullptr &&
      event->finish->reason == HEARTH_FINISH_CANCELLED)
    throw ApiError(503, "the daemon ended the request early");
  return event;
}

}  // namespace

Exchange::~Exchange() { held_pixels -= pixels_; }

void Exchange::HoldPixels(uint64_t count) {
  pixels_ += count;
  const uint64_t held = held_pixels += count;
  if (pixels_ > kMaxRequestPixels)
    throw ApiError(413, fmt::format("the pictures have more than the limit of {} pixels in all",
                                    kMaxRequestPixels));
  if (held > kMaxHeldPixels) throw ApiError(503, "the gateway holds too many pictures at once");
}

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

client::Answer Exchange::Collect(client::Stream stream) {
  client::Answer answer;
  while (answer.finish.reason == hearth_finish_reason{}) answer.Add(Next(stream));
  return answer;
}

Json Exchange::JsonBody() const {
  if (request_.body.size() > kMaxJsonBytes && BytesOfStructure(request_.body) > kMaxJsonBytes)
    throw ApiError(413,
                   fmt::format("apart from pictures, the body is longer than the limit of {} bytes",
                               kMaxJsonBytes));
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
