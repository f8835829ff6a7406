// Known answers: a model's outputs for generated inputs, computed by the converter and again on the
// device.
#pragma once

#include <memory>
#include <optional>

#include "engine/generic/generic_run.h"
#include "engine/model/source_encoder.h"
#include "engine/model/speech_decoder.h"

namespace hearth {

// The answers are a language or speech model's logits, or else the float outputs of the first
// graph.
class AnswerRun {
 public:
  // `model` must have `known_answers`. `pages` must outlive the run.
  AnswerRun(std::shared_ptr<const Model> model, PagePool& pages)
      : model_(std::move(model)), pages_(pages) {}

  bool done() const { return !answers_.empty(); }
  // The elements computed so far by the running graph, or 0 if none is running.
  uint64_t elements_made() const { return run_ ? run_->elements_made() : 0; }
  // Does a short piece of the work. Every call must pass the same context.
  Status Step(const OpContext& context);

  // kKnownAnswers evenly spaced values from the outputs.
  const std::vector<float>& answers() const { return answers_; }

  // Fails unless the answers match the package's, within its tolerance.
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
  std::optional<SpeechDecoder> decoder_;
  std::vector<float> answers_;
};

}  // namespace hearth
