#include "engine/tasks/embed/embedder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/generic/token_inputs.h"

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
  if (pooling == Pooling::kSigmoidScore) return {1 / (1 + std::exp(-rows[0]))};
  if (IsPooledInGraph(pooling)) return row(0);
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
bool MayBatch(const Model& model, const GenericProgram& graph) {
  return !model.embedding()->runs_alone && model.info().quantization == "f32" &&
         ValueOf(graph.inputs, Role::kMask) != kNone &&
         std::ranges::none_of(graph.instructions, [](const GenericProgram::Instruction& each) {
           return each.node.node().op.ends_with("QuantizeLinear");
         });
}

// A decoder's KV cache of no tokens, whose length is on the last axis but one.
Tensor EmptyPast(Shape shape, int64_t batch) {
  if (shape.size() > 2) {
    shape[0] = batch;
    shape.end()[-2] = 0;
  }
  std::ranges::replace(shape, kOpenDimension, 0);
  const size_t count = ElementCount(shape).value_or(0);
  return Tensor::Of(std::move(shape), std::vector<float>(count));
}

}  // namespace

std::vector<NamedTensor> BatchInputs(const GenericProgram& graph,
                                     std::span<const EncodedText* const> texts) {
  const int64_t batch = std::ssize(texts), length = std::ssize(texts.back()->tokens);
  std::vector<NamedTensor> inputs;
  for (const Port& port : graph.inputs) {
    if (port.role == Role::kState) {
      inputs.push_back(
          {port.name, EmptyPast(graph.values[port.value].shape.value_or(Shape()), batch)});
      continue;
    }
    std::vector<int64_t> elements(batch * length);
    for (int64_t row = 0; row < batch; ++row) {
      const std::span out = std::span(elements).subspan(row * length, texts[row]->tokens.size());
      if (port.role == Role::kTypeIds) {
        std::ranges::copy(texts[row]->type_ids, out.begin());
      } else {
        FillTokenInput(port.role, texts[row]->tokens, /*past=*/0, out);
      }
    }
    inputs.push_back({port.name, Tensor::Of({batch, length}, std::move(elements))});
  }
  return inputs;
}

Embedder::Embedder(std::shared_ptr<const Model> model, Task task)
    : model_(std::move(model)),
      graph_(model_->GraphOf(task)),
      may_batch_(MayBatch(*model_, *graph_)) {}

Result<Embedder> Embedder::Start(std::shared_ptr<const Model> model,
                                 std::span<const std::string_view> texts, bool may_cut,
                                 std::string_view prompt_name) {
  HEARTH_TRY(model->CheckDoes(Task::kEmbed));
  HEARTH_ASSIGN(const TextEncoder encoder, TextEncoder::Create(*model, prompt_name));
  Embedder embedder(std::move(model), Task::kEmbed);
  HEARTH_ASSIGN(embedder.unpooled_tokens_, encoder.UnpooledTokens());
  HEARTH_TRY(embedder.Add(texts, "text", may_cut,
                          [&](std::string_view text) { return encoder.Encode(text); }));
  return embedder;
}

Result<Embedder> Embedder::StartReranking(std::shared_ptr<const Model> model,
                                          std::string_view query,
                                          std::span<const std::string_view> documents,
                                          bool may_cut) {
  HEARTH_TRY(model->CheckDoes(Task::kRerank));
  HEARTH_ASSIGN(const TextEncoder encoder, TextEncoder::Create(*model, ""));
  const Result<std::vector<TokenId>> first = encoder.Prompted(query);
  if (!first) return InContext("the query", first.error());
  Embedder embedder(std::move(model), Task::kRerank);
  HEARTH_TRY(embedder.Add(documents, "document", may_cut, [&](std::string_view document) {
    return encoder.EncodePair(*first, document);
  }));
  return embedder;
}

Status Embedder::Add(std::span<const std::string_view> texts, std::string_view noun, bool may_cut,
                     Encode encode) {
  HEARTH_REQUIRE(texts.size() <= kMaxEmbeddedTexts, "there are {} {}s; the limit is {}",
                 texts.size(), noun, kMaxEmbeddedTexts);
  for (const std::string_view text : texts) {
    const std::string name = fmt::format("{} {}", noun, waiting_.size() + 1);
    Result<EncodedText> encoded = encode(text);
    if (!encoded) return InContext(name, encoded.error());
    const int kept = static_cast<int>(encoded->tokens.size()), dropped = encoded->dropped_tokens;
    if (!may_cut && dropped > 0) {
      return Fail(ErrorCode::kContextOverflow, "{} has {} tokens{}, but the model's limit is {}",
                  name, kept + dropped, encoded->type_ids.empty() ? "" : " with the query", kept);
    }
    HEARTH_REQUIRE(kept > 0, "{} is empty", name);
    dropped_tokens_ += dropped;
    tokens_ += kept;
    waiting_.push_back({std::move(*encoded), waiting_.size()});
  }
  std::ranges::stable_sort(waiting_, {}, [](const Text& text) { return text.tokens.size(); });
  return {};
}

std::span<const Embedder::Text> Embedder::Batch() const {
  const size_t most = may_batch_ ? kBatchTokens / waiting_.back().tokens.size() : 1;
  return std::span(waiting_).last(std::clamp<size_t>(most, 1, waiting_.size()));
}

Status Embedder::StartBatch(const OpContext& context) {
  std::vector<const EncodedText*> texts;
  for (const Text& text : Batch()) texts.push_back(&text);
  HEARTH_ASSIGN(run_, GenericRun::Start(*graph_, context, BatchInputs(*graph_, texts)));
  return {};
}

Status Embedder::FinishBatch(const Tensor& output) {
  const EmbeddingInfo& info = *model_->embedding();
  const std::span<const Text> batch = Batch();
  const int width = info.width + info.cut_width;
  const int64_t rows = IsPooledInGraph(info.pooling) ? 1 : std::ssize(batch.back().tokens);
  HEARTH_REQUIRE(HeldAs(output.type()) == ElementType::kFloat32 &&
                     output.size() == std::ssize(batch) * rows * width,
                 "the graph gave {}", Describe(output));
  const float* next = output.data<float>();
  for (const Text& text : batch) {
    std::vector<float> values =
        Pool(info.pooling, next, unpooled_tokens_, text.tokens.size(), width);
    next += rows * width;
    const double norm =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    if (!std::isfinite(norm))
      return Fail(ErrorCode::kNumerical, "the model's output is not finite");
    if (info.normalizes && norm > 0) {
      for (float& value : values) value = static_cast<float>(value / norm);
    }
    values.resize(info.width);
    finished_.push_back({text.index, std::move(values), text.dropped_tokens});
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
