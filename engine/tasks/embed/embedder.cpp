#include "engine/tasks/embed/embedder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/generic/token_inputs.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// With padding. More gains no speed, and makes a node hold up other requests for longer.
constexpr size_t kBatchTokens = 512;

// `rows` has one for each token, of which the first `skipped` do not count.
std::vector<float> Pool(Pooling pooling, const float* rows, size_t skipped, size_t count,
                        size_t width) {
  const auto row = [&](size_t at) {
    return std::vector(rows + at * width, rows + (at + 1) * width);
  };
  if (pooling == Pooling::kInGraph) return row(0);
  if (pooling == Pooling::kFirst) return row(skipped < count ? skipped : 0);
  std::vector<float> pooled(width);
  if (skipped >= count) return pooled;
  if (pooling == Pooling::kLast) return row(count - 1);
  if (pooling == Pooling::kMax) pooled = row(skipped);
  float total = 0;
  for (size_t at = skipped; at < count; ++at) {
    const float weight = pooling == Pooling::kWeightedMean ? static_cast<float>(at + 1) : 1;
    total += weight;
    for (size_t column = 0; column < width; ++column) {
      const float value = rows[at * width + column];
      pooled[column] = pooling == Pooling::kMax ? std::max(pooled[column], value)
                                                : pooled[column] + weight * value;
    }
  }
  if (pooling == Pooling::kMax) return pooled;
  for (float& value : pooled) value /= pooling == Pooling::kMeanSqrt ? std::sqrt(total) : total;
  return pooled;
}

// Dynamic quantization takes one scale for the whole batch, padding included. And where activations
// are rounded to bytes, the last bits of a float sum, which depend on the shapes, tip roundings.
bool MayBatch(const Model& model) {
  const GenericProgram& graph = *model.generic();
  return !model.embedding()->runs_alone && model.info().quantization == "f32" &&
         ValueOf(graph.inputs, Role::kMask) != kNone &&
         std::ranges::none_of(graph.instructions, [](const GenericProgram::Instruction& each) {
           return each.node.node().op.ends_with("QuantizeLinear");
         });
}

// Turns texts into the model's ids, with its prompt and within its length.
class TextEncoder {
 public:
  explicit TextEncoder(const Model& model)
      : info_(*model.embedding()), tokenizer_(model.text()->tokenizer()) {
    tokenizer_.AddSequenceTokens(around_);
  }

  // Gives the ids and the count of those that were cut.
  Result<std::pair<std::vector<TokenId>, int>> Encode(std::string_view text) const {
    if (info_.strips_space) {
      constexpr std::string_view kSpace = " \t\r\n";
      text = text.substr(0, text.find_last_not_of(kSpace) + 1);
      text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
    }
    MarkedText prompted(info_.prompt);
    prompted.Append(text, /*marked=*/true);
    HEARTH_ASSIGN(const std::vector<TokenId> all, tokenizer_.Encode(prompted));
    const size_t room = std::max<int64_t>(1, info_.max_tokens + 1 - std::ssize(around_));
    const size_t count = std::min(room, all.size());
    const std::span kept =
        info_.cuts_start ? std::span(all).last(count) : std::span(all).first(count);
    std::vector<TokenId> tokens = around_;
    tokens.insert(tokens.erase(std::ranges::find(tokens, kText)), kept.begin(), kept.end());
    return std::pair(std::move(tokens), static_cast<int>(all.size() - count));
  }

  // How many tokens pooling passes over: those of the prompt alone, but for a last special one.
  Result<size_t> UnpooledTokens() const {
    if (info_.pools_prompt) return 0;
    HEARTH_ASSIGN(const auto prompt, Encode(""));
    const std::vector<TokenId>& tokens = prompt.first;
    return tokens.size() -
           (!tokens.empty() && tokenizer_.TokenBytes(tokens.back()).empty() ? 1 : 0);
  }

 private:
  static constexpr TokenId kText = -1;  // Stands for a text's own ids.

  const EmbeddingInfo& info_;
  const Tokenizer& tokenizer_;
  std::vector<TokenId> around_ = {kText};
};

}  // namespace

std::vector<NamedTensor> BatchInputs(std::span<const Port> ports,
                                     std::span<const std::span<const TokenId>> texts) {
  const size_t length = texts.back().size();
  std::vector<NamedTensor> inputs;
  for (const Port& port : ports) {
    std::vector<int64_t> elements(texts.size() * length);
    for (size_t row = 0; row < texts.size(); ++row) {
      FillTokenInput(port.role, texts[row], /*past=*/0,
                     std::span(elements).subspan(row * length, texts[row].size()));
    }
    inputs.push_back({port.name, Tensor::Of({std::ssize(texts), static_cast<int64_t>(length)},
                                            std::move(elements))});
  }
  return inputs;
}

Result<Embedder> Embedder::Start(std::shared_ptr<const Model> model,
                                 std::span<const std::string_view> texts, bool may_cut) {
  const EmbeddingInfo* info = model->embedding();
  if (info == nullptr) return Fail(ErrorCode::kUnsupported, "the package holds no embedding model");
  HEARTH_REQUIRE(texts.size() <= kMaxEmbeddedTexts, "there are {} texts; the limit is {}",
                 texts.size(), kMaxEmbeddedTexts);
  const TextEncoder encoder(*model);
  Embedder embedder;
  HEARTH_ASSIGN(embedder.unpooled_tokens_, encoder.UnpooledTokens());
  for (const std::string_view text : texts) {
    const size_t index = embedder.waiting_.size();
    auto encoded = encoder.Encode(text);
    if (!encoded) return InContext(fmt::format("text {}", index + 1), encoded.error());
    auto& [tokens, dropped] = *encoded;
    if (!may_cut && dropped > 0) {
      return Fail(ErrorCode::kContextOverflow, "text {} has {} tokens, but the model's limit is {}",
                  index + 1, tokens.size() + dropped, tokens.size());
    }
    HEARTH_REQUIRE(!tokens.empty(), "text {} is empty", index + 1);
    embedder.dropped_tokens_ += dropped;
    embedder.tokens_ += static_cast<int>(tokens.size());
    embedder.waiting_.push_back({index, std::move(tokens), dropped});
  }
  std::ranges::stable_sort(embedder.waiting_, {},
                           [](const Text& text) { return text.tokens.size(); });
  embedder.may_batch_ = MayBatch(*model);
  embedder.model_ = std::move(model);
  return embedder;
}

std::span<const Embedder::Text> Embedder::Batch() const {
  const size_t most = may_batch_ ? kBatchTokens / waiting_.back().tokens.size() : 1;
  return std::span(waiting_).last(std::clamp<size_t>(most, 1, waiting_.size()));
}

Status Embedder::StartBatch(const OpContext& context) {
  std::vector<std::span<const TokenId>> texts;
  for (const Text& text : Batch()) texts.emplace_back(text.tokens);
  const GenericProgram& graph = *model_->generic();
  HEARTH_ASSIGN(run_, GenericRun::Start(graph, context, BatchInputs(graph.inputs, texts)));
  return {};
}

Status Embedder::FinishBatch(const Tensor& output) {
  const EmbeddingInfo& info = *model_->embedding();
  const std::span<const Text> batch = Batch();
  const int width = info.width + info.cut_width;
  const int64_t rows = info.pooling == Pooling::kInGraph ? 1 : std::ssize(batch.back().tokens);
  HEARTH_REQUIRE(HeldAs(output.type()) == ElementType::kFloat32 &&
                     output.size() == std::ssize(batch) * rows * width,
                 "the graph gave {}", Describe(output));
  const float* next = output.data<float>();
  for (const auto& [index, tokens, dropped] : batch) {
    std::vector<float> values = Pool(info.pooling, next, unpooled_tokens_, tokens.size(), width);
    next += rows * width;
    const double norm =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    if (!std::isfinite(norm)) return Fail(ErrorCode::kNumerical, "an embedding is not finite");
    if (info.normalizes && norm > 0) {
      for (float& value : values) value = static_cast<float>(value / norm);
    }
    values.resize(info.width);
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
