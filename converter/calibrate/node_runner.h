// Runs a fused decoder a node at a time, on a whole text at once, with the values in the caller's
// hands. So many texts can be taken through one layer before the next, with no KV cache kept.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/fused/cpu/fused_decoder.h"
#include "engine/model/model.h"

namespace hearth {

// A text, and how far it has come through the graph.
struct TextState {
  std::vector<TokenId> tokens;
  int node = 0;  // The next to run.
  // By their ids, the values that later nodes read. They have a row for each token.
  std::map<int, std::vector<float>> values;
};

class NodeRunner {
 public:
  // `threads` must outlive the result. A text may have up to `most_tokens`.
  static Result<std::unique_ptr<NodeRunner>> Create(std::shared_ptr<const Model> model,
                                                    int most_tokens, ThreadPool& threads);

  const Model& model() const { return *model_; }
  const GraphInfo& graph() const;
  // From one of a value's rows to the next.
  size_t Stride(int value) const { return rows_[value]->stride(); }
  // The floats that a TextState holds for each token, when `node` is its next.
  size_t LiveFloats(int node) const;

  // A bound on LiveFloats that one of any few consecutive products meets: about what a layer hands
  // to the next.
  size_t CarriedFloats() const;

  // Runs the nodes before `end`. `watcher` sees their products.
  Status Advance(TextState& text, int end, const ProductWatcher* watcher = nullptr);
  // Runs the remaining nodes. The rows of the result have no padding.
  Result<std::vector<float>> Logits(TextState text);

 private:
  struct Stage {
    std::unique_ptr<const Operator> op;
    SequenceLayout layout;  // Of this node's state alone.
  };

  NodeRunner() = default;

  Status RunNode(TextState& text, const ProductWatcher* watcher);

  std::shared_ptr<const Model> model_;
  StepSetup setup_{};
  Workspace workspace_;
  std::vector<std::optional<Rows>> rows_;
  std::vector<Stage> stages_;
  std::vector<int> makers_, last_readers_;  // For each value, the index of a node.
  PagePool pages_;
};

}  // namespace hearth
