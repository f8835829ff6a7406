#include "engine/tasks/transcribe/audio_window.h"

#include <algorithm>
#include <cmath>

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

// OpenAI's threshold for text that the model has guessed.
constexpr float kGuessedLogprob = -1;

// The short encoder's audio must be followed by a little silence, as in a whole audio window.
constexpr int kShortSamples = (kShortLeadingPositions - 16) * kPositionSamples;

// Below this mean log probability, the whole encoder often hears other words than the short one.
constexpr float kShortLogprob = -0.8f;

// SpeechInfo holds the suppressed tokens apart from the other rules.
LogitRules RulesOf(const SpeechModel& speech) {
  LogitRules rules = speech.generation.defaults.rules;
  for (const TokenId id : speech.info.suppressed) rules.sequence_bias.push_back({{id}, kForbidden});
  rules.begin_suppress_tokens = speech.info.suppressed_at_start;
  return rules;
}

}  // namespace

AudioWindow::AudioWindow(std::shared_ptr<const Model> model, WindowTask task,
                         std::span<const float> samples, bool closes, const OpContext& context,
                         PagePool& pages)
    : model_(std::move(model)),
      speech_(*model_->speech()),
      ids_(speech_.info.tokens),
      task_(std::move(task)),
      bounds_{static_cast<int>(samples.size()), closes},
      loudness_(samples),
      is_short_(task_.may_be_short && speech_.short_encoder != nullptr &&
                bounds_.samples <= kShortSamples),
      drops_timestamps_(is_short_ && closes && !task_.timestamps),
      context_(context),
      pages_(pages),
      rules_(speech_.info, *context.kernels) {
  // Only timestamps can say where the next audio window starts, or show that the short encoder has
  // confused the model.
  task_.timestamps = task_.timestamps || !closes || is_short_;
}

Result<std::unique_ptr<AudioWindow>> AudioWindow::Start(std::shared_ptr<const Model> model,
                                                        WindowTask task,
                                                        std::span<const float> samples, bool closes,
                                                        const OpContext& context, PagePool& pages) {
  std::unique_ptr<AudioWindow> window(
      new AudioWindow(std::move(model), std::move(task), samples, closes, context, pages));
  if (window->loudness_.silent()) {
    window->result_ = {.advance = window->bounds_.samples};
    return window;
  }
  const SpeechModel& speech = window->speech_;
  const GenericProgram& encoder = window->is_short_ ? *speech.short_encoder : *speech.encoder;
  HEARTH_ASSIGN(Tensor features, LogMelFeatures(samples, speech.info.mel_bins, context,
                                                window->is_short_ ? kShortFrames : kWindowFrames));
  const NamedTensor input{encoder.inputs[0].name, std::move(features)};
  HEARTH_ASSIGN(window->encoding_, GenericRun::Start(encoder, context, {&input, 1}));
  return window;
}

Status AudioWindow::Step() {
  if (encoding_) return Encode();
  if (!decoder_->prepared()) return decoder_->Prepare();
  if (alignment_) return Align();
  return generation_ ? Decode() : Listen();
}

Status AudioWindow::Encode() {
  if (!encoding_->done()) return encoding_->Step();
  HEARTH_ASSIGN(const auto outputs, encoding_->Outputs());
  encoding_.reset();
  HEARTH_ASSIGN(decoder_, SpeechDecoder::Create(model_, outputs[0].tensor, context_, pages_));
  batcher_.emplace(decoder_->decoder());
  return {};
}

// The start token alone says whether there is speech, and in which language.
Status AudioWindow::Listen() {
  KvSequence cache(pages_, decoder_->decoder().layout());
  HEARTH_ASSIGN(const std::span<float> logits, decoder_->Feed(cache, {&ids_.start, 1}));
  no_speech_ = rules_.NoSpeechProbability(logits);
  if (*no_speech_ > kNoSpeechProbability && loudness_.steady()) {
    result_ = {.advance = bounds_.samples};
    return {};
  }
  if (task_.language == nullptr && !speech_.info.languages.empty()) {
    task_.language = &rules_.LikeliestLanguage(logits);
  }
  doubted_ = is_short_ && !sure_of_speech();
  return Prompt(std::move(cache));
}

std::vector<TokenId> AudioWindow::TaskTokens(bool timestamps) const {
  std::vector<TokenId> tokens = {ids_.start};
  if (task_.language != nullptr) {
    tokens.push_back(task_.language->token);
    tokens.push_back(task_.translate ? ids_.translate : ids_.transcribe);
  }
  if (!timestamps) tokens.push_back(ids_.no_timestamps);
  return tokens;
}

Status AudioWindow::Prompt(KvSequence cache) {
  const GenerationDefaults& defaults = speech_.generation.defaults;
  GenerationRequest request{
      .prompt = TaskTokens(task_.timestamps),
      .sampling = {.temperature = static_cast<float>(attempt_) * kTemperatureStep,
                   .repetition_penalty = defaults.sampling.repetition_penalty},
      .seed = static_cast<uint64_t>(attempt_),
      .end_tokens = {ids_.end},
      .speculate = false,
      .rules = RulesOf(speech_),
      .cross_kv = decoder_->cross_kv()};
  if (!task_.prompt.empty()) {
    request.prompt.insert(request.prompt.begin(), task_.prompt.begin(), task_.prompt.end());
    request.prompt.insert(request.prompt.begin(), ids_.previous);
  }
  // For Whisper, transformers counts max_length without the prompt too.
  const int most = defaults.max_new_tokens > 0 ? defaults.max_new_tokens : defaults.max_length;
  if (most > 0) request.max_tokens = most;
  request.guided.steer = [this](std::span<float> logits) {
    rules_.Apply(Chosen(), task_.timestamps, logits);
  };
  DecoderLimits limits = decoder_->decoder().limits();
  ++limits.context_length;  // The last token is not fed.
  HEARTH_ASSIGN(generation_,
                Generation::Start(limits, nullptr, std::move(request), std::move(cache)));
  probabilities_.clear();
  return {};
}

// Without the end token.
std::span<const TokenId> AudioWindow::Chosen() const {
  const std::span<const TokenId> tokens =
      generation_->tokens().subspan(generation_->prompt_tokens());
  return tokens.first(tokens.size() - (!tokens.empty() && tokens.back() == ids_.end ? 1 : 0));
}

Status AudioWindow::Decode() {
  batcher_->Step({{generation_.get()}});
  for (const TokenId token : generation_->TakeOutput().tokens)
    probabilities_.push_back(rules_.Probability(token));
  if (generation_->done()) {
    HEARTH_ASSIGN(const FinishReason reason, Result<FinishReason>(generation_->outcome()));
    return Conclude(/*ended=*/reason == FinishReason::kStop);
  }
  return FindLoop(Chosen(), ids_) ? Conclude(/*ended=*/false) : Status();
}

bool AudioWindow::HeardNoSpeech() const {
  if (task_.is_faint) return !sure_of_speech() || confidence_.mean_logprob < kGuessedLogprob;
  return confidence_.no_speech_probability * -confidence_.mean_logprob > kNoSpeechProbability;
}

bool AudioWindow::sure_of_speech() const { return no_speech_.value_or(1) < kSureSpeechProbability; }

// A model that the short encoder has confused repeats itself, at times past the audio's end.
bool AudioWindow::IsConvincing(bool ended) const {
  const TokenId latest =
      ids_.no_timestamps + 1 + (bounds_.samples + kSampleRate) / kPositionSamples;
  return ended && confidence_.mean_logprob > kShortLogprob &&
         std::ranges::all_of(Chosen(), [&](TokenId token) { return token <= latest; });
}

Status AudioWindow::Conclude(bool ended) {
  std::vector<TokenId> chosen(Chosen().begin(), Chosen().end());
  double log_probability = 0;
  for (const float probability : probabilities_) log_probability += std::log(probability);
  confidence_ = {static_cast<float>(log_probability / static_cast<double>(chosen.size() + 1)),
                 no_speech_.value_or(0), static_cast<float>(attempt_) * kTemperatureStep};
  doubted_ = is_short_ && !IsConvincing(ended);
  if (doubted_ || HeardNoSpeech()) {
    result_ = {.advance = bounds_.samples};
    return {};
  }
  const std::optional<size_t> loop = FindLoop(chosen, ids_);
  chosen.resize(loop.value_or(chosen.size()));
  if (drops_timestamps_) std::erase_if(chosen, [&](TokenId token) { return token > ids_.end; });
  const bool may_retry = !task_.timestamps || (loop && attempt_ < kRetries);
  result_ = Interpret(chosen, ended, ids_, bounds_, loudness_);
  if (!result_ && !may_retry) result_ = Interpret(chosen, /*ended=*/true, ids_, bounds_, loudness_);
  if (result_) return task_.words && !result_->segments.empty() ? StartAlignment() : Status();
  if (task_.timestamps) ++attempt_;
  task_.timestamps = true;
  return Prompt(generation_->Suspend());
}

// The segments hold the first of the text tokens that were chosen.
Status AudioWindow::StartAlignment() {
  std::vector<TokenId> text;
  for (const WindowSegment& segment : result_->segments)
    text.insert(text.end(), segment.text.begin(), segment.text.end());
  const std::span<const TokenId> chosen = Chosen();
  for (size_t at = 0; timed_tokens_.size() < text.size(); ++at) {
    if (chosen[at] < ids_.end) timed_tokens_.push_back({chosen[at], probabilities_[at]});
  }
  generation_.reset();
  const int samples = std::max(result_->advance, result_->segments.back().end);
  HEARTH_ASSIGN(Alignment alignment,
                Alignment::Start(speech_, *decoder_, TaskTokens(/*timestamps=*/false), text,
                                 samples / kPositionSamples, context_, pages_));
  alignment_.emplace(std::move(alignment));
  return {};
}

Status AudioWindow::Align() {
  if (!alignment_->done()) return alignment_->Step();
  const std::vector<int> starts = alignment_->Starts();
  for (size_t at = 0; at < timed_tokens_.size(); ++at) {
    timed_tokens_[at].start = starts[at] * kPositionSamples;
    timed_tokens_[at].end = starts[at + 1] * kPositionSamples;
  }
  alignment_.reset();
  return {};
}

size_t AudioWindow::page_bytes() const {
  return (decoder_ && decoder_->cross_kv() ? decoder_->cross_kv()->bytes() : 0) +
         (generation_ ? generation_->cache().bytes() : 0) +
         (alignment_ ? alignment_->page_bytes() : 0);
}

}  // namespace hearth
