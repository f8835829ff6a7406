#include "engine/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/builtins.h"

namespace hearth::jinja {
namespace {

// From the loosest to the tightest. Unlike Python's, Jinja's ** groups to the left.
constexpr std::array<std::string_view, 4> kArithmeticLevels[] = {
    {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

constexpr std::string_view kComparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

Expression Literal(Value value) { return {.literal = std::move(value)}; }

}  // namespace

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::Next() {
  const Token& token = Peek();
  ++at_;
  return token;
}

bool ExpressionParser::At(std::string_view text, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Token::kName || token.kind == Token::kSymbol) && token.text == text;
}

bool ExpressionParser::Take(std::string_view text) {
  if (!At(text)) return false;
  ++at_;
  return true;
}

void ExpressionParser::Expect(std::string_view text) {
  if (!Take(text)) Unexpected(fmt::format("'{}'", text));
}

std::string ExpressionParser::Expect(Token::Kind kind, std::string_view description) {
  if (Peek().kind != kind) Unexpected(description);
  return Next().text;
}

void ExpressionParser::Unexpected(std::string_view wanted) {
  Refuse(AtEnd() ? fmt::format("expected {}, but the template ends", wanted)
                 : fmt::format("expected {}, but found '{}'", wanted, Peek().text));
}

void ExpressionParser::Refuse(std::string_view what, ErrorCode code) {
  if (!error_) error_ = Error{code, fmt::format("line {}: {}", Peek().line, what)};
  at_ = tokens_.size();
}

void ExpressionParser::Descend() {
  if (++depth_ <= kMaxNesting) return;
  Refuse(fmt::format("nesting passes the limit of {}", kMaxNesting), ErrorCode::kResourceExhausted);
}

// A chain such as a + b + c deepens the tree without deepening the parser.
void ExpressionParser::Adopt(Expression& parent, Expression child) {
  parent.height = std::max(parent.height, child.height + 1);
  parent.operands.push_back(std::move(child));
  if (parent.height <= kMaxRecursion) return;
  Refuse(fmt::format("a chain of operators passes the limit of {}", kMaxRecursion),
         ErrorCode::kResourceExhausted);
}

Expression ExpressionParser::Combine(Expression::Kind kind, std::string_view name,
                                     Expression first) {
  Expression parent{kind, std::string(name)};
  Adopt(parent, std::move(first));
  return parent;
}

Expression ExpressionParser::ParseTuple(bool with_conditional) {
  const auto parse = [&] {
    return with_conditional ? ParseExpression() : ParseLogic(Expression::kOr);
  };
  Expression first = parse();
  if (!At(",")) return first;
  Expression tuple = Combine(Expression::kTuple, "", std::move(first));
  while (Take(",") && !At(")") && Peek().kind != Token::kClose) Adopt(tuple, parse());
  return tuple;
}

Expression ExpressionParser::ParseExpression() {
  Descend();
  Expression value = ParseLogic(Expression::kOr);
  while (Take("if")) {
    value = Combine(Expression::kConditional, "", std::move(value));
    Adopt(value, ParseLogic(Expression::kOr));
    Adopt(value, Take("else") ? ParseExpression() : Literal({}));
  }
  Ascend();
  return value;
}

Expression ExpressionParser::ParseLogic(Expression::Kind kind) {
  const bool is_or = kind == Expression::kOr;
  const auto parse = [&] { return is_or ? ParseLogic(Expression::kAnd) : ParseNot(); };
  Expression left = parse();
  while (Take(is_or ? "or" : "and")) {
    left = Combine(kind, "", std::move(left));
    Adopt(left, parse());
  }
  return left;
}

Expression ExpressionParser::ParseNot() {
  if (!Take("not")) return ParseComparison();
  Descend();
  Expression negated = Combine(Expression::kNot, "", ParseNot());
  Ascend();
  return negated;
}

Expression ExpressionParser::ParseComparison() {
  Expression chain = Combine(Expression::kCompare, "", ParseArithmetic(0));
  for (;;) {
    if (At("not") && At("in", 1)) {
      at_ += 2;
      chain.labels.emplace_back("not in");
    } else if (std::ranges::any_of(kComparisons, [&](auto symbol) { return At(symbol); })) {
      chain.labels.push_back(Next().text);
    } else {
      return chain.labels.empty() ? std::move(chain.operands[0]) : std::move(chain);
    }
    Adopt(chain, ParseArithmetic(0));
  }
}

Expression ExpressionParser::ParseArithmetic(size_t level) {
  if (level == std::size(kArithmeticLevels)) return ParseUnary(/*with_filters=*/true);
  Expression left = ParseArithmetic(level + 1);
  while (std::ranges::any_of(kArithmeticLevels[level], [&](auto symbol) { return At(symbol); })) {
    left = Combine(Expression::kBinary, Next().text, std::move(left));
    Adopt(left, ParseArithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::ParseUnary(bool with_filters) {
  Expression value;
  if (At("-") || At("+")) {
    value = Combine(Expression::kBinary, Next().text, Literal(Value::Integer(0)));
    Descend();
    Adopt(value, ParseUnary(/*with_filters=*/false));
    Ascend();
  } else {
    value = ParsePostfix(ParsePrimary());
  }
  while (with_filters && (At("|") || At("is"))) {
    value = Next().text == "|" ? ParseFilter(std::move(value)) : ParseTest(std::move(value));
  }
  return value;
}

Expression ExpressionParser::ParsePrimary() {
  if (Take("true") || Take("True")) return Literal(Value::Of(true));
  if (Take("false") || Take("False")) return Literal(Value::Of(false));
  if (Take("none") || Take("None")) return Literal(Value::Of(None{}));
  if (Take("[")) return ParseCollection(Expression::kList, "]");
  if (Take("{")) return ParseCollection(Expression::kDict, "}");
  if (Take("(")) {
    Expression inner = At(")") ? Expression{Expression::kTuple} : ParseTuple();
    Expect(")");
    return inner;
  }
  if (Peek().kind == Token::kInteger || Peek().kind == Token::kFloat) return ParseNumber();
  if (Peek().kind != Token::kString) return {Expression::kName, Expect(Token::kName, "a value")};
  std::string text;
  while (Peek().kind == Token::kString) text += Next().text;
  return Literal(Value::String(text));
}

Expression ExpressionParser::ParseNumber() {
  const Token& token = Next();
  const auto parse = [&](auto number) {
    const std::string_view text = token.text;
    if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) {
      Refuse(fmt::format("the number {} does not fit in 64 bits", text));
    }
    return Literal(Value::Of(number));
  };
  return token.kind == Token::kInteger ? parse(int64_t{}) : parse(double{});
}

Expression ExpressionParser::ParseCollection(Expression::Kind kind, std::string_view closing) {
  Expression collection{kind};
  while (!At(closing)) {
    Adopt(collection, ParseExpression());
    if (kind == Expression::kDict) {
      Expect(":");
      Adopt(collection, ParseExpression());
    }
    if (!Take(",")) break;
  }
  Expect(closing);
  return collection;
}

Expression ExpressionParser::ParsePostfix(Expression value) {
  for (;;) {
    if (At(".") && Peek(1).kind == Token::kInteger) {
      Next();
      value = Combine(Expression::kItem, "", std::move(value));
      Adopt(value, ParseNumber());
    } else if (Take(".")) {
      value = Combine(Expression::kAttribute, Expect(Token::kName, "a name"), std::move(value));
    } else if (Take("[")) {
      value = ParseSubscript(std::move(value));
    } else if (At("(")) {
      value = Combine(Expression::kCall, "", std::move(value));
      ParseArguments(value);
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::ParseSubscript(Expression object) {
  Expression subscript = Combine(Expression::kItem, "", std::move(object));
  const auto parse_bound = [&] {
    Adopt(subscript, At(":") || At("]") ? Literal(Value::Of(None{})) : ParseExpression());
  };
  parse_bound();
  if (Take(":")) {
    subscript.kind = Expression::kSlice;
    parse_bound();
    Take(":");
    parse_bound();
  }
  Expect("]");
  return subscript;
}

Expression ExpressionParser::ParseFilter(Expression value) {
  Expression filter =
      Combine(Expression::kFilter, Expect(Token::kName, "a filter"), std::move(value));
  if (!HasFilter(filter.name)) missing_.insert("the filter " + filter.name);
  if (At("(")) ParseArguments(filter);
  return filter;
}

Expression ExpressionParser::ParseTest(Expression value) {
  const bool negated = Take("not");
  Expression test = Combine(Expression::kTest, Expect(Token::kName, "a test"), std::move(value));
  if (!HasTest(test.name)) missing_.insert("the test " + test.name);
  const Token::Kind next = Peek().kind;
  const bool starts_value = next == Token::kName || next == Token::kString ||
                            next == Token::kInteger || next == Token::kFloat || At("[") || At("{");
  if (At("(")) {
    ParseArguments(test);
  } else if (starts_value && !At("else") && !At("or") && !At("and")) {
    Adopt(test, ParsePostfix(ParsePrimary()));
  }
  return negated ? Combine(Expression::kNot, "", std::move(test)) : std::move(test);
}

void ExpressionParser::ParseArguments(Expression& call) {
  Expect("(");
  while (!At(")")) {
    if (At("**")) Refuse("unpacking arguments with ** is not implemented");
    if (Peek().kind == Token::kName && At("=", 1)) {
      call.labels.push_back(Next().text);
      Next();
    } else if (!call.labels.empty()) {
      Refuse("an argument without a keyword follows one with a keyword");
    }
    const bool spreads = call.labels.empty() && Take("*");
    Adopt(call, spreads ? Combine(Expression::kSpread, "", ParseExpression()) : ParseExpression());
    if (call.operands.size() > kMaxArguments + 1) {
      Refuse(fmt::format("a call passes the limit of {} arguments", kMaxArguments),
             ErrorCode::kResourceExhausted);
    }
    if (!Take(",")) break;
  }
  Expect(")");
}

}  // namespace hearth::jinja
