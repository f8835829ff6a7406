#include "engine/tasks/generate/text_stream.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"
#include "tests/support/small_tokenizer.h"

namespace hearth {
namespace {

using Strings = std::vector<std::string>;
using Tokens = std::vector<TokenId>;

const Tokenizer& ByteLevel() {
  static const OwnedText text(HEARTH_SOURCE_DIR "/tests/data/qwen3-genai-fp32");
  return text.model->tokenizer();
}

const Tokenizer& ByteFallback() {
  static const OwnedText text = SmallText();
  return text.model->tokenizer();
}

// One token for each byte.
Tokens Spell(const Tokenizer& tokenizer, std::string_view bytes) {
  Tokens tokens;
  for (size_t i = 0; i < bytes.size(); ++i) {
    TokenId id = tokenizer.vocabulary_size() - 1;
    while (tokenizer.TokenBytes(id) != bytes.substr(i, 1)) --id;
    tokens.push_back(id);
  }
  return tokens;
}

// What each token released, up to a stop string, and then what finishing did.
Strings Chunks(const Tokenizer& tokenizer, const Tokens& tokens, const Strings& stops) {
  TextStream stream(tokenizer, /*continues_text=*/false, stops);
  Strings chunks;
  for (const TokenId token : tokens) {
    AnswerParts parts;
    const bool stops_here = stream.Push(token, parts);
    chunks.push_back(parts.text);
    if (stops_here) break;
  }
  AnswerParts rest;
  stream.Finish(rest);
  chunks.push_back(rest.text);
  return chunks;
}

TEST(TextStreamTest, HoldsBackOnlyWhatItMust) {
  const auto chunks = [](std::string_view bytes, const Strings& stops) {
    return Chunks(ByteLevel(), Spell(ByteLevel(), bytes), stops);
  };
  EXPECT_EQ(chunks("a€", {}), (Strings{"a", "", "", "€", ""}));
  EXPECT_EQ(chunks("\xE2\x82x\xE2", {}), (Strings{"", "", "\uFFFDx", "", "\uFFFD"}));
  EXPECT_EQ(chunks("aaabc", {"aab"}), (Strings{"", "", "a", "", ""}));
  EXPECT_EQ(chunks("axa", {"ab"}), (Strings{"", "ax", "", "a"}));
}

TEST(TextStreamTest, AStopStringOfFallbackBytesStopsAtOnce) {
  EXPECT_EQ(Chunks(ByteFallback(), Spell(ByteFallback(), "é\nxy"), {"\n"}),
            (Strings{"", "", "é", ""}));
}

TEST(TextStreamTest, RefusesBadStopStrings) {
  EXPECT_TRUE(CheckStopStrings(Strings(64, std::string(1024, 'a'))));
  for (const Strings& bad : {Strings{""}, {"\xC3"}, {std::string(1025, 'a')}, Strings(65, "a")}) {
    EXPECT_FALSE(CheckStopStrings(bad));
  }
}

// Decodes ever more tokens from the start, until the text has a stop string.
std::string Unstreamed(const Tokenizer& tokenizer, const Tokens& tokens, const Strings& stops) {
  std::string text;
  for (size_t count = 1; count <= tokens.size(); ++count) {
    text = tokenizer.Decode(std::span(tokens).first(count));
    size_t first = text.npos;
    for (const std::string& stop : stops) first = std::min(first, text.find(stop));
    if (first != text.npos) return text.substr(0, first);
  }
  return text;
}

TEST(TextStreamTest, ValidChunksAddUpToTheUnstreamedText) {
  for (const Tokenizer* tokenizer : {&ByteLevel(), &ByteFallback()}) {
    std::vector<Tokens> pieces = {{1}, {4}, {5}, {6}, {7}, {8}, {9999}};
    for (const char* bytes : {"a", "b", " ", "é", "😀", "\xF0\x9F", "\xA9", "\xFF"}) {
      pieces.push_back(Spell(*tokenizer, bytes));
    }
    const Strings some_stops = {"ab", "aab", "b a", "bbb", "é😀", "aé", "😀", "abab"};
    const auto property = [&] {
      Tokens tokens;
      for (const uint8_t choice : *rc::gen::arbitrary<std::vector<uint8_t>>()) {
        std::ranges::copy(pieces[choice % pieces.size()], std::back_inserter(tokens));
      }
      Strings stops;
      for (const std::string& stop : some_stops) {
        if (*rc::gen::arbitrary<uint8_t>() % 4 == 1) stops.push_back(stop);
      }
      std::string streamed;
      for (const std::string& chunk : Chunks(*tokenizer, tokens, stops)) {
        RC_ASSERT(IsValidUtf8(chunk));
        streamed += chunk;
      }
      RC_ASSERT(streamed == Unstreamed(*tokenizer, tokens, stops));
    };
    setenv("RC_PARAMS", "seed=1 max_success=2000 max_size=60", /*overwrite=*/0);
    EXPECT_TRUE(rc::check(property));
  }
}

}  // namespace
}  // namespace hearth
