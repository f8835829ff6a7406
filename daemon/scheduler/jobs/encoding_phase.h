// What a generation runs before its decoder can go on: the vision encoder on the tiles that its KV
// does not cover, or the encoder of a model such as T5 on its text.
#pragma once

#include <optional>
#include <vector>

#include "daemon/memory/tile_cache.h"
#include "daemon/scheduler/jobs/slicer.h"
#include "engine/model/source_encoder.h"
#include "engine/tasks/generate/generation.h"
#include "engine/tasks/see/tile_encoder.h"

namespace hearth {

struct EncoderInputs {
  std::vector<Picture> pictures;
  std::vector<Tile> tiles;  // One for each span of the prompt.
};

class EncodingPhase {
 public:
  // The references must outlive it.
  EncodingPhase(const Model& model, Generation& generation, EncoderInputs inputs, KvType kv_type,
                TileCache& cache);

  bool is_due() const { return generation_.needs_encoding(); }

  // Runs one slice. Returns whether it finished a tile, which a pause does not discard.
  Result<bool> Advance(const OpContext& context, KvScope scope);
  // Frees the tensors.
  void StartOver();

  int encoded_tiles() const { return encoded_tiles_; }

 private:
  Status EncodeSource(const OpContext& context);
  Status EncodeTile(const OpContext& context);

  const Model& model_;
  Generation& generation_;
  const EncoderInputs inputs_;
  const KvType kv_type_;
  KvScope scope_;
  TileCache& cache_;
  std::optional<SourceEncoder> source_encoder_;
  std::optional<TileEncoder> tile_encoder_;
  int encoded_tiles_ = 0;
  Slicer slicer_;  // Last, since a suspended step uses the members above.
};

}  // namespace hearth
