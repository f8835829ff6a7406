#include "engine/tasks/generate/answer_parser.h"

#include <gtest/gtest.h>

namespace hearth {
namespace {

CallSyntax Marked() { return {"<tool_call>", "</tool_call>", {"add"}}; }

// "reasoning|text|name arguments;...", which must be the same however the text is cut.
std::string Parts(std::string_view text, const std::optional<CallSyntax>& syntax,
                  std::string_view prompt_end = "") {
  std::string first;
  for (const size_t size : {text.size(), size_t{1}, size_t{5}}) {
    AnswerParser parser(prompt_end, syntax);
    std::string reasoning, answer, calls;
    for (size_t at = 0; at < text.size() + size; at += size) {
      const AnswerParts parts =
          parser.Push(text.substr(std::min(at, text.size()), size), at >= text.size());
      reasoning += parts.reasoning;
      answer += parts.text;
      for (const ToolCall& call : parts.calls) calls.append(call.name).append(call.arguments);
    }
    const std::string all = reasoning.append("|").append(answer).append("|").append(calls);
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
  EXPECT_EQ(Parts(call + "; " + call, CallSyntax{"", "", {"add"}}), "||add{}add{}");
  EXPECT_EQ(Parts(" [" + call + ", " + call + "]", CallSyntax{"[", "]", {"add"}}), "||add{}add{}");
  EXPECT_EQ(Parts("See " + call, CallSyntax{"", "", {"add"}}), "|See " + call + "|");
  EXPECT_EQ(Parts("[1] says", CallSyntax{"[", "]", {"add"}}), "|[1] says|");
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
