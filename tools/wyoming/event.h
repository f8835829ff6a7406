// Wyoming's framing. An event is a line of JSON, then as many bytes of JSON and of payload as that
// line announces.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace hearth::wyoming {

inline constexpr size_t kMaxJsonBytes = 256 << 10;
// Two minutes of speech, though clients send a few milliseconds at a time.
inline constexpr size_t kMaxPayloadBytes = 4 << 20;

struct Event {
  std::string type;
  Json data = Json::object();
  std::string payload = {};
};

std::string Serialize(const Event& event);

class EventReader {
 public:
  void Append(std::string_view bytes) { buffer_ += bytes; }

  // Nothing until an event is whole. After a failure, the rest of the stream cannot be parsed.
  Result<std::optional<Event>> Next();

 private:
  Status ReadHeader(std::string_view line);

  std::string buffer_;
  std::optional<Event> announced_;
  size_t data_bytes_ = 0;
  size_t payload_bytes_ = 0;
};

}  // namespace hearth::wyoming
