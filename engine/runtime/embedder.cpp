#include "engine/runtime/embedder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// With padding. More gains no speed, and makes a node hold up other requests for longer.
constexpr size_t kBatchTokens = 512;

// `rows` has one for each token.
std::vector<float> Pool(Pooling pooling, const float* rows, size_t count, size_t width) {
  if (pooling == Pooling::kLast) rows += (count - 1) * width;
  std::vector<float> pooled(rows, rows + width);
  if (pooling != Pooling::kMean && pooling != Pooling::kMax) return pooled;
  for (size_t at = width; at < count * width; ++at) {
    float& value = pooled[at % width];
    value = pooling == Pooling::kMax ? std::max(value, rows[at]) : value + rows[at];
  }
  if (pooling == Pooling::kMean) {
    for (float& value : pooled) value /= static_cast<float>(count);
  }
  return pooled;
}

}  // namespace

Result<Embedder> Embedder::Start(std::shared_ptr<const Model> model,
                                 std::span<const std::string_view> texts, bool may_cut) {
  const EmbeddingInfo* info = model->embedding();
  if (info == nullptr) return Fail(ErrorCode::kUnsupported, "the package holds no embedding model");
  HEARTH_REQUIRE(texts.size() <= kMaxEmbeddedTexts, "there are {} texts; the limit is {}",
                 texts.size(), kMaxEmbeddedTexts);
  const Tokenizer& tokenizer = model->text()->tokenizer();
  std::vector<TokenId> around;
  tokenizer.AddSequenceTokens(around);
  const size_t room = std::max<int64_t>(1, info->max_tokens - std::ssize(around));
  Embedder embedder;
  for (std::string_view text : texts) {
    const size_t index = embedder.waiting_.size();
    constexpr std::string_view kSpace = " \t\r\n";
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
    Result<std::vector<TokenId>> all = tokenizer.Encode(MarkedText(text, /*marked=*/true));
    if (!all) return InContext(fmt::format("text {}", index + 1), all.error());
    if (!may_cut && all->size() > room) {
      return Fail(ErrorCode::kContextOverflow, "text {} has {} tokens, but the model's limit is {}",
                  index + 1, all->size() + around.size(), room + around.size());
    }
    std::vector<TokenId> tokens(all->data(), all->data() + std::min(room, all->size()));
    const int dropped = static_cast<int>(all->size() - tokens.size());
    embedder.dropped_tokens_ += dropped;
    tokenizer.AddSequenceTokens(tokens);
    HEARTH_REQUIRE(!tokens.empty(), "text {} is empty", index + 1);
    embedder.tokens_ += static_cast<int>(tokens.size());
    embedder.waiting_.push_back({index, std::move(tokens), dropped});
  }
  std::ranges::stable_sort(embedder.waiting_, {},
                           [](const Text& text) { return text.tokens.size(); });
  embedder.model_ = std::move(model);
  return embedder;
}

std::span<const Embedder::Text> Embedder::Batch() const {
  const bool may_pad = ValueOf(model_->graph()->inputs, Role::kMask) != kNone;
  const size_t most = may_pad ? kBatchTokens / waiting_.back().tokens.size() : 1;
  return std::span(waiting_).last(std::clamp<size_t>(most, 1, waiting_.size()));
}

Status Embedder::StartBatch(const OpContext& context) {
  const std::span<const Text> batch = Batch();
  const size_t length = batch.back().tokens.size();
  std::vector<NamedTensor> inputs;
  for (const Port& port : model_->graph()->inputs) {
    std::vector<int64_t> elements(batch.size() * length);
    for (size_t row = 0; row < batch.size() && port.role != Role::kZeros; ++row) {
      for (int64_t at = 0; at < std::ssize(batch[row].tokens); ++at) {
        elements[row * length + at] = port.role == Role::kTokens      ? batch[row].tokens[at]
                                      : port.role == Role::kPositions ? at
                                                                      : 1;
      }
    }
    inputs.push_back({port.name, Tensor::Of({std::ssize(batch), static_cast<int64_t>(length)},
                                            std::move(elements))});
  }
  HEARTH_ASSIGN(run_, GraphRun::Start(*model_->graph(), context, inputs));
  return {};
}

Status Embedder::FinishBatch(const Tensor& output) {
  const EmbeddingInfo& info = *model_->embedding();
  const std::span<const Text> batch = Batch();
  const int64_t rows = info.pooling == Pooling::kInGraph ? 1 : std::ssize(batch.back().tokens);
  HEARTH_REQUIRE(HeldAs(output.type()) == ElementType::kFloat32 &&
                     output.size() == std::ssize(batch) * rows * info.width,
                 "the graph gave {}", Describe(output));
  const float* next = output.data<float>();
  for (const auto& [index, tokens, dropped] : batch) {
    std::vector<float> values = Pool(info.pooling, next, tokens.size(), info.width);
    next += rows * info.width;
    const double norm =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    if (!std::isfinite(norm)) return Fail(ErrorCode::kNumerical, "an embedding is not finite");
    if (info.normalizes && norm > 0) {
      for (float& value : values) value = static_cast<float>(value / norm);
    }
    finished_.push_back({index, std::move(values), dropped});
  }
  waiting_.resize(waiting_.size() - batch.size());
  return {};
}

Status Embedder::Step(const OpContext& context) {
  if (!run_) return StartBatch(context);
  if (!run_->done()) return run_->Step();
  HEARTH_ASSIGN(const auto outputs, run_->Outputs());
  run_.reset();
  return FinishBatch(outputs[model_->embedding()->output].tensor);
}

}  // namespace hearth
