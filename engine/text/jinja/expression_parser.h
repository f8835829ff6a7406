// Reads tokens, and parses the expressions among them.
//
// The first error is recorded, and moves the parser to the last token. Every rule then ends by
// itself, so no rule needs to check for failure.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/lexer.h"
#include "engine/text/jinja/syntax.h"

namespace hearth::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(std::span<const Token> tokens) : tokens_(tokens) {}

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  bool AtEnd() const { return Peek().kind == Token::kEnd; }
  // Whether the token is this name or symbol.
  bool At(std::string_view text, size_t ahead = 0) const;
  bool Take(std::string_view text);
  void Expect(std::string_view text);
  std::string Expect(Token::Kind kind, std::string_view description);

  void Refuse(std::string_view what, ErrorCode code = ErrorCode::kUnsupported);
  const std::optional<Error>& error() const { return error_; }

  // Called around a recursive rule, to limit the depth.
  void Descend();
  void Ascend() { --depth_; }

  Expression ParseExpression();
  // One expression, or several separated by commas. In `for` and `if`, `with_conditional` is false,
  // so that "a if b" is not read as one expression.
  Expression ParseTuple(bool with_conditional = true);
  // Applies the filter whose name is next.
  Expression ParseFilter(Expression value);

  // What the template uses but Hearth lacks, such as "the filter wordwrap". As in Jinja, these fail
  // only when they are reached.
  const std::set<std::string>& missing() const { return missing_; }

 private:
  void Unexpected(std::string_view wanted);
  void Adopt(Expression& parent, Expression child);
  Expression Combine(Expression::Kind kind, std::string_view name, Expression first);
  Expression ParseLogic(Expression::Kind kind);
  Expression ParseNot();
  Expression ParseComparison();
  Expression ParseArithmetic(size_t level);
  Expression ParseUnary(bool with_filters);
  Expression ParsePrimary();
  Expression ParseNumber();
  Expression ParseCollection(Expression::Kind kind, std::string_view closing);
  Expression ParsePostfix(Expression value);
  Expression ParseSubscript(Expression object);
  Expression ParseTest(Expression value);
  void ParseArguments(Expression& call);

  std::span<const Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
  std::optional<Error> error_;
  std::set<std::string> missing_;
};

}  // namespace hearth::jinja
