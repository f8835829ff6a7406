#include "ipc/framing.h"

#include <endian.h>

#include <algorithm>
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
  const size_t skipped = std::min(to_skip_, bytes.size());
  to_skip_ -= skipped;
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_.append(bytes.substr(skipped));
}

std::optional<FrameReader::Frame> FrameReader::Peek() const {
  const std::string_view rest = std::string_view{buffer_}.substr(consumed_);
  uint32_t length = 0;
  if (rest.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, rest.data(), sizeof length);
  length = le32toh(length);
  return Frame{length, rest.substr(sizeof length, length)};
}

void FrameReader::Skip() {
  const std::optional<Frame> frame = Peek();
  if (!frame) return;
  to_skip_ = frame->length - frame->bytes.size();
  consumed_ += sizeof(uint32_t) + frame->bytes.size();
  // A connection should not keep the memory of its largest frame.
  if (consumed_ < buffer_.size() / 2) return;
  buffer_.erase(0, consumed_);
  buffer_.shrink_to_fit();
  consumed_ = 0;
}

FrameReader::Outcome FrameReader::Next(google::protobuf::MessageLite& message) {
  const std::optional<Frame> frame = Peek();
  if (frame && frame->length > limit_) return Outcome::kTooLarge;
  if (!frame || frame->bytes.size() < frame->length) return Outcome::kIncomplete;
  if (!message.ParseFromArray(frame->bytes.data(), static_cast<int>(frame->length))) {
    return Outcome::kMalformed;
  }
  Skip();
  return Outcome::kMessage;
}

}  // namespace hearth::ipc
