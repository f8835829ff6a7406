#include "converter/text/compile_text.h"

#include <gmock/gmock.h>

#include "converter/text/patterns.h"
#include "engine/text/tokenizer.h"
#include "tests/support/small_tokenizer.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class CompileTextTest : public testing::Test {
 protected:
  CompileTextTest() { folder_.Write("tokenizer.json", SmallTokenizerJson()); }

  Result<std::optional<CompiledText>> Try() const { return CompileText({&folder_.path(), 1}); }
  CompiledText Compile() const { return Must(Try()).value(); }

  std::string Rendered() const {
    const ChatMessage message{"user", "a"};
    return Must(OwnedText(folder_.path()).model->RenderChat({&message, 1}, {})).text();
  }

  TempDir folder_;
};

TEST_F(CompileTextTest, IsEmptyWithoutATokenizer) {
  std::filesystem::remove(folder_.path() / "tokenizer.json");
  EXPECT_FALSE(Must(Try()).has_value());
}

TEST_F(CompileTextTest, TakesEachFileFromTheFirstFolderThatHasIt) {
  const TempDir parent;
  parent.Write("tokenizer.json", "not read");
  parent.Write("special_tokens_map.json", R"({"eos_token": {"content": "</s>"}})");
  folder_.Write("tokenizer_config.json", R"({"eos_token": "<end>", "model_max_length": 1e30,
      "bos_token": null, "added_tokens_decoder": {"400": {"content": "<end>"}}})");
  const Path folders[] = {folder_.path(), parent.path()};
  const CompiledText compiled = Must(CompileText(folders)).value();
  EXPECT_THAT(compiled.end_tokens, ElementsAre(2, 400));
  EXPECT_EQ(compiled.vocabulary_size, 401);
  EXPECT_EQ(Must(TextModel::Open(compiled.bytes))->tokenizer().TokenBytes(400), "");
}

TEST_F(CompileTextTest, FindsTheTemplateInEachOfItsFiles) {
  folder_.Write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(Rendered(), "json");
  folder_.Write("tokenizer_config.json", R"({"eos_token": "</s>", "chat_template": [
      {"name": "rag", "template": "no"}, {"name": "default", "template": "{{ eos_token }}"}]})");
  EXPECT_EQ(Rendered(), "</s>");
  folder_.Write("chat_template.jinja", "jinja\n");
  EXPECT_EQ(Rendered(), "jinja");
}

TEST_F(CompileTextTest, GivesTheSameBytesForEverySpellingOfTheFiles) {
  const std::string source = "{% if 1 %}\n{{ 'é\n' }}\n{% endif %}\n";
  folder_.Write("chat_template.jinja", source);
  const CompiledText clean = Compile();
  const std::string pairs =
      Replaced(SmallTokenizerJson(), R"("▁ a", "a b")", R"(["▁", "a"], ["a", "b"])");
  ASSERT_NE(pairs, SmallTokenizerJson());
  folder_.Write("tokenizer.json", "\xEF\xBB\xBF" + Replaced(pairs, "\n", "\r\n"));
  folder_.Write("chat_template.jinja", "\xEF\xBB\xBF" + Replaced(source, "\n", "\r\n"));
  EXPECT_EQ(Compile().bytes, clean.bytes);
}

TEST_F(CompileTextTest, NamesWhatItRefuses) {
  const std::array<std::string, 3> cases[] = {
      {R"("BPE")", R"("WordLevel")", "model WordLevel is not implemented"},
      {R"("NFC")", R"("Nmt")", "normalizer Nmt is not implemented"},
      {R"("NFC")", R"("Precompiled", "precompiled_charsmap": "?")", "is not base64"},
      {R"("NFC")", R"("Precompiled", "precompiled_charsmap": "CAAAAAAA")", "charsmap is damaged"},
      {R"("Metaspace")", R"("UnicodeScripts")", "pre-tokenizer UnicodeScripts is not"},
      {R"("TemplateProcessing")", R"("Novel")", "post-processor Novel is not implemented"},
      {R"("Fuse")", R"("CTC")", "decoder CTC is not implemented"},
      {R"("Fuse")", R"("ByteLevel")", "ByteLevel after tokens are joined"},
      {R"("stop": 0)", R"("stop": 1)", "decoder Strip"},
      {R"("dropout": null)", R"("dropout": 0.1)", "option dropout is not implemented"},
      {R"("dropout": null)", R"("end_of_word_suffix": 1)", "malformed"},
      {R"("NFC")", R"x("Replace", "content": "", "pattern": {"Regex": "^*"})x", "does not compile"},
      {R"("a b")", R"("b a")", R"(merge of "b" and "a" leaves the vocabulary)"},
      {R"("a b")", R"("ab")", "is not two tokens"},
      {R"("b": 5)", R"("b": 4)", "have the id 4"},
      {R"("b": 5)", R"("b": -5)", "token id -5"},
      {R"("b": 5)", R"("b": 4000000000)", "token id 4000000000"},
      {R"("ids": [1])", R"("ids": [999])", "outside the vocabulary"},
      {R"("</s>")", '"' + std::string(1025, 'x') + '"', "not 1 to 1024 bytes"},
      {R"("vocab")", R"("words")", "tokenizer.json is malformed: key 'vocab' not found"},
      {"}}}", "", "tokenizer.json is not valid JSON"},
      {"null", std::string(50'000, '[') + std::string(50'000, ']'), "deeper than 64 levels"},
  };
  for (const auto& [from, to, cause] : cases) {
    folder_.Write("tokenizer.json", Replaced(SmallTokenizerJson(), from, to));
    EXPECT_THAT(MessageOf(Try()), HasSubstr(cause));
  }
}

TEST_F(CompileTextTest, OnlyWarnsOfATemplateThatCannotBeRendered) {
  EXPECT_THAT(Compile().warnings, ElementsAre());
  folder_.Write("chat_template.jinja", "\n{% import 'x' as x %}");
  EXPECT_THAT(Compile().warnings, ElementsAre(HasSubstr("line 2: the tag import")));
  folder_.Write("chat_template.jinja", "{{ 'a' | wordwrap if tools else 'b' }}");
  EXPECT_THAT(Compile().warnings, ElementsAre(HasSubstr("the filter wordwrap")));
  EXPECT_EQ(Rendered(), "b");
}

TEST_F(CompileTextTest, NoMergeOrWholeWordLeadsToASpecialToken) {
  folder_.Write("tokenizer_config.json", R"({"additional_special_tokens": ["ab", "▁bb"]})");
  const OwnedText text(folder_.path());
  EXPECT_THAT(Must(text.model->tokenizer().Encode(MarkedText("bab bb", /*marked=*/true))),
              ElementsAre(3, 5, 4, 5, 3, 5, 5));
}

TEST(PatternsTest, NamesWhatItDoesNotTranslate) {
  const std::array<std::string, 2> cases[] = {
      {R"(a\K)", R"(\K)"},
      {R"(\xE9)", R"(\xE9)"},
      {R"(\x{110000})", R"(\x{110000})"},
      {R"(\pL)", R"(\pL)"},
      {R"(\p{Novel})", R"(\p{Novel})"},
      {"[[:alpha:]]", "[:alpha:]"},
      {"(?x) a", "(?x"},
      {"(*ANY)", "(*A"},
      {"(?i:ss)", "ss without regard to case"},
      {"(?i)[ß]", "ß without regard to case"},
      {R"((?i:\p{Lu}))", R"(\p{Lu} without regard to case)"},
      {R"([a-\d])", "a range that ends in a class"},
      {"[a", "an unfinished class or escape"},
      {"a\\", "an unfinished class or escape"},
      {"a)", "an unmatched )"},
      {std::string(50'000, '('), "nesting so deep (the limit is 32)"},
      {std::string(50'000, '['), "nesting so deep (the limit is 32)"},
      {"a" + std::string(50'000, '*'), "so long a chain of quantifiers (the limit is 32)"},
  };
  for (const auto& [pattern, construct] : cases) {
    EXPECT_THAT(MessageOf(TranslatePattern(pattern)), StartsWith(construct + " in the pattern"));
  }
}

}  // namespace
}  // namespace hearth
