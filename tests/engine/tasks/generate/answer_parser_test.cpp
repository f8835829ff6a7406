#include "engine/tasks/generate/chat/answer_parser.h"

#include <gtest/gtest.h>

namespace hearth {
namespace {

CallForm Marked() {
  return {"<tool_call>", "\n{\"name\": \"", "\1\", \"arguments\": ", std::nullopt,
          "}\n</tool_call>"};
}

CallForm Unmarked(const std::string& trigger, const std::string& joint,
                  const std::string& closing) {
  return {trigger, "", "\1\", \"parameters\": ", joint, closing, /*is_ambiguous=*/true};
}

// "reasoning|text|name arguments;...", which must be the same however the text is cut.
std::string Parts(std::string_view text, const std::optional<CallForm>& calls,
                  std::string_view prompt_end = "") {
  const auto options = std::make_shared<AnswerParser::Options>(
      AnswerParser::Options{{.calls = calls}, {{"add", {}}}, StartAfter({}, prompt_end)});
  std::string first;
  for (const size_t size : {text.size(), size_t{1}, size_t{5}}) {
    AnswerParser parser(options);
    AnswerParts parts;
    for (size_t at = 0; at < text.size() + size; at += size)
      parser.Push(text.substr(std::min(at, text.size()), size), at >= text.size(), parts);
    std::string all = parts.reasoning + "|" + parts.text + "|";
    for (const AnswerParts::CallPart& call : parts.calls)
      all += call.is_last ? call.name + call.arguments : "";
    if (first.empty()) first = all;
    EXPECT_EQ(all, first) << size;
  }
  return first;
}

TEST(AnswerParser, SeparatesReasoningOnlyAtTheStart) {
  EXPECT_EQ(Parts("\n<think>\nHm. <b>\n</think>\n\nYes. ", {}), "Hm. <b>|Yes. |");
  EXPECT_EQ(Parts("Hm.\n</think>Yes", {}, "assistant\n<think>\n"), "Hm.|Yes|");
  EXPECT_EQ(Parts("<think>cut off </thi", {}), "cut off </thi||");
  EXPECT_EQ(Parts(" <thin", {}), "| <thin|");
  EXPECT_EQ(Parts("Write <think>a</think>", {}), "|Write <think>a</think>|");
}

TEST(AnswerParser, FindsMarkedCallsAnywhere) {
  const std::string call =
      "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a\": \"}\"}}\n</tool_call>";
  EXPECT_EQ(Parts("<think>So</think>Wait.\n" + call + "\n" + call, Marked()),
            R"(So|Wait.|add{"a":"}"}add{"a":"}"})");
  EXPECT_EQ(Parts(call, {}), "|" + call + "|");
}

TEST(AnswerParser, FindsUnmarkedCallsOnlyAtTheStart) {
  const std::string call = R"({"name": "add", "parameters": {}})";
  const CallForm bare = Unmarked(R"({"name": ")", R"(}; {"name": ")", "}");
  const CallForm listed = Unmarked(R"([{"name": ")", R"(}, {"name": ")", "}]");
  EXPECT_EQ(Parts(call + "; " + call, bare), "||add{}add{}");
  EXPECT_EQ(Parts(" [" + call + ", " + call + "]", listed), "||add{}add{}");
  EXPECT_EQ(Parts("See " + call, bare), "|See " + call + "|");
  EXPECT_EQ(Parts(R"({"name": "Ada"})", bare), R"(|{"name": "Ada"}|)");
  EXPECT_EQ(Parts("[1] says", listed), "|[1] says|");
}

TEST(AnswerParser, KeepsWhatIsNoCallAsText) {
  for (const std::string text :
       {R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)",
        R"(<tool_call>{"name": "add", "argu)", "<tool_call> no", "a <tool"}) {
    EXPECT_EQ(Parts(text, Marked()), "|" + text + "|");
  }
}

}  // namespace
}  // namespace hearth
