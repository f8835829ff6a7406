// Runs a model's vision encoder on a picture's tiles, a short piece of work at a time.
//
//   TileEncoder encoder(model, picture);
//   SharedRows rows;
//   while (!rows) HEARTH_ASSIGN(rows, encoder.Step(context, tile));
#pragma once

#include <optional>

#include "engine/generic/generic_run.h"
#include "engine/tasks/see/tiling.h"

namespace hearth {

class TileEncoder {
 public:
  // Both must outlive the encoder, and the model must take pictures.
  TileEncoder(const Model& model, const Picture& picture) : model_(model), picture_(picture) {}

  const Picture& picture() const { return picture_; }

  // Returns null until the tile's rows are done. Asking for another tile drops the work on this
  // one.
  Result<SharedRows> Step(const OpContext& context, int tile);

 private:
  Status StartRun(const OpContext& context, int tile);
  Result<Tensor> Normalized(const Tensor& pixels, int left, int top,
                            const TensorMemory& memory) const;
  Result<SharedRows> FinishRun();

  const Model& model_;
  const Picture& picture_;
  Tensor scaled_;  // The picture at the size that its tiles are cut from.
  std::optional<GenericRun> run_;
  int running_tile_ = 0;
};

}  // namespace hearth
