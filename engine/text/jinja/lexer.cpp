#include "engine/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/text/jinja/strings.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsNameCharacter(char c) {
  return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {
    if (source_.ends_with('\n')) source_.remove_suffix(1);
  }

  Result<std::vector<Token>> Run() && {
    while (!Rest().empty()) {
      const size_t tag = FindTag();
      AddText(tag);
      if (tag == source_.size()) break;
      const char kind = source_[tag + 1];
      at_ = tag + 2;
      if (!Take("-")) Take("+");
      HEARTH_TRY(kind == '#' ? SkipComment() : LexTag(kind == '%'));
    }
    Add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  std::string_view Rest() const { return source_.substr(at_); }
  char Peek(size_t ahead = 0) const { return ahead < Rest().size() ? Rest()[ahead] : '\0'; }

  bool Take(std::string_view text) {
    if (!Rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  void SkipSpace() { at_ += LeadingSpace(Rest()); }

  int Line() {
    line_ += static_cast<int>(std::ranges::count(source_.substr(counted_, at_ - counted_), '\n'));
    counted_ = at_;
    return line_;
  }

  void Add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), Line()});
  }

  Failure Error(std::string_view what) {
    return Fail(ErrorCode::kUnsupported, "line {}: {}", Line(), what);
  }

  size_t FindTag() const {
    for (size_t i = at_; i + 1 < source_.size(); ++i) {
      if (source_[i] == '{' && std::string_view("{%#").find(source_[i + 1]) != kNotFound) return i;
    }
    return source_.size();
  }

  // The text before `tag`, less the white space that the tag strips.
  void AddText(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    const std::string_view opening = source_.substr(tag, 3);
    if (opening.ends_with('-')) {
      text.remove_suffix(TrailingSpace(text));
    } else if (!opening.empty() && opening[1] != '{' && !opening.ends_with('+')) {
      const size_t line = text.rfind('\n') + 1;
      const bool starts_line = line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && TrailingSpace(text) >= text.size() - line) text = text.substr(0, line);
    }
    if (!text.empty()) Add(Token::kText, text);
    at_ = tag;
  }

  // Takes `closing` with its sign, and the white space that it strips.
  bool TakeClosing(std::string_view closing) {
    const char sign = Peek() == '-' || (Peek() == '+' && closing != "}}") ? Peek() : '\0';
    if (!Rest().substr(sign ? 1 : 0).starts_with(closing)) return false;
    at_ += closing.size() + (sign ? 1 : 0);
    if (sign == '-') SkipSpace();
    if (sign == '\0' && closing != "}}") Take("\n");
    return true;
  }

  Status SkipComment() {
    for (; !Rest().empty(); ++at_) {
      if (TakeClosing("#}")) return {};
    }
    return Error("a comment does not end");
  }

  Status LexTag(bool is_block) {
    Add(is_block ? Token::kOpenBlock : Token::kOpenOutput, is_block ? "{%" : "{{");
    const std::string_view closing = is_block ? "%}" : "}}";
    open_braces_ = 0;
    for (SkipSpace(); open_braces_ > 0 || !TakeClosing(closing); SkipSpace()) {
      if (Rest().empty()) return Error("a tag does not end");
      HEARTH_TRY(LexToken());
    }
    Add(Token::kClose, closing);
    return {};
  }

  Status LexToken() {
    if (Peek() == '"' || Peek() == '\'') return LexString();
    const size_t begin = at_;
    Token::Kind kind = Token::kSymbol;
    if (IsDigit(Peek())) {
      kind = SkipNumber();
    } else if (IsNameCharacter(Peek())) {
      kind = Token::kName;
      while (IsNameCharacter(Peek())) ++at_;
    } else if (!Take("==") && !Take("!=") && !Take("<=") && !Take(">=") && !Take("//") &&
               !Take("**")) {
      open_braces_ += (Peek() == '{') - (Peek() == '}');
      at_ += CharacterAt(source_, at_).size;
    }
    Add(kind, source_.substr(begin, at_ - begin));
    return {};
  }

  Token::Kind SkipNumber() {
    const bool is_index = source_[at_ - 1] == '.';  // As in pairs.0.1
    const auto skip_digits = [&] {
      while (IsDigit(Peek())) ++at_;
    };
    skip_digits();
    const size_t whole_end = at_;
    if (!is_index && Peek() == '.' && IsDigit(Peek(1))) {
      ++at_;
      skip_digits();
    }
    const size_t exponent = Peek(1) == '+' || Peek(1) == '-' ? 2 : 1;
    if (!is_index && (Peek() == 'e' || Peek() == 'E') && IsDigit(Peek(exponent))) {
      at_ += exponent;
      skip_digits();
    }
    return at_ == whole_end ? Token::kInteger : Token::kFloat;
  }

  Status LexString() {
    const std::string_view quote = source_.substr(at_++, 1);
    std::string text;
    while (!Take(quote)) {
      if (Rest().empty()) return Error("a string does not end");
      if (Take("\\")) {
        HEARTH_TRY(LexEscape(text));
      } else {
        text += source_[at_++];
      }
    }
    Add(Token::kString, text);
    return {};
  }

  Status LexEscape(std::string& text) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (Take("\n")) return {};
    if (const size_t letter = kLetters.find(Peek()); letter != kNotFound) {
      text += kMeanings[letter];
      ++at_;
      return {};
    }
    if (Peek() == 'N') return Error("the escape \\N is not implemented");
    const bool octal = Peek() >= '0' && Peek() <= '7';
    const size_t digits = octal ? 3 : Take("x") ? 2 : Take("u") ? 4 : Take("U") ? 8 : 0;
    if (digits == 0) {
      text += '\\';  // Python keeps an escape that it does not know.
      return {};
    }
    const std::string_view field = Rest().substr(0, digits);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(field.begin(), field.end(), code, octal ? 8 : 16).ptr - field.begin();
    if ((!octal && used != digits) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      return Error("an escape is not a character");
    }
    at_ += used;
    text += ToUtf8(code);
    return {};
  }

  std::string_view source_;
  size_t at_ = 0;
  size_t counted_ = 0;  // The lines before this offset are in line_.
  int line_ = 1;
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

Result<std::vector<Token>> Lex(std::string_view source) { return Lexer(source).Run(); }

}  // namespace hearth::jinja
