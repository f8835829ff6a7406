// Embeds texts, or scores documents against a query, as sentence-transformers does. Each step runs
// one node of the graph.
//
//   HEARTH_ASSIGN(Embedder embedder, Embedder::Start(model, texts));
//   while (!embedder.done()) HEARTH_TRY(embedder.Step(context));
//   for (const Embedding& embedding : embedder.Take()) ...
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "engine/base/function_ref.h"
#include "engine/generic/generic_run.h"
#include "engine/model/model.h"
#include "engine/tasks/embed/text_encoder.h"

namespace hearth {

inline constexpr size_t kMaxEmbeddedTexts = 2048;

struct Embedding {
  size_t index;
  std::vector<float> values;  // A reranker's has one element, the score.
  int dropped_tokens = 0;     // Tokens truncated from this text.
};

inline bool IsPooledInGraph(Pooling pooling) {
  return pooling == Pooling::kInGraph || pooling == Pooling::kScore ||
         pooling == Pooling::kSigmoidScore;
}

// Builds a graph's inputs for a batch of texts. The last text must be the longest; the others are
// padded to its length.
std::vector<NamedTensor> BatchInputs(const GenericProgram& graph,
                                     std::span<const EncodedText* const> texts);

class Embedder {
 public:
  // A text that is too long is truncated, or fails with kContextOverflow if `may_cut` is false.
  static Result<Embedder> Start(std::shared_ptr<const Model> model,
                                std::span<const std::string_view> texts, bool may_cut = true,
                                std::string_view prompt_name = "");
  static Result<Embedder> StartReranking(std::shared_ptr<const Model> model, std::string_view query,
                                         std::span<const std::string_view> documents,
                                         bool may_cut = true);

  bool done() const { return waiting_.empty(); }
  Status Step(const OpContext& context);
  // Frees the tensors of the batch that is running.
  void DropBatch() { run_.reset(); }

  // Returns the embeddings finished since the last call, in no particular order.
  std::vector<Embedding> Take() { return std::exchange(finished_, {}); }

  int tokens() const { return tokens_; }
  int dropped_tokens() const { return dropped_tokens_; }

 private:
  struct Text : EncodedText {
    size_t index;
  };
  using Encode = FunctionRef<Result<EncodedText>(std::string_view)>;

  Embedder(std::shared_ptr<const Model> model, Task task);

  // `noun` is what messages call a text.
  Status Add(std::span<const std::string_view> texts, std::string_view noun, bool may_cut,
             Encode encode);
  std::span<const Text> Batch() const;
  Status StartBatch(const OpContext& context);
  Status FinishBatch(const Tensor& output);

  std::shared_ptr<const Model> model_;
  const GenericProgram* graph_;
  std::vector<Text> waiting_;  // The longest last, so that a batch has little padding.
  std::optional<GenericRun> run_;
  std::vector<Embedding> finished_;
  size_t unpooled_tokens_ = 0;
  bool may_batch_;
  int tokens_ = 0;
  int dropped_tokens_ = 0;
};

}  // namespace hearth
