#include "converter/text/patterns.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "engine/text/regex.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

// Groups and classes are translated recursively. Real patterns nest three deep.
constexpr int kMaxDepth = 32;

// The members of Oniguruma's \w. Outside a class, it also takes the numerals of Latin-1.
constexpr std::string_view kWord = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
constexpr std::string_view kLatin1Numerals = "²³¹¼½¾";

// Without regard to case, Oniguruma matches each of these to one character, such as ß or ﬁ.
constexpr std::string_view kLigatures[] = {"ss", "st", "ff", "fi", "fl"};

// A set of characters. PCRE2's classes do not nest, negate a part or intersect, so what cannot be
// a member of one is an alternative beside it.
struct CharacterSet {
  std::string members;
  std::string alternatives;  // Each starts with |, and matches one character.

  void Add(const CharacterSet& other) {
    members += other.members;
    alternatives += other.alternatives;
  }

  std::string Pattern() const {
    if (alternatives.empty()) return members.empty() ? "(?!)" : "[" + members + "]";
    if (members.empty() && alternatives.find('|', 1) == std::string::npos) {
      return alternatives.substr(1);
    }
    return "(?>" + CharacterSet{members}.Pattern() + alternatives + ")";
  }

  CharacterSet Complement() const {
    if (alternatives.empty() && !members.empty()) return {"", "|[^" + members + "]"};
    return {"", "|(?:(?!" + Pattern() + ")(?s:.))"};
  }

  CharacterSet Intersection(const CharacterSet& other) const {
    return {"", "|(?:(?=" + Pattern() + ")" + other.Pattern() + ")"};
  }
};

std::string Spell(char32_t code) {
  if (code < 0x80 && std::isalnum(static_cast<int>(code))) return ToUtf8(code);
  return fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(code));
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  Result<std::string> Run() && {
    HEARTH_ASSIGN(std::string result, Alternatives(0));
    if (!rest_.empty()) return Refuse("an unmatched )");
    return result;
  }

 private:
  Failure Refuse(std::string_view construct) const {
    return Fail(ErrorCode::kUnsupported, "{} in the pattern {} is not implemented", construct,
                pattern_);
  }

  Failure RefuseExcess(std::string_view construct) const {
    return Refuse(fmt::format("{} (the limit is {})", construct, kMaxDepth));
  }

  // Names the construct by the first `count` bytes of it, in whole characters.
  Failure RefuseNext(size_t count) const {
    while (count < rest_.size() && IsContinuationByte(rest_[count])) ++count;
    return Refuse(rest_.substr(0, count));
  }

  bool Take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool At(std::string_view choices, size_t ahead = 0) const {
    return ahead < rest_.size() && choices.find(rest_[ahead]) != std::string_view::npos;
  }

  // Up to the ) that ends the group.
  Result<std::string> Alternatives(int depth) {
    std::string result;
    while (!rest_.empty() && !At(")")) {
      if (Take("|")) {
        result += '|';
        continue;
      }
      HEARTH_ASSIGN(std::string atom, Atom(depth));
      // A second quantifier repeats the first: in PCRE2, {1,3}+ would be possessive.
      for (int count = 0; const std::optional<std::string> quantifier = Quantifier(); ++count) {
        if (count == kMaxDepth) return RefuseExcess("so long a chain of quantifiers");
        atom = fmt::format(fmt::runtime(count == 0 ? "{}{}" : "(?:{}){}"), atom, *quantifier);
      }
      result += atom;
    }
    return result;
  }

  std::optional<std::string> Quantifier() {
    if (At("?*+")) {
      std::string quantifier(rest_.substr(0, At("?+", 1) ? 2 : 1));
      Take(quantifier);
      return quantifier;
    }
    if (!At("{")) return std::nullopt;
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (!At("}", close)) return std::nullopt;
    const std::string_view bounds = rest_.substr(1, close - 1);
    const auto commas = std::ranges::count(bounds, ',');
    if (commas > 1 || std::ssize(bounds) == commas) return std::nullopt;
    rest_.remove_prefix(close + 1);
    const bool lazy = commas == 1 && Take("?");
    return fmt::format("{{{}{}}}{}", bounds[0] == ',' ? "0" : "", bounds, lazy ? "?" : "");
  }

  Result<std::string> Atom(int depth) {
    if (At("(")) return Group(depth + 1);
    if (At("?*+")) return RefuseNext(1);
    for (const std::string_view same : {".", "^", "$", "\\A", "\\z", "\\Z"}) {
      if (Take(same)) return std::string(same);
    }
    if (At("\\") && At("123456789", 1) && !At("0123456789", 2)) {
      std::string reference = fmt::format("\\g{{{}}}", rest_[1]);
      rest_.remove_prefix(2);
      return reference;
    }
    const CharacterSet word{fmt::format("{}{}", kWord, kLatin1Numerals)};
    if (Take("\\w")) return word.Pattern();
    if (Take("\\W")) return word.Complement().Pattern();
    if (Take("\\b")) return fmt::format("(?:(?<={0})(?!{0})|(?<!{0})(?={0}))", word.Pattern());
    if (Take("\\B")) return fmt::format("(?:(?<={0})(?={0})|(?<!{0})(?!{0}))", word.Pattern());
    if (AtSet()) {
      HEARTH_ASSIGN(const CharacterSet set, Set(depth));
      return set.Pattern();
    }
    const auto is_next = [&](std::string_view pair) {
      return std::ranges::equal(pair, rest_.substr(0, 2), {}, {}, [](char c) { return c | 0x20; });
    };
    if (caseless_ && std::ranges::any_of(kLigatures, is_next)) {
      return Refuse(fmt::format("{} without regard to case", rest_.substr(0, 2)));
    }
    HEARTH_ASSIGN(const char32_t code, Character());
    return Spell(code);
  }

  Result<std::string> Group(int depth) {
    if (depth > kMaxDepth) return RefuseExcess("nesting so deep");
    constexpr std::string_view kOpenings[] = {"(?:", "(?=",  "(?!",  "(?<=", "(?<!",
                                              "(?>", "(?i:", "(?m:", "(?i)", "(?m)"};
    const auto* known = std::ranges::find_if(kOpenings, [&](auto text) { return Take(text); });
    std::string opening(known != std::end(kOpenings) ? *known : "(");
    if (opening == "(" && (At("?*", 1) || !Take("("))) return RefuseNext(3);
    // A flag on its own holds to the end of the enclosing group, as one group.
    const bool is_flag = opening.back() == ')';
    if (is_flag) opening.back() = ':';
    const bool was_caseless = std::exchange(caseless_, caseless_ || opening == "(?i:");
    HEARTH_ASSIGN(const std::string inner, Alternatives(depth));
    caseless_ = was_caseless;
    if (!is_flag && !Take(")")) return Refuse("an unmatched (");
    return (opening == "(?m:" ? "(?s:" : opening) + inner + ")";
  }

  bool AtSet() const { return At("[") || (At("\\") && At("dDhHpPsSwW", 1)); }

  Result<CharacterSet> Set(int depth) {
    if (At("[")) return Class(depth + 1);
    if (At("pP", 1)) return Property();
    const char letter = rest_[1];
    rest_.remove_prefix(2);
    if (letter == 'd' || letter == 'D') return CharacterSet{{'\\', letter}};
    // PCRE2's own \s also takes U+180E, which is no longer white space.
    if (letter == 's') return CharacterSet{R"(\p{White_Space})"};
    if (letter == 'S') return CharacterSet{R"(\P{White_Space})"};
    const CharacterSet set{std::string(letter == 'w' || letter == 'W' ? kWord : "0-9A-Fa-f")};
    return letter == 'w' || letter == 'h' ? set : set.Complement();
  }

  Result<CharacterSet> Property() {
    const size_t close = rest_.find('}');
    if (!At("{", 2) || close == std::string_view::npos) return RefuseNext(3);
    const bool has_caret = At("^", 3);
    const char letter = (rest_[1] == 'P') != has_caret ? 'P' : 'p';
    const std::string_view name = rest_.substr(3 + has_caret, close - 3 - has_caret);
    if (caseless_ && (name == "Lu" || name == "Ll" || name == "Lt")) {
      return Refuse(fmt::format("{} without regard to case", rest_.substr(0, close + 1)));
    }
    // A script's bare name would also take what it shares with others: \p{Han} would match 、
    for (const char* kind : {"sc:", ""}) {
      CharacterSet set{fmt::format("\\{}{{{}{}}}", letter, kind, name)};
      if (!Regex::Compile(set.members)) continue;
      rest_.remove_prefix(close + 1);
      return set;
    }
    return RefuseNext(close + 1);
  }

  Result<CharacterSet> Class(int depth) {
    if (depth > kMaxDepth) return RefuseExcess("nesting so deep");
    if (rest_.starts_with("[:") && rest_.substr(0, rest_.find(']')).ends_with(':')) {
      return RefuseNext(std::min(rest_.find(']'), rest_.size() - 1) + 1);
    }
    Take("[");
    const bool negated = Take("^");
    HEARTH_ASSIGN(CharacterSet set, Union(depth));
    for (int count = 0; Take("&&"); ++count) {
      if (count == kMaxDepth) return RefuseExcess("so long a chain of &&");
      HEARTH_ASSIGN(const CharacterSet other, Union(depth));
      set = set.Intersection(other);
    }
    Take("]");
    return negated ? set.Complement() : set;
  }

  // Up to ] or &&. A ] that comes first is a member.
  Result<CharacterSet> Union(int depth) {
    CharacterSet set;
    do {
      if (AtSet()) {
        HEARTH_ASSIGN(const CharacterSet inner, Set(depth));
        set.Add(inner);
        continue;
      }
      HEARTH_ASSIGN(const char32_t first, Character());
      set.members += Spell(first);
      if (!At("-") || At("]", 1) || rest_.starts_with("-&&")) continue;
      Take("-");
      if (AtSet()) return Refuse("a range that ends in a class");
      HEARTH_ASSIGN(const char32_t last, Character());
      set.members += "-" + Spell(last);
    } while (!At("]") && !rest_.starts_with("&&"));
    return set;
  }

  Result<char32_t> Character() {
    if (rest_.empty() || rest_ == "\\") return Refuse("an unfinished class or escape");
    HEARTH_ASSIGN(const char32_t code, At("\\") ? Escape() : Plain());
    if (!caseless_ || code < 0x80 || !HasCase(code)) return code;
    return Refuse(fmt::format("{} without regard to case", ToUtf8(code)));
  }

  Result<char32_t> Plain() {
    const Utf8Character character = CharacterAt(rest_, 0);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  Result<char32_t> Escape() {
    constexpr std::string_view kLetters = "aefnrtv";
    constexpr std::string_view kMeanings = "\a\x1B\f\n\r\t\v";
    if (const size_t index = kLetters.find(rest_[1]); index != std::string_view::npos) {
      rest_.remove_prefix(2);
      return static_cast<char32_t>(kMeanings[index]);
    }
    if (!std::isalnum(static_cast<unsigned char>(rest_[1]))) {
      Take("\\");
      return Plain();
    }
    if (!At("xu", 1)) return RefuseNext(2);
    const bool braced = rest_.starts_with("\\x{");
    const bool is_byte = !braced && At("x", 1);
    const std::string_view digits =
        braced ? rest_.substr(3, rest_.find('}') - 3) : rest_.substr(2, is_byte ? 2 : 4);
    const size_t size = std::min(digits.size() + (braced ? 4 : 2), rest_.size());
    uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    // \xE9 is one byte of a character's UTF-8, not the character U+00E9.
    if (error != std::errc() || end != digits.end() || code > (is_byte ? 0x7F : 0x10FFFF)) {
      return RefuseNext(size);
    }
    rest_.remove_prefix(size);
    return static_cast<char32_t>(code);
  }

  std::string_view pattern_;
  std::string_view rest_;
  bool caseless_ = false;
};

}  // namespace

Result<std::string> TranslatePattern(std::string_view pattern) { return Translator(pattern).Run(); }

std::string LiteralPattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::ispunct(static_cast<unsigned char>(byte))) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

}  // namespace hearth
