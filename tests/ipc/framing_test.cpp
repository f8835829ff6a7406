#include "ipc/framing.h"

#include <gtest/gtest.h>

#include "ipc/hearth.pb.h"

namespace hearth::ipc {
namespace {

using Outcome = FrameReader::Outcome;
using namespace std::string_literals;

Request TokenizeRequest(uint64_t id, const std::string& text) {
  Request request;
  request.set_id(id);
  request.mutable_tokenize()->set_text(text);
  return request;
}

TEST(Framing, HelloHasTheDocumentedBytes) {
  Request hello;
  hello.set_id(1);
  hello.mutable_hello()->set_version(1);
  std::string frames;
  ASSERT_TRUE(AppendFrame(hello, kMaxRequestBytes, frames));
  EXPECT_EQ(frames, "\x06\0\0\0\x08\x01\x12\x02\x08\x01"s);
}

TEST(Framing, MessagesSurviveEverySplitOfTheStream) {
  const std::vector<std::string> texts = {"one", "", std::string(300, 'x'), "a\0b"s};
  std::string frames;
  for (const std::string& text : texts) {
    ASSERT_TRUE(AppendFrame(TokenizeRequest(1, text), kMaxRequestBytes, frames));
  }
  for (size_t piece = 1; piece <= frames.size(); ++piece) {
    FrameReader reader(kMaxRequestBytes);
    std::vector<std::string> received;
    for (size_t at = 0; at < frames.size(); at += piece) {
      reader.Append(frames.substr(at, piece));
      for (Request request; reader.Next(request) == Outcome::kMessage;) {
        received.push_back(request.tokenize().text());
      }
    }
    ASSERT_EQ(received, texts) << "in pieces of " << piece;
  }
}

TEST(Framing, TheLimitIsExactAndNeedsOnlyTheLength) {
  const Request request = TokenizeRequest(1, "some text");
  const size_t size = request.ByteSizeLong();
  std::string frames;
  EXPECT_FALSE(AppendFrame(request, size - 1, frames));
  EXPECT_EQ(frames, "");
  ASSERT_TRUE(AppendFrame(request, size, frames));

  Request received;
  FrameReader enough(size);
  enough.Append(frames);
  EXPECT_EQ(enough.Next(received), Outcome::kMessage);
  FrameReader too_small(size - 1);
  too_small.Append(frames.substr(0, 4));
  EXPECT_EQ(too_small.Next(received), Outcome::kTooLarge);
}

TEST(Framing, RefusesBytesThatAreNoMessage) {
  FrameReader reader(kMaxRequestBytes);
  reader.Append("\x03\0\0\0\xff\xff\xff"s);
  Request request;
  EXPECT_EQ(reader.Next(request), Outcome::kMalformed);
}

TEST(Framing, SkipsFieldsFromALaterVersion) {
  FrameReader reader(kMaxRequestBytes);
  reader.Append("\x05\0\0\0\x08\x07\xf8\x07\x01"s);  // id = 7, then field 127 = 1.
  Request request;
  ASSERT_EQ(reader.Next(request), Outcome::kMessage);
  EXPECT_EQ(request.id(), 7);
}

}  // namespace
}  // namespace hearth::ipc
