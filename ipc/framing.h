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

// Holds the ids of the largest request, even at one token a byte.
inline constexpr size_t kMaxEventBytes = size_t{32} << 20;

// So much of a request's audio may wait in the daemon.
inline constexpr size_t kAudioAheadBytes = size_t{1} << 20;

// False, with `frames` unchanged, if the message is larger than `limit`.
[[nodiscard]] bool AppendFrame(const google::protobuf::MessageLite& message, size_t limit,
                               std::string& frames);

class FrameReader {
 public:
  // After kTooLarge or kMalformed, the rest of the stream means nothing.
  enum class Outcome { kMessage, kIncomplete, kTooLarge, kMalformed };

  explicit FrameReader(size_t limit) : limit_(limit) {}

  void Append(std::string_view bytes);

  // A frame past the limit is refused by its length, before its bytes arrive.
  Outcome Next(google::protobuf::MessageLite& message);

  struct Frame {
    size_t length;
    std::string_view bytes;  // Those that have come. They last until the next change.
  };
  // The next frame, once its length has come.
  std::optional<Frame> Peek() const;
  // Drops that frame, and the rest of it as it comes.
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
