// What a model makes of made-up input: computed by the converter, and again on the device.
#pragma once

#include <memory>
#include <optional>

#include "engine/generic/generic_run.h"
#include "engine/model/model.h"
#include "engine/tasks/transcribe/window_decoder.h"

namespace hearth {

// Logits of a language or speech model, and else the float outputs of the first graph.
class AnswerRun {
 public:
  // The model has its `known_answers`. `pages` must outlast the run.
  AnswerRun(std::shared_ptr<const Model> model, PagePool& pages)
      : model_(std::move(model)), pages_(pages) {}

  bool done() const { return !answers_.empty(); }
  // By the graph that is running, if one is.
  uint64_t elements_made() const { return run_ ? run_->elements_made() : 0; }
  // A short piece of the work. Every step takes the same context.
  Status Step(const OpContext& context);

  // kKnownAnswers of the values, evenly spaced.
  const std::vector<float>& answers() const { return answers_; }

  // Fails if they are not the package's, within its tolerance.
  Status Judge() const;

 private:
  Status Generate(const OpContext& context);
  Status StartGraph(const OpContext& context);
  Status FinishGraph(const OpContext& context);
  Status Decode();
  Status Keep(std::span<const std::span<const float>> parts);

  std::shared_ptr<const Model> model_;
  PagePool& pages_;
  std::optional<GenericRun> run_;
  std::unique_ptr<WindowDecoder> decoder_;
  std::vector<float> answers_;
};

}  // namespace hearth
