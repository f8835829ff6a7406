#include "engine/tasks/speak/phonemes.h"

#include <algorithm>

#include "engine/tasks/speak/espeak.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

// Digits and symbols can give ten times the phonemes of ordinary text. Piper's limit is twice
// Kokoro's, because it pads each phoneme.
size_t MostIds(const Voice& voice) {
  return size_t{kStylesPerSpeaker - 1} * (voice.kind == VoiceKind::kPiper ? 2 : 1);
}

struct Symbol {
  const PhonemeIds* ids;
  char32_t first;
};

// Takes the longest symbol that fits. A voice that reads characters may know only small letters.
std::vector<Symbol> FindSymbols(const Voice& voice, std::string_view text) {
  std::vector<Symbol> symbols;
  while (!text.empty()) {
    const Utf8Character first = CharacterAt(text, 0);
    auto found = voice.symbols.end();
    size_t size = std::min(text.size(), kMaxSymbolBytes);
    for (; size > first.size; --size) {
      if (size < text.size() && IsContinuationByte(text[size])) continue;
      if (found = voice.symbols.find(text.substr(0, size)); found != voice.symbols.end()) break;
    }
    if (size == first.size) found = voice.symbols.find(text.substr(0, size));
    if (found == voice.symbols.end())
      found = voice.symbols.find(IsWhiteSpace(first.code) ? " " : ToLower(first.code));
    if (found != voice.symbols.end()) symbols.push_back({&found->second, first.code});
    text.remove_prefix(size);
  }
  return symbols;
}

// How many symbols go into the next utterance: all, or else whole words if there are any.
size_t CountFitting(std::span<const Symbol> symbols, size_t most_ids) {
  size_t ids = 0, words_end = 0;
  for (size_t count = 0; count < symbols.size(); ++count) {
    ids += symbols[count].ids->size();
    if (ids > most_ids) return words_end > 0 ? words_end : count;
    if (symbols[count].first == ' ') words_end = count + 1;
  }
  return symbols.size();
}

}  // namespace

std::vector<Utterance> ToUtterances(const Voice& voice, std::string_view phonemes) {
  const std::vector<Symbol> symbols =
      FindSymbols(voice, NormalizeUnicode(phonemes, /*compose=*/false, /*compatibility=*/false));
  std::vector<Utterance> utterances;
  for (std::span<const Symbol> rest = symbols; !rest.empty();) {
    const std::span<const Symbol> part = rest.first(CountFitting(rest, MostIds(voice)));
    rest = rest.subspan(part.size());
    if (std::ranges::none_of(part, IsWordCharacter, &Symbol::first)) continue;
    PhonemeIds& ids = utterances.emplace_back().ids = voice.start_ids;
    for (const Symbol& symbol : part) ids.insert(ids.end(), symbol.ids->begin(), symbol.ids->end());
    ids.insert(ids.end(), voice.end_ids.begin(), voice.end_ids.end());
  }
  return utterances;
}

Result<std::vector<Utterance>> Phonemize(const Voice& voice, const Speaker& speaker,
                                         std::span<const std::string> sentences,
                                         const std::function<bool()>& abandoned) {
  std::vector<std::string> phonemes(sentences.begin(), sentences.end());
  if (!speaker.espeak_voice.empty()) {
    HEARTH_ASSIGN(phonemes, AskEspeak(speaker.espeak_voice, sentences, abandoned));
  }
  std::vector<Utterance> utterances;
  for (size_t index = 0; index < sentences.size(); ++index) {
    std::vector<Utterance> parts = ToUtterances(voice, phonemes[index]);
    if (!parts.empty()) parts[0].text = sentences[index];
    std::ranges::move(parts, std::back_inserter(utterances));
  }
  return utterances;
}

}  // namespace hearth
