#include "engine/text/text_model.h"

#include <gmock/gmock.h>

#include "engine/text/limits.h"
#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"
#include "tests/support/small_tokenizer.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kTemplate = "<s>{% for m in messages %}{{ m.content }}</s>{% endfor %}";

std::string ChatError(const OwnedText& text, const std::vector<ChatMessage>& messages,
                      const std::string& variables = "") {
  return MessageOf(text.model->EncodeChat(messages, {.variables_json = variables}));
}

TEST(TextModelTest, AddsOneBosAndOnlyAtTheStartOfASequence) {
  const OwnedText text = SmallText(kTemplate);
  EXPECT_THAT(Must(text.model->EncodeText("a bb", false)), ElementsAre(6, 8));
  EXPECT_THAT(Must(text.model->EncodeText("a bb", true)), ElementsAre(1, 6, 8));
  EXPECT_THAT(Must(text.model->EncodeText("<s>a", true)), ElementsAre(1, 4));
  EXPECT_THAT(Must(text.model->EncodeChat({{{"user", "a"}}}, {})), ElementsAre(1, 4, 2));
}

TEST(TextModelTest, RefusesInvalidUtf8) {
  const OwnedText text = SmallText(kTemplate);
  for (const char* bad : {"a\xFF", "a\xC3", "a\xC0\x80", "a\xED\xA0\x80", "a\xF4\x90\x80\x80"}) {
    EXPECT_THAT(MessageOf(text.model->EncodeText(bad, true)), HasSubstr("at offset 1"));
    EXPECT_THAT(ChatError(text, {{"user", "a"}, {"user", bad}}),
                HasSubstr("message 2: the content is not valid UTF-8"));
    EXPECT_THAT(ChatError(text, {{bad, "a"}}), HasSubstr("the role is not valid UTF-8"));
  }
}

TEST(TextModelTest, RefusesInputPastItsLimits) {
  const OwnedText text = SmallText(kTemplate);
  const std::string half(kMaxTextBytes / 2 + 1, 'a');
  EXPECT_THAT(MessageOf(text.model->EncodeText(half + half, true)), HasSubstr("8388608 bytes"));
  EXPECT_THAT(ChatError(text, {{"user", half}, {"user", half}}), HasSubstr("8388608 bytes"));
  EXPECT_THAT(ChatError(text, {{"user", "a"}}, std::string(100'000, '[')), HasSubstr("nesting"));
}

TEST(TextModelTest, SaysWhyAChatFails) {
  const OwnedText text = SmallText(kTemplate);
  EXPECT_THAT(ChatError(text, {}), HasSubstr("there are no messages"));
  EXPECT_THAT(ChatError(text, {{"user", "a"}}, "{x"),
              HasSubstr("variables: the JSON is malformed"));
  EXPECT_THAT(ChatError(text, {{"user", "a", "[]"}}), HasSubstr("a list, not an object"));
  EXPECT_FALSE(SmallText().model->has_chat_template());
  EXPECT_THAT(ChatError(SmallText(), {{"user", "a"}}), HasSubstr("has no chat template"));

  const OwnedText broken = SmallText("{% block x %}");
  EXPECT_THAT(ChatError(broken, {{"user", "a"}}), HasSubstr("the tag block is not implemented"));
  EXPECT_THAT(Must(broken.model->EncodeText("a", false)), ElementsAre(6));
}

TEST(TextModelTest, RefusesEveryTruncation) {
  const OwnedText text = SmallText(kTemplate);
  // The last few bytes may be padding.
  for (size_t size = 0; size + 8 < text.bytes.size(); ++size) {
    const std::vector<std::byte> cut(text.bytes.data(), text.bytes.data() + size);
    ASSERT_THAT(MessageOf(TextModel::Open(cut)), HasSubstr("damaged")) << size;
  }
}

// Most telling under the sanitizers.
TEST(TextModelTest, ADamagedByteIsRefusedOrHarmless) {
  const OwnedText text = SmallText(kTemplate);
  int refused = 0;
  for (size_t bit = 0; bit < 8 * text.bytes.size(); ++bit) {
    std::vector<std::byte> bytes = text.bytes;
    bytes[bit / 8] ^= std::byte{1} << (bit % 8);
    const auto model = TextModel::Open(bytes);
    refused += !model;
    if (!model) continue;
    const Tokenizer& tokenizer = (*model)->tokenizer();
    for (const auto& ids : {(*model)->EncodeText("ab a bb e\u0301</s>", true),
                            (*model)->EncodeChat({{{"user", "ab 😀"}}}, {})}) {
      if (!ids) continue;
      for (const TokenId id : *ids) ASSERT_TRUE(id >= 0 && id < tokenizer.vocabulary_size()) << bit;
      ASSERT_TRUE(IsValidUtf8(tokenizer.Decode(*ids))) << bit;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace hearth
