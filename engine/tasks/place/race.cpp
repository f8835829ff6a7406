#include "engine/tasks/place/race.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "engine/generic/generic_run.h"
#include "engine/gpu/model_context.h"
#include "engine/tasks/check/known_answers.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// The usual request. It also runs the encoder once, if there is one for pictures or audio.
constexpr int kPromptTokens = 256, kAnswerTokens = 64;

constexpr int kTimedPromptTokens = 64;
// Of the KV that timed steps attend to.
constexpr uint64_t kMostHistoryBytes = 32 << 20;
// More than a tile's rows, and than a span's positions.
constexpr int kComparedTokens = 70;
constexpr int kTopK = 50;
// For a package without known answers. It is theirs where activations are rounded.
constexpr double kUsualTolerance = 0.25;
// Timings differ by about this much from one run to the next.
constexpr double kNoise = 0.1;

bool DecodesSlower(const Timings& cpu, const Timings& gpu) {
  return gpu.decode > (1 + kNoise) * cpu.decode;
}

std::vector<TokenId> AnyTokens(int count, const DecoderLimits& limits) {
  std::vector<TokenId> tokens(std::min(count, limits.context_length));
  for (int at = 0; at < std::ssize(tokens); ++at) tokens[at] = 37 * at % limits.vocabulary_size;
  return tokens;
}

std::vector<float> Wave(size_t count) {
  std::vector<float> values(count);
  for (size_t at = 0; at < count; ++at) values[at] = std::sin(static_cast<float>(at) / 7);
  return values;
}

// Whether `some` has the kTopK largest of `all`, and otherwise only omits.
bool HasCandidates(std::span<const float> some, std::span<const float> all) {
  float largest_omitted = kOmittedLogit;
  for (size_t at = 0; at < all.size(); ++at) {
    if (some[at] != all[at] && some[at] != kOmittedLogit) return false;
    if (some[at] != all[at]) largest_omitted = std::max(largest_omitted, all[at]);
  }
  return largest_omitted == kOmittedLogit ||
         std::ranges::count_if(all, [&](float each) { return each > largest_omitted; }) >= kTopK;
}

OpContext OnCpu(OpContext context) {
  context.gpu = nullptr;
  return context;
}

// One device's side.
class Lane {
 public:
  Lane(std::shared_ptr<const Model> model, OpContext context, PagePool& pages)
      : model_(std::move(model)), context_(std::move(context)), pages_(pages) {}

  Status Start(DecoderOptions options) {
    options.gpu = context_.gpu;
    HEARTH_ASSIGN(decoder_, CreateDecoder(model_, *context_.threads, options));
    const CrossPrograms* cross = model_->cross();
    if (cross == nullptr) return {};
    const int64_t positions = std::min(decoder_->limits().cross_length, kPromptTokens);
    const int64_t width = cross->cross_kv.encoder_output->width;
    const KvType type = options.kv_type.value_or(model_->info().kv_type);
    HEARTH_ASSIGN(const auto writer,
                  StartCrossKv(*model_, Tensor::Of({1, positions, width}, Wave(positions * width)),
                               type, context_));
    cross_kv_.emplace(pages_, cross->Layout(type));
    while (!writer->done()) HEARTH_TRY(writer->Step(*cross_kv_));
    return {};
  }

  // After the last token, which takes a step of its own.
  Result<Tensor> Logits() {
    const DecoderLimits limits = decoder_->limits();
    const std::vector tokens = AnyTokens(kComparedTokens, limits);
    KvSequence sequence(pages_, decoder_->layout());
    while (const int left = static_cast<int>(tokens.size()) - 1 - sequence.size()) {
      const int count = std::min(left, limits.step_rows);
      HEARTH_TRY(Step(sequence, std::span(tokens).subspan(sequence.size(), count), 0, 0));
    }
    const auto last_step = [&](int candidates) {
      KvSequence fork = sequence;
      return Step(fork, std::span(tokens).last(1), 1, candidates);
    };
    HEARTH_ASSIGN(const std::span<float> row, last_step(0));
    const std::vector logits(row.begin(), row.end());
    // Logits that are not finite fail the comparison with the CPU's.
    if (context_.gpu != nullptr &&
        std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
      HEARTH_ASSIGN(const std::span<float> some, last_step(kTopK));
      if (!HasCandidates(some, logits))
        return Fail(ErrorCode::kNumerical, "on the GPU: it does not find the largest logits");
    }
    return Tensor::Of({std::ssize(logits)}, logits);
  }

  // The seconds for each token, in steps of up to `rows`.
  Result<double> TimeTokens(int rows, int runs) {
    const DecoderLimits limits = decoder_->limits();
    const std::vector tokens = AnyTokens(std::min(rows, limits.step_rows), limits);
    KvSequence sequence(pages_, decoder_->layout());
    const auto step = [&]() -> Status {
      // Many requests need the whole row of logits, which costs a GPU the most.
      HEARTH_TRY(Step(sequence, tokens, 1, 0));
      return {};
    };
    const int count = static_cast<int>(tokens.size());
    const std::vector<TokenId> history(decoder_->layout().TokensWithin(
        kMostHistoryBytes, kPromptTokens, std::min(kPromptTokens, limits.context_length - count)));
    // Attention takes as long over zeros as over KV that was computed. Writing them makes the pages
    // real, and new pages are no part of most steps.
    const auto prepare = [&]() -> Status {
      sequence.Rewind(0);
      HEARTH_TRY(decoder_->Reserve(sequence, static_cast<int>(history.size()) + count));
      for (const KvBlock* block : sequence.Blocks())
        std::fill_n(block->data, block->size, std::byte{});
      sequence.Append(history);
      return decoder_->Reserve(sequence, count);
    };
    HEARTH_ASSIGN(const double seconds, Fastest(runs, prepare, step));
    return seconds / count;
  }

  Result<double> TimeEncoder() {
    if (model_->pictures() == nullptr && model_->speech() == nullptr) return 0;
    return Fastest(
        1, [] { return Status(); }, [&] { return model_->speech() != nullptr ? Listen() : See(); });
  }

  // What the vision encoder gave, if there is one.
  const Tensor& seen() const { return seen_; }

 private:
  Result<std::span<float>> Step(KvSequence& sequence, std::span<const TokenId> tokens,
                                int logit_rows, int candidates) const {
    const StepEntry entry{.sequence = &sequence,
                          .tokens = tokens,
                          .logit_rows = logit_rows,
                          .cross_kv = cross_kv_ ? &*cross_kv_ : nullptr,
                          .candidates = candidates};
    return decoder_->Step({&entry, 1});
  }

  // It runs once before, since that compiles code and brings weights into memory.
  Result<double> Fastest(int runs, FunctionRef<Status()> prepare, FunctionRef<Status()> run) const {
    double fastest = INFINITY;
    for (int round = -1; round < runs; ++round) {
      HEARTH_TRY(prepare());
      const auto start = std::chrono::steady_clock::now();
      HEARTH_TRY(context_.gpu != nullptr && round >= 0 ? context_.gpu->device().Blocking(run)
                                                       : run());
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      if (round >= 0) fastest = std::min(fastest, spent.count());
    }
    return fastest;
  }

  Status Listen() const {
    AnswerRun run(model_, pages_);
    while (!run.done()) HEARTH_TRY(run.Step(context_));
    return {};
  }

  Status See() {
    const GenericProgram& graph = *model_->encoder();
    const Port& port = graph.inputs[0];
    const Shape& shape = *graph.values[port.value].shape;
    const NamedTensor input{port.name, Tensor::Of(shape, Wave(*ElementCount(shape)))};
    HEARTH_ASSIGN(const auto outputs, RunGenericProgram(graph, context_, {&input, 1}));
    seen_ = outputs[0].tensor;
    return {};
  }

  const std::shared_ptr<const Model> model_;
  const OpContext context_;
  PagePool& pages_;
  std::unique_ptr<Decoder> decoder_;
  std::optional<KvSequence> cross_kv_;
  Tensor seen_;
};

}  // namespace

Status CompareWithCpu(const std::shared_ptr<const Model>& model, const OpContext& on_gpu,
                      const DecoderOptions& options, PagePool& pages) {
  const auto logits_on = [&](const OpContext& context) {
    Lane lane(model, context, pages);
    return lane.Start(options).and_then([&] { return lane.Logits(); });
  };
  HEARTH_ASSIGN(const Tensor expected, logits_on(OnCpu(on_gpu)));
  HEARTH_ASSIGN(const Tensor actual, logits_on(on_gpu));
  const double error = Compare(actual, expected).relative_error;
  const KnownAnswers* known = model->known_answers();
  if (error <= (known != nullptr ? known->tolerance : kUsualTolerance)) return {};
  return Fail(ErrorCode::kNumerical, "on the GPU: its logits differ from the CPU's by {:.3g}",
              error);
}

Verdict Judge(const Timings& cpu, const Timings& gpu) {
  if (DecodesSlower(cpu, gpu)) {
    return {false, fmt::format("the GPU took {:.2f} times as long for each token",
                               gpu.decode / cpu.decode)};
  }
  const auto request = [](const Timings& each) {
    return each.encode + kPromptTokens * each.prefill + kAnswerTokens * each.decode;
  };
  const double share = request(gpu) / request(cpu);
  return {share < 1 - kNoise,
          fmt::format("the GPU took {:.2f} times as long for a usual request", share)};
}

Result<Verdict> Race(const std::shared_ptr<const Model>& model, const OpContext& on_gpu,
                     const DecoderOptions& options, PagePool& pages) {
  std::array lanes{Lane(model, OnCpu(on_gpu), pages), Lane(model, on_gpu, pages)};
  std::array<Timings, 2> timings;
  for (size_t side = 0; side < lanes.size(); ++side) {
    HEARTH_TRY(lanes[side].Start(options));
    HEARTH_ASSIGN(timings[side].decode, lanes[side].TimeTokens(1, /*runs=*/4));
  }
  // A GPU that is this slow might take minutes for the rest.
  if (DecodesSlower(timings[0], timings[1])) return Judge(timings[0], timings[1]);
  for (size_t side = 0; side < lanes.size(); ++side) {
    // Speech has no prompt to speak of.
    if (model->speech() == nullptr) {
      HEARTH_ASSIGN(timings[side].prefill, lanes[side].TimeTokens(kTimedPromptTokens, /*runs=*/1));
    }
    HEARTH_ASSIGN(timings[side].encode, lanes[side].TimeEncoder());
  }
  if (lanes[0].seen().present()) {
    const double error = Compare(lanes[1].seen(), lanes[0].seen()).relative_error;
    if (!(error <= model->known_answers()->tolerance))
      return Verdict{false, fmt::format("its vision encoder is off by {:.3g} on the GPU", error)};
  }
  return Judge(timings[0], timings[1]);
}

}  // namespace hearth
