#include "engine/text/text_steps.h"

#include <utility>

#include "engine/text/byte_alphabet.h"
#include "engine/text/character_map.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

using text_format::SplitBehavior;
using text_format::StepKind;

// Room for every space to become a three-byte U+2581, with some to spare.
constexpr size_t kMaxNormalizedBytes = 4 * kMaxTextBytes;

Status CheckGrowth(const MarkedText& text) {
  if (text.size() <= kMaxNormalizedBytes) return {};
  return Fail(ErrorCode::kResourceExhausted, "normalizing grows the text past {} bytes",
              kMaxNormalizedBytes);
}

bool IsAscii(char byte) { return (byte & 0x80) == 0; }

// No ASCII character combines with what precedes it, so each run of other characters is normalized
// alone, with the one character before it.
Result<MarkedText> NormalizeForm(const MarkedText& input, bool compose, bool compatibility) {
  const std::string_view text = input.text();
  MarkedText output;
  size_t done = 0;
  for (size_t run = 0; run < text.size(); ++run) {
    if (IsAscii(text[run])) continue;
    size_t end = run;
    while (end < text.size() && !IsAscii(text[end])) ++end;
    const size_t begin = run == 0 ? 0 : run - 1;
    const std::string_view source = text.substr(begin, end - begin);
    const std::string normal = NormalizeUnicode(source, compose, compatibility);
    if (normal != source) {
      const size_t kept = begin < run && normal[0] == source[0] ? 1 : 0;
      output.Append(input, done, begin + kept);
      output.Append(std::string_view{normal}.substr(kept), input.AnyMarked(begin + kept, end));
      HEARTH_TRY(CheckGrowth(output));
      done = end;
    }
    run = end;
  }
  output.Append(input, done, text.size());
  return output;
}

MarkedText Lowercase(const MarkedText& input) {
  MarkedText output;
  for (size_t offset = 0; offset < input.size();) {
    const Utf8Character character = CharacterAt(input.text(), offset);
    output.Append(ToLower(character.code), input.AnyMarked(offset, offset + 1));
    offset += character.size;
  }
  return output;
}

// As in `tokenizers`, a short grapheme is looked up whole, and all of it is replaced even if the
// key is only its start. The characters of any other grapheme are looked up one by one.
Result<MarkedText> MapCharacters(const MarkedText& input, const CharacterMap& map) {
  constexpr size_t kLongestWholeGrapheme = 5;
  const std::string_view text = input.text();
  MarkedText output;
  const auto replace = [&](size_t begin, size_t end) {
    const std::optional<std::string_view> found = map.Find(text.substr(begin, end - begin));
    if (found) output.Append(*found, input.AnyMarked(begin, end));
    return found.has_value();
  };
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = EndOfGrapheme(text, begin);
    if (end - begin <= kLongestWholeGrapheme && replace(begin, end)) begin = end;
    while (begin < end) {
      const size_t next = begin + CharacterAt(text, begin).size;
      if (!replace(begin, next)) output.Append(input, begin, next);
      HEARTH_TRY(CheckGrowth(output));
      begin = next;
    }
    HEARTH_TRY(CheckGrowth(output));
  }
  return output;
}

// Only pre-tokenizers do this, and they have no marks to keep.
Result<MarkedText> SpellBytes(std::string_view bytes) {
  MarkedText output;
  for (const unsigned char byte : bytes) output.Append(ToUtf8(kCharacterOfByte[byte]));
  HEARTH_TRY(CheckGrowth(output));
  return output;
}

Result<MarkedText> Replace(const MarkedText& input, const Regex& regex, std::string_view with,
                           bool& is_first) {
  MarkedText output;
  size_t done = 0;
  HEARTH_TRY(regex.ForEachMatch(input.text(), [&](size_t begin, size_t end) {
    // In `tokenizers`, a replacement comes of the last character that it replaces.
    if (begin == 0 && end > 0 && (with.empty() || CharacterAt(input.text(), 0).size < end)) {
      is_first = false;
    }
    output.Append(input, done, begin);
    output.Append(with, input.AnyMarked(begin, end));
    done = end;
    return CheckGrowth(output);
  }));
  output.Append(input, done, input.size());
  return output;
}

// Whether two neighbouring segments, each a delimiter or not, end up in one piece.
bool Joins(SplitBehavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case SplitBehavior::MergedWithPrevious: return right_is_delimiter && !left_is_delimiter;
    case SplitBehavior::MergedWithNext: return left_is_delimiter && !right_is_delimiter;
    case SplitBehavior::Contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

}  // namespace

Result<TextSteps> TextSteps::Create(std::span<const TextStep> steps) {
  if (steps.size() > kMaxTextSteps) {
    return Fail(ErrorCode::kResourceExhausted, "the tokenizer has {} steps; the limit is {}",
                steps.size(), kMaxTextSteps);
  }
  TextSteps result;
  for (const TextStep& step : steps) {
    if (step.kind > StepKind::MAX || step.behavior > SplitBehavior::MAX ||
        !IsValidUtf8(step.text)) {
      return Fail(ErrorCode::kBadFile, "a step of the tokenizer is damaged");
    }
    if (step.kind == StepKind::MapCharacters) HEARTH_TRY(CharacterMap::Check(step.character_map));
    result.steps_.push_back({step, {}});
    if (step.kind == StepKind::Replace || step.kind == StepKind::Split) {
      HEARTH_ASSIGN(result.steps_.back().regex, Regex::Compile(step.pattern));
    }
  }
  return result;
}

Result<MarkedText> TextSteps::Normalize(MarkedText text, bool& is_first) const {
  for (const Step& step : steps_) {
    HEARTH_ASSIGN(text, Rewrite(step, std::move(text), is_first));
  }
  return text;
}

Result<MarkedText> TextSteps::Rewrite(const Step& step, MarkedText text, bool& is_first) {
  if (text.empty()) return text;
  switch (step.kind) {
    case StepKind::Nfc: return NormalizeForm(text, true, false);
    case StepKind::Nfd: return NormalizeForm(text, false, false);
    case StepKind::Nfkc: return NormalizeForm(text, true, true);
    case StepKind::Nfkd: return NormalizeForm(text, false, true);
    case StepKind::Lowercase: return Lowercase(text);
    case StepKind::Replace: return Replace(text, step.regex, step.text, is_first);
    case StepKind::SpellBytes: return SpellBytes(text.text());
    case StepKind::MapCharacters: return MapCharacters(text, CharacterMap(step.character_map));
    case StepKind::EnsureFirstPrefix:
      if (!is_first) return text;
      [[fallthrough]];
    case StepKind::EnsurePrefix:
      if (text.text().starts_with(step.text)) return text;
      [[fallthrough]];
    case StepKind::Prepend: {
      MarkedText prefixed(step.text);
      prefixed.Append(text);
      return prefixed;
    }
    case StepKind::Split: break;
  }
  return Fail(ErrorCode::kBadFile, "the tokenizer is damaged: a normalizer splits");
}

Status TextSteps::RunFrom(size_t index, std::string_view text, bool is_first,
                          const WordSink& sink) const {
  if (text.empty()) return {};
  if (index == steps_.size()) {
    sink(text);
    return {};
  }
  if (steps_[index].kind == StepKind::Split) return Split(index, text, is_first, sink);
  HEARTH_ASSIGN(const MarkedText rewritten, Rewrite(steps_[index], MarkedText(text), is_first));
  return RunFrom(index + 1, rewritten.text(), is_first, sink);
}

Status TextSteps::Split(size_t index, std::string_view text, bool is_first,
                        const WordSink& sink) const {
  const Step& step = steps_[index];
  size_t piece_begin = 0;
  size_t piece_end = 0;
  bool ends_in_delimiter = false;
  const auto flush = [&]() -> Status {
    const size_t begin = std::exchange(piece_begin, piece_end);
    if (step.behavior == SplitBehavior::Removed && ends_in_delimiter) return {};
    return RunFrom(index + 1, text.substr(begin, piece_end - begin), is_first && begin == 0, sink);
  };
  const auto add_segment = [&](size_t end, bool is_match) -> Status {
    const bool is_delimiter = is_match != step.invert;
    if (!Joins(step.behavior, ends_in_delimiter, is_delimiter)) HEARTH_TRY(flush());
    piece_end = end;
    ends_in_delimiter = is_delimiter;
    return {};
  };
  HEARTH_TRY(step.regex.ForEachMatch(text, [&](size_t begin, size_t end) -> Status {
    if (begin > piece_end) HEARTH_TRY(add_segment(begin, false));
    return add_segment(end, true);
  }));
  if (piece_end < text.size()) HEARTH_TRY(add_segment(text.size(), false));
  return flush();
}

}  // namespace hearth
