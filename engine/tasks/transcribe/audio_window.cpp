#include "engine/tasks/transcribe/audio_window.h"

#include <algorithm>
#include <cmath>

#include "engine/tasks/generate/sampler.h"
#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

// Each retry after a loop raises the temperature by this step, up to 1.
constexpr int kRetries = 5;
constexpr float kTemperatureStep = 1.0f / kRetries;

// OpenAI's own transcriber drops an audio window if "no speech" is likelier than this and the mean
// log probability is below -1. Hearth tests the product of the two, since words made up for noise
// may be far past one threshold and just short of the other.
constexpr float kNoSpeechProbability = 0.6f;

// Even for noise that the model takes for words, "no speech" is likelier than this.
constexpr float kSureSpeechProbability = 0.3f;

}  // namespace

AudioWindow::AudioWindow(const SpeechModel& model, WindowTask task, std::span<const float> samples,
                         bool closes, const OpContext& context, PagePool& pages)
    : model_(model),
      ids_(model.info.tokens),
      task_(std::move(task)),
      bounds_{static_cast<int>(samples.size()), closes},
      loudness_(samples),
      context_(context),
      pages_(pages),
      chooser_(model.info, *context.kernels) {
  // Only timestamps can say where the next audio window starts.
  task_.timestamps = task_.timestamps || !closes;
}

Result<std::unique_ptr<AudioWindow>> AudioWindow::Start(const SpeechModel& model, WindowTask task,
                                                        std::span<const float> samples, bool closes,
                                                        const OpContext& context, PagePool& pages) {
  std::unique_ptr<AudioWindow> window(
      new AudioWindow(model, std::move(task), samples, closes, context, pages));
  if (window->loudness_.silent()) {
    window->result_ = {.advance = window->bounds_.samples};
    return window;
  }
  HEARTH_ASSIGN(Tensor features, LogMelFeatures(samples, model.info.mel_bins, context));
  const NamedTensor input{model.encoder->inputs[0].name, std::move(features)};
  HEARTH_ASSIGN(window->encoding_, GenericRun::Start(*model.encoder, context, {&input, 1}));
  return window;
}

Status AudioWindow::Step() {
  if (encoding_) return Encode();
  if (prepared_) return no_speech_ ? Decode() : Listen();
  HEARTH_ASSIGN(prepared_, decoder_->Prepare());
  return {};
}

Status AudioWindow::Encode() {
  if (!encoding_->done()) return encoding_->Step();
  HEARTH_ASSIGN(const auto outputs, encoding_->Outputs());
  encoding_.reset();
  HEARTH_ASSIGN(decoder_, CreateWindowDecoder(model_, outputs[0].tensor, context_, pages_));
  return {};
}

// The start token alone says whether there is speech, and in which language.
Status AudioWindow::Listen() {
  HEARTH_ASSIGN(const std::span<float> logits, decoder_->Feed({&ids_.start, 1}));
  fed_ = 1;
  no_speech_ = chooser_.NoSpeechProbability(logits);
  if (*no_speech_ > kNoSpeechProbability && loudness_.steady()) {
    result_ = {.advance = bounds_.samples};
    return {};
  }
  if (task_.language == nullptr && !model_.info.languages.empty()) {
    task_.language = &chooser_.LikeliestLanguage(logits);
  }
  Prompt();
  return {};
}

void AudioWindow::Prompt() {
  unfed_.clear();
  if (fed_ > 1 || !task_.prompt.empty() || model_.info.languages.empty()) {
    decoder_->Restart();
    fed_ = 0;
    if (!task_.prompt.empty()) unfed_.push_back(ids_.previous);
    unfed_.insert(unfed_.end(), task_.prompt.begin(), task_.prompt.end());
    unfed_.push_back(ids_.start);
  }
  if (task_.language != nullptr) {
    unfed_.push_back(task_.language->token);
    unfed_.push_back(task_.translate ? ids_.translate : ids_.transcribe);
  }
  if (!task_.timestamps) unfed_.push_back(ids_.no_timestamps);
  tokens_.assign(fed_, ids_.start);
  tokens_.insert(tokens_.end(), unfed_.begin(), unfed_.end());
  const int prompt_tokens = static_cast<int>(tokens_.size());
  final_length_ = FinalLength(prompt_tokens);
  const GenerationDefaults& defaults = model_.generation.defaults;
  processor_.emplace(defaults.rules, defaults.sampling.repetition_penalty, std::vector{ids_.end},
                     LogitProcessor::Lengths{prompt_tokens, final_length_});
  chosen_.clear();
  log_probability_ = 0;
}

// For Whisper, transformers counts max_length without the prompt too.
int AudioWindow::FinalLength(int prompt_tokens) const {
  const GenerationDefaults& defaults = model_.generation.defaults;
  const int most = defaults.max_new_tokens > 0 ? defaults.max_new_tokens : defaults.max_length;
  // The last token is not fed.
  const int room = model_.generation.context_length + 1 - prompt_tokens;
  return prompt_tokens + (most > 0 ? std::min(most, room) : room);
}

Status AudioWindow::Decode() {
  const int count = std::min(kMostFedTokens, static_cast<int>(unfed_.size()));
  HEARTH_ASSIGN(const std::span<float> logits, decoder_->Feed(std::span(unfed_).first(count)));
  fed_ += count;
  unfed_.erase(unfed_.begin(), unfed_.begin() + count);
  if (!unfed_.empty()) return {};
  processor_->Apply(tokens_, logits);
  HEARTH_ASSIGN(const auto choice, chooser_.Choose(logits, chosen_, task_.timestamps,
                                                   static_cast<float>(attempt_) * kTemperatureStep,
                                                   RandomDraw(attempt_, chosen_.size())));
  log_probability_ += std::log(choice.probability);
  if (choice.token == ids_.end) {
    Conclude(/*ended=*/true);
    return {};
  }
  chosen_.push_back(choice.token);
  tokens_.push_back(choice.token);
  unfed_ = {choice.token};
  if (std::ssize(tokens_) >= final_length_ || FindLoop(chosen_, ids_)) Conclude(/*ended=*/false);
  return {};
}

bool AudioWindow::HeardNoSpeech() const {
  return confidence_.no_speech_probability * -confidence_.mean_logprob > kNoSpeechProbability;
}

bool AudioWindow::sure_of_speech() const { return no_speech_.value_or(1) < kSureSpeechProbability; }

void AudioWindow::Conclude(bool ended) {
  confidence_ = {static_cast<float>(log_probability_ / static_cast<double>(chosen_.size() + 1)),
                 no_speech_.value_or(0), static_cast<float>(attempt_) * kTemperatureStep};
  if (HeardNoSpeech()) {
    result_ = {.advance = bounds_.samples};
    return;
  }
  const std::optional<size_t> loop = FindLoop(chosen_, ids_);
  chosen_.resize(loop.value_or(chosen_.size()));
  const bool may_retry = !task_.timestamps || (loop && attempt_ < kRetries);
  result_ = Interpret(chosen_, ended, ids_, bounds_, loudness_);
  if (!result_ && !may_retry)
    result_ = Interpret(chosen_, /*ended=*/true, ids_, bounds_, loudness_);
  if (result_) return;
  if (task_.timestamps) ++attempt_;
  task_.timestamps = true;
  Prompt();
}

}  // namespace hearth
