#include "engine/tasks/speak/sentences.h"

#include <algorithm>
#include <utility>

#include "engine/tasks/speak/punctuation.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr char32_t kByteOrderMark = 0xFEFF;

// Only those that a capital usually follows: before a small letter, no full stop ends a sentence.
constexpr std::string_view kAbbreviations[] = {
    "Capt", "Col", "Dr",  "Fr", "Gen", "Hr", "Lt",  "Mlle", "Mme", "Mr",  "Mrs", "Ms", "Mt",
    "Prof", "Rev", "Sgt", "Sr", "Sra", "St", "bzw", "cf",   "d.h", "e.g", "i.e", "vs", "z"};
constexpr std::string_view kAbbreviationsBeforeNumber[] = {"Fig", "No", "Nr", "Vol", "approx",
                                                           "ca",  "no", "p",  "pp"};

enum class Verdict { kEnds, kGoesOn, kNeedsMore };

bool IsBlank(char32_t code) { return IsWhiteSpace(code) || code == kByteOrderMark; }
bool IsDigit(char letter) { return letter >= '0' && letter <= '9'; }

size_t SkipBlanks(std::string_view text, size_t at) {
  while (at < text.size() && IsBlank(CharacterAt(text, at).code)) at += CharacterAt(text, at).size;
  return at;
}

// The letters, digits and inner full stops that `text` ends with.
std::string_view LastWord(std::string_view text) {
  size_t start = text.size();
  while (start > 0) {
    const size_t before = PreviousCharacter(text, start);
    if (text[before] != '.' && !IsWordCharacter(CharacterAt(text, before).code)) break;
    start = before;
  }
  return text.substr(start);
}

// `before` is the sentence up to a full stop, and `after` starts with the next word.
bool IsFullStop(std::string_view before, std::string_view after) {
  if (GeneralCategory(CharacterAt(after, 0).code) == "Ll") return false;
  const std::string_view word = LastWord(before);
  if (word.empty()) return true;
  const bool numbers_a_list =
      word == before && word.size() <= 2 && std::ranges::all_of(word, IsDigit);
  if (before.substr(0, before.size() - word.size()).ends_with("°")) return true;
  // As in "J. Smith" and "U.S. Army".
  const std::string_view part = word.substr(word.rfind('.') + 1);
  const bool is_initial = CountCharacters(part) == 1 && word != "I" &&
                          GeneralCategory(CharacterAt(part, 0).code) == "Lu";
  return !numbers_a_list && !is_initial && std::ranges::count(kAbbreviations, word) == 0 &&
         !(IsDigit(after[0]) && std::ranges::count(kAbbreviationsBeforeNumber, word) > 0);
}

// For the marks from `at` to `end`, of which the first may end a sentence.
Verdict JudgeMarks(std::string_view text, size_t at, size_t end) {
  if (end == text.size()) return Verdict::kNeedsMore;
  const Mark& mark = *FindMark(CharacterAt(text, at).code);
  const size_t next = SkipBlanks(text, end);
  if (mark.needs_space && next == end) return Verdict::kGoesOn;
  // As in "etc., and".
  if (text[end - 1] == ',' || text[end - 1] == ';' || text[end - 1] == ':') return Verdict::kGoesOn;
  if (mark.code != '.') return Verdict::kEnds;
  if (next == text.size()) return Verdict::kNeedsMore;
  return IsFullStop(text.substr(0, at), text.substr(next)) ? Verdict::kEnds : Verdict::kGoesOn;
}

// Text may be wrapped, so a line ends a sentence only before an empty line, a heading or an item of
// a list. `rest` starts with the line feed.
Verdict JudgeLineEnd(std::string_view rest) {
  size_t at = 1;
  for (; at < rest.size() && IsBlank(CharacterAt(rest, at).code);
       at += CharacterAt(rest, at).size) {
    if (rest[at] == '\n') return Verdict::kEnds;
  }
  const std::string_view line = rest.substr(at);
  const size_t digits = std::min(line.find_first_not_of("0123456789"), line.size());
  if (digits == line.size()) return Verdict::kNeedsMore;
  const Utf8Character sign = CharacterAt(line, digits);
  if (digits == 0 && sign.code == '#') return Verdict::kEnds;
  const std::u32string_view signs = digits == 0 ? U"-*•" : digits <= 2 ? U".)" : U"";
  if (signs.find(sign.code) == std::string::npos) return Verdict::kGoesOn;
  if (digits + sign.size == line.size()) return Verdict::kNeedsMore;
  return line[digits + sign.size] == ' ' ? Verdict::kEnds : Verdict::kGoesOn;
}

// The length of the first sentence, or nothing if its end is not yet certain.
std::optional<size_t> FindEnd(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = CharacterAt(text, at);
    const Mark* mark = FindMark(character.code);
    const bool is_stop = mark != nullptr && mark->ends_sentence;
    const size_t end = is_stop ? EndOfMarks(text, at) : at + character.size;
    const Verdict verdict = is_stop                  ? JudgeMarks(text, at, end)
                            : character.code == '\n' ? JudgeLineEnd(text.substr(at))
                                                     : Verdict::kGoesOn;
    if (verdict == Verdict::kEnds) return end;
    if (verdict == Verdict::kNeedsMore) break;
    at = end;
  }
  return std::nullopt;
}

// Where to cut a sentence that is too long: after its last clause, or else after its last word.
size_t FindCut(std::string_view text) {
  size_t clause = 0, word = 0;
  bool after_mark = false;
  for (size_t at = 0; at < text.size(); at += CharacterAt(text, at).size) {
    const Utf8Character character = CharacterAt(text, at);
    const Mark* mark = FindMark(character.code);
    if (IsBlank(character.code)) (after_mark ? clause : word) = at;
    if (mark != nullptr && !mark->needs_space) clause = at + character.size;
    after_mark = mark != nullptr;
  }
  if (clause >= text.size() / 3) return clause;
  return std::max(clause, word) > 0 ? std::max(clause, word) : text.size();
}

}  // namespace

Status SentenceSplitter::Append(std::string_view text, bool last) {
  text_.erase(0, start_);
  checked_ -= start_;
  dropped_ += std::exchange(start_, 0);
  text_ += text;
  checked_ += ValidUtf8Prefix(std::string_view(text_).substr(checked_));
  HEARTH_REQUIRE(checked_ == text_.size() ||
                     (!last && CharacterAt(text_, checked_).state == Utf8Character::kIncomplete),
                 "the text is not valid UTF-8 at byte {}", dropped_ + checked_);
  ended_ = last;
  return {};
}

std::optional<std::string> SentenceSplitter::Next() {
  std::string_view text = std::string_view(text_).substr(0, checked_);
  start_ = SkipBlanks(text, start_);
  text.remove_prefix(start_);
  if (text.empty()) return std::nullopt;
  const bool is_long = text.size() > kMaxSentenceBytes;
  if (is_long) text = text.substr(0, PreviousCharacter(text, kMaxSentenceBytes + 1));
  std::optional<size_t> end = FindEnd(text);
  if (!end && !is_long && !ended_) return std::nullopt;
  if (!end) end = is_long ? FindCut(text) : text.size();
  start_ += *end;
  text = text.substr(0, *end);
  while (IsBlank(CharacterAt(text, PreviousCharacter(text, text.size())).code))
    text = text.substr(0, PreviousCharacter(text, text.size()));
  return std::string(text);
}

}  // namespace hearth
