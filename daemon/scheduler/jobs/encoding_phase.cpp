#include "daemon/scheduler/jobs/encoding_phase.h"

namespace hearth {

EncodingPhase::EncodingPhase(const Model& model, Generation& generation, EncoderInputs inputs,
                             KvType kv_type, TileCache& cache)
    : model_(model),
      generation_(generation),
      inputs_(std::move(inputs)),
      kv_type_(kv_type),
      cache_(cache),
      slicer_([this](const OpContext& context) -> Result<bool> {
        HEARTH_TRY(generation_.source().empty() ? EncodeTile(context) : EncodeSource(context));
        return is_due();
      }) {}

Result<bool> EncodingPhase::Advance(const OpContext& context, KvScope scope) {
  scope_ = std::move(scope);
  const int before = encoded_tiles_;
  HEARTH_TRY(slicer_.RunSlice(context));
  if (!is_due()) StartOver();
  return encoded_tiles_ > before;
}

void EncodingPhase::StartOver() {
  slicer_.Reset();
  source_encoder_.reset();
  tile_encoder_.reset();
}

Status EncodingPhase::EncodeSource(const OpContext& context) {
  if (!source_encoder_) source_encoder_.emplace(model_, generation_.source(), kv_type_);
  return source_encoder_->Step(context, generation_.cross_kv());
}

Status EncodingPhase::EncodeTile(const OpContext& context) {
  const PromptSpan& span = *generation_.NextSpanToEncode();
  SharedRows rows = cache_.Find(scope_, span.hash);
  if (!rows) {
    const Tile& tile = inputs_.tiles[&span - generation_.spans().data()];
    const Picture& picture = inputs_.pictures[tile.picture];
    if (!tile_encoder_ || &tile_encoder_->picture() != &picture)
      tile_encoder_.emplace(model_, picture);
    HEARTH_ASSIGN(rows, tile_encoder_->Step(context, tile.index));
    if (!rows) return {};
    cache_.Add(scope_, span.hash, rows);
    ++encoded_tiles_;
  }
  generation_.SetRows(span, std::move(rows));
  return {};
}

}  // namespace hearth
