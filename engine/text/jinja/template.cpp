#include "engine/text/jinja/template.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/expression_parser.h"
#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/lexer.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Stops at the name of a tag among `ends`, or at the end of the template.
  Block ParseBlock(std::initializer_list<std::string_view> ends) {
    Block block;
    Descend();
    while (!AtEnd()) {
      const Token& token = Next();
      if (token.kind == Token::kOpenBlock &&
          std::ranges::any_of(ends, [&](std::string_view end) { return At(end); })) {
        break;
      }
      Statement& statement = block.emplace_back(Statement{.line = token.line});
      if (token.kind == Token::kText) {
        statement.expressions.push_back({.literal = Value::String(token.text)});
        continue;
      }
      if (token.kind == Token::kOpenOutput) {
        statement.expressions.push_back(ParseTuple());
      } else {
        ParseTag(statement);
      }
      CloseTag();
    }
    Ascend();
    return block;
  }

 private:
  void CloseTag() { Expect(Token::kClose, "the end of the tag"); }

  // Ends the opening tag, and parses what follows it.
  void ParseBody(Statement& statement, std::initializer_list<std::string_view> ends) {
    Take(":");
    CloseTag();
    statement.blocks.push_back(ParseBlock(ends));
  }

  void ParseTag(Statement& statement) {
    const std::string tag = Expect(Token::kName, "the name of a tag");
    if (tag == "if") return ParseIf(statement);
    if (tag == "for") return ParseFor(statement);
    if (tag == "set") return ParseSet(statement);
    if (tag == "macro") return ParseMacro(statement);
    if (tag == "call") return ParseCall(statement);
    if (tag == "filter") return ParseCapture(statement, ParseFilter(BlockText()), "endfilter");
    // It marks the assistant's tokens for training, and otherwise only prints its body.
    if (tag == "generation") return ParseCapture(statement, BlockText(), "endgeneration");
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) Refuse(fmt::format("{} is outside a loop", tag));
      statement.kind = tag == "break" ? Statement::kBreak : Statement::kContinue;
      return;
    }
    const bool is_stray = tag.starts_with("end") || tag == "else" || tag == "elif";
    Refuse(fmt::format("the tag {} is {}", tag, is_stray ? "out of place" : "not implemented"));
  }

  static Expression BlockText() { return {Expression::kName, std::string(kBlockTextName)}; }

  void ParseCapture(Statement& statement, Expression text, std::string_view end) {
    while (Take("|")) text = ParseFilter(std::move(text));
    statement.expressions.push_back(std::move(text));
    ParseBody(statement, {end});
    Expect(end);
  }

  void ParseIf(Statement& statement) {
    statement.kind = Statement::kIf;
    do {
      statement.expressions.push_back(ParseTuple(/*with_conditional=*/false));
      ParseBody(statement, {"elif", "else", "endif"});
    } while (Take("elif"));
    if (Take("else")) ParseBody(statement, {"endif"});
    Expect("endif");
  }

  void ParseTargets(Statement& statement) {
    const bool in_parentheses = Take("(");
    do {
      statement.names.push_back(Expect(Token::kName, "a name"));
    } while (Take(","));
    if (in_parentheses) Expect(")");
  }

  void ParseFor(Statement& statement) {
    statement.kind = Statement::kFor;
    ParseTargets(statement);
    Expect("in");
    statement.expressions.push_back(ParseTuple(/*with_conditional=*/false));
    if (Take("if")) statement.expressions.push_back(ParseExpression());
    if (At("recursive")) Refuse("a recursive loop is not implemented");
    const bool was_in_loop = std::exchange(in_loop_, true);
    ParseBody(statement, {"else", "endfor"});
    in_loop_ = was_in_loop;
    if (Take("else")) ParseBody(statement, {"endfor"});
    Expect("endfor");
  }

  void ParseSet(Statement& statement) {
    statement.kind = Statement::kSet;
    ParseTargets(statement);
    if (statement.names.size() == 1 && Take(".")) statement.name = Expect(Token::kName, "a name");
    if (!Take("=")) return ParseCapture(statement, BlockText(), "endset");
    statement.expressions.push_back(ParseTuple());
  }

  void ParseMacro(Statement& statement) {
    statement.name = Expect(Token::kName, "a name");
    ParseParameters(statement);
    ParseMacroBody(statement, "endmacro");
  }

  // Becomes a block that defines the body as a macro, and passes that to the call as `caller`.
  void ParseCall(Statement& statement) {
    Statement caller{.line = statement.line, .name = "(caller)"};
    if (At("(")) ParseParameters(caller);
    Statement output{.line = statement.line};
    Expression& call = output.expressions.emplace_back(ParseExpression());
    if (call.kind != Expression::kCall) Refuse("the tag call needs a call");
    call.labels.emplace_back("caller");
    call.operands.push_back({Expression::kName, caller.name});
    ParseMacroBody(caller, "endcall");
    Block& block = statement.blocks.emplace_back();
    block.push_back(std::move(caller));
    block.push_back(std::move(output));
    statement.expressions.push_back(BlockText());
  }

  void ParseParameters(Statement& statement) {
    Expect("(");
    while (!At(")")) {
      statement.names.push_back(Expect(Token::kName, "a name"));
      statement.expressions.push_back(Take("=") ? ParseExpression() : Expression{});
      if (!Take(",")) break;
    }
    Expect(")");
  }

  void ParseMacroBody(Statement& statement, std::string_view end) {
    statement.kind = Statement::kMacro;
    const bool was_in_loop = std::exchange(in_loop_, false);
    ParseBody(statement, {end});
    in_loop_ = was_in_loop;
    Expect(end);
  }

  bool in_loop_ = false;
};

}  // namespace

Result<Template> Template::Parse(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) {
    return Fail(ErrorCode::kResourceExhausted, "it has {} bytes; the limit is {}", source.size(),
                kMaxTemplateBytes);
  }
  HEARTH_TRY(CheckUtf8(source, "it"));
  HEARTH_ASSIGN(const std::vector<Token> tokens, Lex(source));
  StatementParser parser(tokens);
  Template result;
  result.body_ = parser.ParseBlock({});
  if (const std::optional<Error>& error = parser.error()) return Failure(*error);
  result.missing_ = parser.missing();
  return result;
}

Result<MarkedText> Template::Render(const Entries& variables) const {
  return Interpreter().Render(body_, variables);
}

}  // namespace hearth::jinja
