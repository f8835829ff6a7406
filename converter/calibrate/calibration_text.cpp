#include "converter/calibrate/calibration_text.h"

#include <algorithm>

#include "engine/tasks/generate/sampler.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// The texts that are sampled together have at most this much KV cache, and this many rows a step.
constexpr uint64_t kSampledKvBytes = 1200 << 20;
constexpr uint64_t kMostSampledTexts = 64;

// A text's first token is drawn from these ids, which most tokenizers give to common words.
constexpr int kCommonIds = 8000;

// One text in this many starts as a chat does.
constexpr int kChatEvery = 4;

// What a chat has before the user's first word. Empty without a template that takes such a chat.
std::vector<TokenId> ChatOpening(const TextModel& text) {
  auto one = text.EncodeChat({{{"user", "A"}}}, {}), other = text.EncodeChat({{{"user", "B"}}}, {});
  if (!one || !other) return {};
  return {one->begin(), std::ranges::mismatch(*one, *other).in1};
}

Texts Openings(const Model& model, int count, int length) {
  std::vector<TokenId> plain, chat;
  if (model.text() != nullptr) {
    plain = model.text()->EncodeText("", /*starts_sequence=*/true).value_or(plain);
    chat = ChatOpening(*model.text());
  }
  const int vocabulary = model.info().vocabulary_size;
  const auto is_usable = [&](const std::vector<TokenId>& tokens) {
    return !tokens.empty() && std::ssize(tokens) < length / 2 &&
           std::ranges::max(tokens) < vocabulary;
  };
  Texts texts(count);
  for (int index = 0; index < count; ++index) {
    if (index % kChatEvery == 1 && is_usable(chat)) {
      texts[index] = chat;
      continue;
    }
    if (is_usable(plain)) texts[index] = plain;
    texts[index].push_back(
        static_cast<TokenId>(RandomDraw(index, 0) * std::min(vocabulary, kCommonIds)));
  }
  return texts;
}

}  // namespace

Result<Texts> SampleTexts(const std::shared_ptr<const Model>& model, int count, int length,
                          ThreadPool& threads, const std::function<void(double)>& progress) {
  const SequenceLayout layout = model->Layout(model->info().kv_type);
  const int most = static_cast<int>(
      std::clamp<uint64_t>(kSampledKvBytes / layout.MostBytes(length, 1), 1, kMostSampledTexts));
  const int batch = CeilDiv(count, CeilDiv(count, most));
  HEARTH_ASSIGN(const auto decoder,
                CreateDecoder(model, threads, {.step_rows = batch, .logit_rows = batch}));
  const size_t vocabulary = model->info().vocabulary_size;
  Texts texts = Openings(*model, count, length);
  PagePool pages;
  Sampler sampler;
  for (int first = 0; first < count; first += batch) {
    const int size = std::min(batch, count - first);
    std::vector<KvSequence> sequences(size, KvSequence(pages, layout));
    for (int position = 0; position + 1 < length; ++position) {
      std::vector<StepEntry> entries(size);
      for (int at = 0; at < size; ++at)
        entries[at] = {&sequences[at], {&texts[first + at][position], 1}, 1};
      HEARTH_ASSIGN(const std::span<float> logits, decoder->Step(entries));
      for (int at = 0; at < size; ++at) {
        std::vector<TokenId>& text = texts[first + at];
        if (std::ssize(text) > position + 1) continue;
        HEARTH_ASSIGN(text.emplace_back(),
                      sampler.Sample(logits.subspan(at * vocabulary, vocabulary),
                                     {.temperature = 1}, RandomDraw(first + at, position + 1)));
      }
      progress((first + size * (position + 1.0) / length) / count);
    }
  }
  return texts;
}

Result<Texts> CutText(const TextModel& tokenizer, std::string_view text, int count, int length) {
  HEARTH_ASSIGN(const auto tokens, tokenizer.EncodeText(text, /*starts_sequence=*/false));
  HEARTH_ASSIGN(auto opening, tokenizer.EncodeText("", /*starts_sequence=*/true));
  if (std::ssize(opening) >= length) opening.clear();
  const size_t piece = length - opening.size();
  const size_t step = std::max(piece, tokens.size() / count);
  Texts texts;
  for (size_t at = 0; at < tokens.size() && std::ssize(texts) < count; at += step) {
    std::ranges::copy(std::span(tokens).subspan(at, std::min(piece, tokens.size() - at)),
                      std::back_inserter(texts.emplace_back(opening)));
  }
  return texts;
}

}  // namespace hearth
