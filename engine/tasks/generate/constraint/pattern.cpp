#include "engine/tasks/generate/constraint/pattern.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr int kMaxGroupNesting = 64;

CharSet Only(char32_t code) { return {{code, code}}; }

// Of \d, \w and \s.
CharSet NamedClass(char32_t letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class PatternParser {
 public:
  PatternParser(std::string_view text, Effort& effort) : text_(text), effort_(effort) {}

  Result<PatternNode> ParseAll() {
    HEARTH_ASSIGN(PatternNode pattern, Alternatives(0));
    if (at_ < text_.size()) return Wrong("a ) closes no group");
    return pattern;
  }

 private:
  using Kind = PatternNode::Kind;

  Failure Wrong(std::string_view what) const {
    return Fail(ErrorCode::kInvalidArgument, "{}, at byte {} of the pattern", what, at_);
  }
  Failure Unsupported(std::string_view what) const {
    return Wrong(fmt::format("{} is not implemented", what));
  }

  bool Sees(std::string_view start) const { return text_.substr(at_).starts_with(start); }
  bool Takes(std::string_view start) {
    if (!Sees(start)) return false;
    at_ += start.size();
    return true;
  }
  Result<char32_t> Next() {
    if (at_ == text_.size()) return Wrong("something is missing");
    const Utf8Character character = CharacterAt(text_, at_);
    at_ += character.size;
    return character.code;
  }
  // Takes from `fewest` to `most` digits, or none.
  std::optional<uint32_t> Number(int base, size_t fewest, size_t most) {
    const std::string_view digits = text_.substr(at_, most);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
    if (error != std::errc() || end < digits.begin() + fewest) return std::nullopt;
    at_ += end - digits.begin();
    return number;
  }

  Result<PatternNode> Alternatives(int depth) {
    if (depth > kMaxGroupNesting)
      return Wrong(fmt::format("groups nest deeper than {} levels", kMaxGroupNesting));
    PatternNode choice{Kind::kChoice};
    do {
      PatternNode& sequence = choice.parts.emplace_back(PatternNode{Kind::kSequence});
      while (at_ < text_.size() && !Sees("|") && !Sees(")")) {
        HEARTH_ASSIGN(PatternNode atom, Atom(depth));
        effort_.Spend(8 + atom.characters.size());
        HEARTH_TRY(effort_.Check());
        HEARTH_ASSIGN(sequence.parts.emplace_back(), Repeated(std::move(atom)));
      }
    } while (effort_.Spend(8) && Takes("|"));
    HEARTH_TRY(effort_.Check());
    return choice;
  }

  Result<PatternNode> Repeated(PatternNode atom) {
    PatternNode repeat{.kind = Kind::kRepeat, .most = PatternNode::kUnbounded};
    if (Takes("+")) {
      repeat.least = 1;
    } else if (Takes("?")) {
      repeat.most = 1;
    } else if (!Takes("*") && !TakeBounds(repeat)) {
      return atom;
    }
    if (repeat.least > repeat.most) return Wrong("a repeat's bounds are out of order");
    Takes("?");  // A lazy repeat matches the same texts.
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  // A brace that starts no bounds is an ordinary character.
  bool TakeBounds(PatternNode& repeat) {
    const size_t start = at_;
    if (!Takes("{")) return false;
    const auto count = [&]() -> std::optional<int> {
      const std::optional<uint32_t> number = Number(10, 1, 10);
      if (!number) return std::nullopt;
      return static_cast<int>(std::min<uint32_t>(*number, PatternNode::kUnbounded - 1));
    };
    const std::optional<int> least = count();
    const bool has_comma = Takes(",");
    const std::optional<int> most = has_comma ? count() : least;
    if ((!least && !most) || !Takes("}")) {
      at_ = start;
      return false;
    }
    repeat.least = least.value_or(0);
    repeat.most = most.value_or(PatternNode::kUnbounded);
    return true;
  }

  Result<PatternNode> Atom(int depth) {
    if (Takes("^") || Takes("\\A")) return PatternNode{Kind::kStart};
    if (Takes("$") || Takes("\\z") || Takes("\\Z")) return PatternNode{Kind::kEnd};
    if (Takes("(")) return Group(depth);
    if (Sees("*") || Sees("+") || Sees("?")) return Wrong("there is nothing to repeat");
    if (Sees("\\b") || Sees("\\B")) return Unsupported("a word boundary");
    PatternNode atom{Kind::kCharacter};
    if (Takes(".")) {
      atom.characters = Inverse({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
      return atom;
    }
    HEARTH_ASSIGN(atom.characters, Takes("[") ? Class() : Characters());
    atom.characters = Normalized(std::move(atom.characters));
    return atom;
  }

  Result<PatternNode> Group(int depth) {
    PatternNode group{Takes("?=") ? Kind::kAhead : Takes("?!") ? Kind::kNotAhead : Kind::kSequence};
    if (group.kind == Kind::kSequence) {
      if (Sees("?<=") || Sees("?<!")) return Unsupported("a lookbehind");
      if (Takes("?<") || Takes("?P<")) {
        while (at_ < text_.size() && !Takes(">")) ++at_;
      } else if (!Takes("?:") && Sees("?")) {
        return Unsupported("a group with flags");
      }
    }
    HEARTH_ASSIGN(group.parts.emplace_back(), Alternatives(depth + 1));
    if (!Takes(")")) return Wrong("a group is not closed");
    return group;
  }

  Result<CharSet> Class() {
    const bool is_inverse = Takes("^");
    const auto is_one = [](const CharSet& set) {
      return set.size() == 1 && set[0].first == set[0].second;
    };
    CharSet ranges;
    while (!Takes("]")) {
      if (at_ == text_.size()) return Wrong("a class is not closed");
      if (Sees("[:") && text_.substr(at_, 12).find(":]") != std::string_view::npos)
        return Unsupported("a POSIX class");
      HEARTH_ASSIGN(CharSet item, Characters());
      if (is_one(item) && !Sees("-]") && Takes("-")) {
        HEARTH_ASSIGN(const CharSet last, Characters());
        if (!is_one(last)) {
          item.emplace_back('-', '-');
          item.insert(item.end(), last.begin(), last.end());
        } else if ((item[0].second = last[0].first) < item[0].first) {
          return Wrong("a range is out of order");
        }
      }
      effort_.Spend(item.size());
      HEARTH_TRY(effort_.Check());
      ranges.insert(ranges.end(), item.begin(), item.end());
    }
    return is_inverse ? Inverse(Normalized(std::move(ranges))) : ranges;
  }

  // One character, or an escape.
  Result<CharSet> Characters() {
    const bool is_escape = Takes("\\");
    HEARTH_ASSIGN(const char32_t code, Next());
    if (!is_escape || code > 0x7F || std::isalnum(static_cast<int>(code)) == 0) return Only(code);
    constexpr std::u32string_view kLetters = U"0btnvfr";
    if (const size_t index = kLetters.find(code); index != std::u32string_view::npos)
      return Only(U"\0\b\t\n\v\f\r"[index]);
    switch (code) {
      case 'd':
      case 'w':
      case 's': return NamedClass(code);
      case 'D':
      case 'W':
      case 'S': return Inverse(NamedClass(code - 'A' + 'a'));
      case 'p': return Category();
      case 'P': return Category().map(Inverse);
      case 'c': return Next().map([](char32_t letter) { return Only(letter % 32); });
      case 'x': return CodePoint(2).map(Only);
      case 'u': return CodePoint(4).map(Only);
      default: break;
    }
    if (code == 'k' || code <= '9') return Unsupported("a backreference");
    return Unsupported(fmt::format("the escape \\{}", static_cast<char>(code)));
  }

  Result<char32_t> CodePoint(size_t digits) {
    const bool has_braces = Takes("{");
    const std::optional<uint32_t> code = has_braces ? Number(16, 1, 6) : Number(16, digits, digits);
    if (!code || *code > 0x10FFFF || (has_braces && !Takes("}")))
      return Wrong("an escape lacks its hexadecimal digits");
    const size_t end = at_;
    if (*code >> 10 == 0xD800 >> 10 && Takes("\\u")) {
      const uint32_t low = Number(16, 4, 4).value_or(0);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((*code & 0x3FF) << 10) + (low & 0x3FF);
    }
    at_ = end;
    return *code;
  }

  Result<CharSet> Category() {
    const size_t end = Takes("{") ? text_.find('}', at_) : std::string_view::npos;
    if (end == std::string_view::npos) return Wrong("a property lacks its braces");
    const std::string_view name = text_.substr(at_, end - at_);
    std::optional<CharSet> set = CharactersOfCategory(name);
    if (!set) return Unsupported(fmt::format("the property {:.40}", name));
    at_ = end + 1;
    return std::move(*set);
  }

  std::string_view text_;
  Effort& effort_;
  size_t at_ = 0;
};

}  // namespace

Result<PatternNode> ParsePattern(std::string_view text, Effort& effort) {
  HEARTH_TRY(CheckUtf8(text, "the pattern"));
  return PatternParser(text, effort).ParseAll();
}

std::string EscapedForPattern(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (std::ispunct(static_cast<uint8_t>(byte)) != 0) escaped += '\\';
    escaped += byte;
  }
  return escaped;
}

}  // namespace hearth
