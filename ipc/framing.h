// A frame is a 32-bit little-endian length, then a protobuf message of that many bytes.
//
//   reader.Append(received);
//   while (reader.Next(request) == FrameReader::Outcome::kMessage) Handle(request);
#pragma once

#include <google/protobuf/message_lite.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hearth::ipc {

inline constexpr uint32_t kProtocolVersion = 2;
inline constexpr uint32_t kOldestProtocolVersion = 1;

// About a million tokens of text. Anything larger travels as a descriptor.
inline constexpr size_t kMaxRequestBytes = size_t{4} << 20;

// Large enough for the token ids of the largest request, even at one token for each byte.
inline constexpr size_t kMaxEventBytes = size_t{32} << 20;

// The most audio that one request may have buffered in the daemon.
inline constexpr size_t kAudioAheadBytes = size_t{1} << 20;

// Four times the pixels that vision encoders scale a picture to, and more than a 16 MP photo has.
inline constexpr uint64_t kMaxPicturePixels = uint64_t{1} << 24;

// Returns false, and leaves `frames` unchanged, if the message is larger than `limit`.
[[nodiscard]] bool AppendFrame(const google::protobuf::MessageLite& message, size_t limit,
                               std::string& frames);

class FrameReader {
 public:
  // After kTooLarge or kMalformed, the rest of the stream cannot be parsed.
  enum class Outcome { kMessage, kIncomplete, kTooLarge, kMalformed };

  explicit FrameReader(size_t limit) : limit_(limit) {}

  void Append(std::string_view bytes);

  // A frame over the limit is refused as soon as its length arrives.
  Outcome Next(google::protobuf::MessageLite& message);

  struct Frame {
    size_t length;
    std::string_view bytes;  // The bytes received so far. Valid until the reader next changes.
  };
  // Returns the next frame, which may be incomplete, once its length has arrived.
  std::optional<Frame> Peek() const;
  // Discards the next frame, including any part of it that has yet to arrive.
  void Skip();
  bool is_skipping() const { return to_skip_ > 0; }

  size_t buffered_bytes() const { return buffer_.size(); }

 private:
  size_t limit_;
  std::string buffer_;
  size_t consumed_ = 0;
  size_t to_skip_ = 0;
};

}  // namespace hearth::ipc
