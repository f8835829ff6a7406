#include "engine/tasks/transcribe/transcription.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "engine/tasks/generate/sampler.h"
#include "engine/tasks/transcribe/features.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// Only its last tokens count anyway.
constexpr size_t kMaxPromptBytes = 64 << 10;

// The encoder's peak memory, in multiples of its output's size: the input and output of an
// activation, each four times as wide, and a few more tensors.
constexpr int kPositionsAtOnce = 12;

double SecondsOf(int64_t samples) { return static_cast<double>(samples) / kSampleRate; }

Result<const Language*> FindLanguage(const SpeechInfo& info, const std::string& given) {
  std::string code = given.substr(0, given.find_first_of("-_"));
  for (char& letter : code) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (given.empty() || code == "auto" || (info.languages.empty() && code == "en")) return nullptr;
  std::vector<std::string_view> codes;
  for (const Language& language : info.languages) {
    if (language.code == code) return &language;
    codes.push_back(language.code);
  }
  HEARTH_REQUIRE(!codes.empty(), "the model knows only English");
  std::ranges::sort(codes);
  return Fail(ErrorCode::kInvalidArgument, "the model has no language '{:.40}'; it has {}", given,
              fmt::join(codes, " "));
}

Result<std::vector<TokenId>> EncodePrompt(const Model& model, std::string_view prompt) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = prompt.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  const SpeechModel& speech = *model.speech();
  HEARTH_REQUIRE(speech.fused || !SlotsOf(speech.step->inputs, speech.step->values),
                 "the model's decoder has a fixed length, and takes no initial prompt");
  HEARTH_REQUIRE(prompt.size() <= kMaxPromptBytes,
                 "the prompt is longer than the limit of {} bytes", kMaxPromptBytes);
  const std::string text =
      " " + std::string(prompt.substr(first, prompt.find_last_not_of(kSpace) + 1 - first));
  std::vector<TokenId> tokens;
  // Timestamps are not special tokens, so marking the text does not keep them from matching.
  // Splitting it does.
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = std::min(text.find("<|", start), text.size() - 1) + 1;
    HEARTH_ASSIGN(const auto piece, model.text()->tokenizer().Encode(
                                        MarkedText(text.substr(start, end - start), true)));
    tokens.insert(tokens.end(), piece.begin(), piece.end());
  }
  const ptrdiff_t most = speech.generation.context_length / 2 - 1;
  tokens.erase(tokens.begin(), tokens.end() - std::min(most, std::ssize(tokens)));
  return tokens;
}

}  // namespace

Result<Transcription> Transcription::Start(std::shared_ptr<const Model> model,
                                           const TranscriptionOptions& options, PagePool& pages) {
  HEARTH_TRY(model->CheckDoes(Task::kTranscribe));
  if (options.words) HEARTH_TRY(CheckTimesWords(*model->speech()));
  const SpeechInfo& info = model->speech()->info;
  const GenerationInfo& generation = model->speech()->generation;
  HEARTH_TRY(CheckLogitRules(generation.defaults.rules, generation.vocabulary_size));
  HEARTH_TRY(CheckSamplingOptions(generation.defaults.sampling));
  HEARTH_REQUIRE(!options.translate || !info.languages.empty(),
                 "the model knows only English, and does not translate");
  WindowTask task{.translate = options.translate || info.translates,
                  .timestamps = options.timestamps,
                  .words = options.words};
  HEARTH_ASSIGN(task.language,
                FindLanguage(info, options.language.empty() ? info.language : options.language));
  HEARTH_ASSIGN(task.prompt, EncodePrompt(*model, options.prompt));
  Transcription transcription(std::move(model), options.live, pages);
  transcription.task_ = std::move(task);
  return transcription;
}

size_t Transcription::room() const {
  // The next audio window fills while one is being transcribed.
  constexpr size_t kKept = size_t{2} * kWindowSamples;
  return kKept - std::min(kKept, samples_.size());
}

void Transcription::Append(std::span<const float> samples) {
  samples_.insert(samples_.end(), samples.begin(), samples.end());
  FindPause();
}

std::vector<float> Transcription::FirstWindow() const {
  return AtUnitScale(std::span(samples_).first(std::min<size_t>(samples_.size(), kWindowSamples)));
}

void Transcription::FindPause() {
  if (live_) pause_ = Loudness(FirstWindow()).LastPause();
}

bool Transcription::ready() const {
  return window_ || pause_ || samples_.size() > (ended_ ? 0 : kWindowSamples);
}

WindowBounds Transcription::NextBounds(std::span<const float> window) const {
  WindowBounds bounds{static_cast<int>(window.size()), ended_ && samples_.size() <= kWindowSamples};
  if (const auto cut = shortened_ ? shortened_ : pause_; cut && !bounds.closes)
    bounds = {*cut, true};
  // The model expects speech within a second, and would misplace any that came much later.
  while (const auto quiet = Loudness(window.first(bounds.samples)).QuietStart()) {
    bounds = {*quiet, true};
  }
  return bounds;
}

Status Transcription::Step(const OpContext& context) {
  if (window_) {
    HEARTH_TRY(window_->Step());
  } else {
    const std::vector<float> window = FirstWindow();
    const auto [samples, closes] = NextBounds(window);
    const std::span audio = std::span(window).first(samples);
    task_.is_faint = Loudness(audio).IsFaintBeside(Loudness(window));
    HEARTH_ASSIGN(window_, AudioWindow::Start(model_, task_, audio, closes, context, *pages_));
  }
  if (!window_->done()) return {};
  task_.may_be_short = !window_->doubted();
  window_->doubted() ? DropWindow() : Accept(window_->result());
  return {};
}

void Transcription::Accept(const WindowResult& result) {
  const Tokenizer& tokenizer = model_->text()->tokenizer();
  std::span<const TimedToken> untaken = window_->timed_tokens();
  for (const auto& [start, end, tokens] : result.segments) {
    const std::span<const TimedToken> timed = untaken.first(task_.words ? tokens.size() : 0);
    untaken = untaken.subspan(timed.size());
    std::string text = tokenizer.Decode(tokens);
    if (text.find_first_not_of(' ') == std::string::npos) continue;
    segments_.push_back({SecondsOf(passed_samples_ + start), SecondsOf(passed_samples_ + end),
                         std::move(text), tokens, SecondsOf(passed_samples_),
                         window_->confidence()});
    heard_language_ = window_->language();
    if (window_->sure_of_speech()) task_.language = heard_language_;
    segments_.back().words = JoinWords(timed, tokenizer, language(), start, end);
  }
  samples_.erase(samples_.begin(), samples_.begin() + result.advance);
  passed_samples_ += result.advance;
  shortened_ = result.shortened;
  window_.reset();
  FindPause();
}

double Transcription::transcribed_seconds() const { return SecondsOf(passed_samples_); }

std::string Transcription::language() const {
  if (task_.language != nullptr) return task_.language->code;
  if (heard_language_ != nullptr) return heard_language_->code;
  return model_->speech()->info.languages.empty() ? "en" : "";
}

uint64_t WindowBytes(const SpeechModel& model) {
  return WindowPageBytes(model) +
         uint64_t{kPositionsAtOnce} * kEncoderPositions * model.info.state_width * sizeof(float);
}

}  // namespace hearth
