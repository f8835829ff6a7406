// Runs the encoder of a model such as T5 on a text, and then computes the cross-attention KV that
// its decoder reads.
//
//   KvSequence cross_kv(pages, model.cross()->Layout(kv_type));
//   SourceEncoder encoder(model, tokens, kv_type);
//   while (!encoder.done()) HEARTH_TRY(encoder.Step(context, cross_kv));
#pragma once

#include <optional>

#include "engine/fused/plan/cross_kv_writer.h"
#include "engine/generic/generic_run.h"
#include "engine/model/model.h"

namespace hearth {

class SourceEncoder {
 public:
  // The model has a text encoder, and `tokens` are 1 to its `encoder_tokens`. Both must outlive
  // this.
  SourceEncoder(const Model& model, std::span<const TokenId> tokens, KvType kv_type)
      : model_(model), tokens_(tokens), kv_type_(kv_type) {}

  bool done() const { return writer_ && writer_->done(); }

  // Does a short piece of the work. `cross_kv` starts empty, and is the same in each call.
  Status Step(const OpContext& context, KvSequence& cross_kv);

 private:
  Status StartRun(const OpContext& context);

  const Model& model_;
  const std::span<const TokenId> tokens_;
  const KvType kv_type_;
  std::optional<GenericRun> run_;
  std::unique_ptr<CrossKvWriter> writer_;
};

}  // namespace hearth
