#include "ipc/framing.h"

#include <endian.h>

#include <cstring>

namespace hearth::ipc {

bool AppendFrame(const google::protobuf::MessageLite& message, size_t limit, std::string& frames) {
  const size_t size = message.ByteSizeLong();
  if (size > limit) return false;
  const uint32_t length = htole32(static_cast<uint32_t>(size));
  frames.reserve(frames.size() + sizeof length + size);
  frames.append(reinterpret_cast<const char*>(&length), sizeof length);
  return message.AppendToString(&frames);
}

void FrameReader::Append(std::string_view bytes) {
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_.append(bytes);
}

FrameReader::Outcome FrameReader::Next(google::protobuf::MessageLite& message) {
  const std::string_view rest = std::string_view{buffer_}.substr(consumed_);
  uint32_t length = 0;
  if (rest.size() < sizeof length) return Outcome::kIncomplete;
  std::memcpy(&length, rest.data(), sizeof length);
  length = le32toh(length);
  if (length > limit_) return Outcome::kTooLarge;
  if (rest.size() - sizeof length < length) return Outcome::kIncomplete;
  if (!message.ParseFromArray(rest.data() + sizeof length, static_cast<int>(length))) {
    return Outcome::kMalformed;
  }
  consumed_ += sizeof length + length;
  if (consumed_ == buffer_.size()) {
    // An idle connection should not keep the memory of its largest frame.
    buffer_.clear();
    buffer_.shrink_to_fit();
    consumed_ = 0;
  }
  return Outcome::kMessage;
}

}  // namespace hearth::ipc
