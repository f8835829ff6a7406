#include "engine/tasks/transcribe/words.h"

#include <algorithm>

#include "engine/tasks/transcribe/features.h"
#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr std::string_view kLanguagesWithoutSpaces[] = {"ja", "lo", "my", "th", "yue", "zh"};

// OpenAI's bound on the median length of a word.
constexpr int kLongestUsualWord = kSampleRate * 7 / 10;

// A part of a character counts as a letter.
bool HasLetters(std::string_view text) {
  for (size_t at = 0; at < text.size(); at += CharacterAt(text, at).size) {
    const Utf8Character character = CharacterAt(text, at);
    if (character.state != Utf8Character::kValid || IsWordCharacter(character.code)) return true;
  }
  return false;
}

// The fewest tokens from the start that make whole characters.
size_t CountTokensOfCharacters(std::span<const TimedToken> tokens, const Tokenizer& tokenizer) {
  size_t count = 1;
  for (; count < tokens.size(); ++count) {
    const std::string_view bytes = tokenizer.TokenBytes(tokens[count].token);
    if (bytes.empty() || !IsContinuationByte(bytes[0])) break;
  }
  return count;
}

// The alignment gives a pause to the word that follows it, so a word that starts a segment or a
// sentence is cut to twice the usual length.
void TrimPauses(std::vector<Word>& words) {
  std::vector<int> lengths;
  for (const Word& word : words) {
    if (word.end > word.start) lengths.push_back(word.end - word.start);
  }
  if (lengths.empty()) return;
  std::ranges::sort(lengths);
  const int longest = 2 * std::min(lengths[lengths.size() / 2], kLongestUsualWord);
  bool starts_sentence = true;
  for (Word& word : words) {
    if (starts_sentence) word.start = std::max(word.start, word.end - longest);
    starts_sentence =
        std::ranges::any_of(std::array{".", "?", "!", "。", "？", "！"},
                            [&](const char* stop) { return word.text.ends_with(stop); });
  }
}

}  // namespace

std::vector<Word> JoinWords(std::span<const TimedToken> tokens, const Tokenizer& tokenizer,
                            std::string_view language, int start, int end) {
  const bool has_spaces = std::ranges::count(kLanguagesWithoutSpaces, language) == 0;
  std::vector<Word> words;
  bool has_letters = false;  // Of the last word. Until it has, it is only an opening mark.
  int word_tokens = 0;
  while (!tokens.empty()) {
    const auto part = tokens.first(CountTokensOfCharacters(tokens, tokenizer));
    tokens = tokens.subspan(part.size());
    std::vector<TokenId> ids;
    std::ranges::transform(part, std::back_inserter(ids), &TimedToken::token);
    const std::string text = tokenizer.Decode(ids);
    const bool is_spoken = HasLetters(text);
    if (words.empty() || (has_letters && (text.starts_with(' ') || (is_spoken && !has_spaces)))) {
      words.push_back({"", part.front().start, part.back().end, 0});
      has_letters = false;
      word_tokens = 0;
    }
    Word& word = words.back();
    word.text += text;
    // Punctuation takes the time of a pause, which is no part of the word.
    if (is_spoken && !has_letters) word.start = part.front().start;
    if (is_spoken) word.end = part.back().end;
    has_letters = has_letters || is_spoken;
    for (const TimedToken& token : part)
      word.probability +=
          (token.probability - word.probability) / static_cast<float>(++word_tokens);
  }
  TrimPauses(words);
  for (Word& word : words) {
    word.start = std::clamp(word.start, start, end);
    word.end = std::clamp(word.end, start, end);
  }
  return words;
}

}  // namespace hearth
