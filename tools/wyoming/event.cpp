#include "tools/wyoming/event.h"

#include <utility>

namespace hearth::wyoming {
namespace {

Result<size_t> LengthAt(const Json& header, const char* key, size_t limit) {
  const Json& length = Field(header, key);
  if (length.is_null()) return 0;
  HEARTH_REQUIRE(length.is_number_unsigned() && length.get<uint64_t>() <= limit,
                 "{} must be from 0 to the limit of {}", key, limit);
  return length.get<size_t>();
}

Status Merge(const Json& data, Event& event) {
  HEARTH_REQUIRE(data.is_null() || data.is_object(), "an event's data must be an object");
  if (data.is_object()) event.data.update(data);
  return {};
}

}  // namespace

std::string Serialize(const Event& event) {
  // Python's client limits a line to 64 KiB, so the data goes after it.
  const std::string data = Dump(event.data);
  const Json header = {
      {"type", event.type}, {"data_length", data.size()}, {"payload_length", event.payload.size()}};
  return Dump(header) + '\n' + data + event.payload;
}

Status EventReader::ReadHeader(std::string_view line) {
  HEARTH_ASSIGN(const Json header, ParseJson(line, "an event's first line"));
  HEARTH_REQUIRE(Field(header, "type").is_string(), "an event must have a type");
  HEARTH_ASSIGN(data_bytes_, LengthAt(header, "data_length", kMaxJsonBytes));
  HEARTH_ASSIGN(payload_bytes_, LengthAt(header, "payload_length", kMaxPayloadBytes));
  return Merge(Field(header, "data"), announced_.emplace(Event{header["type"]}));
}

Result<std::optional<Event>> EventReader::Next() {
  if (!announced_) {
    const size_t end = std::min(buffer_.find('\n'), buffer_.size());
    HEARTH_REQUIRE(end <= kMaxJsonBytes,
                   "an event's first line is longer than the limit of {} bytes", kMaxJsonBytes);
    if (end == buffer_.size()) return std::nullopt;
    HEARTH_TRY(ReadHeader(std::string_view(buffer_).substr(0, end)));
    buffer_.erase(0, end + 1);
  }
  if (!announced_ || buffer_.size() < data_bytes_ + payload_bytes_) return std::nullopt;
  if (data_bytes_ > 0) {
    HEARTH_ASSIGN(const Json data, ParseJson(buffer_.substr(0, data_bytes_), "an event's data"));
    HEARTH_TRY(Merge(data, *announced_));
  }
  announced_->payload = buffer_.substr(data_bytes_, payload_bytes_);
  buffer_.erase(0, data_bytes_ + payload_bytes_);
  return std::exchange(announced_, std::nullopt);
}

}  // namespace hearth::wyoming
