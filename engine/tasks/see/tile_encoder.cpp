#include "engine/tasks/see/tile_encoder.h"

namespace hearth {

Result<SharedRows> TileEncoder::Step(const OpContext& context, int tile) {
  const PictureInfo& info = *model_.pictures();
  const TilePlan& plan = picture_.plan;
  const PictureSize grid{plan.columns * info.tile_size, plan.rows * info.tile_size};
  if (!scaled_.present()) {
    HEARTH_ASSIGN(scaled_, Resize(picture_.pixels, plan.scaled, info.resampling, context.memory));
  } else if (plan.rows > 0 && SizeOf(scaled_) != grid) {
    HEARTH_ASSIGN(scaled_, Resize(scaled_, grid, info.resampling, context.memory));
  } else if (!run_ || running_tile_ != tile) {
    HEARTH_TRY(StartRun(context, tile));
  } else if (!run_->done()) {
    HEARTH_TRY(run_->Step());
  } else {
    return FinishRun();
  }
  return nullptr;
}

Status TileEncoder::StartRun(const OpContext& context, int tile) {
  const PictureInfo& info = *model_.pictures();
  const TilePlan& plan = picture_.plan;
  const int side = info.tile_size;
  Tensor pixels = scaled_;
  int left = 0, top = 0;
  if (tile + 1 < plan.tiles()) {
    left = tile % plan.columns * side;
    top = tile / plan.columns * side;
  } else if (info.tiling == Tiling::kCrop) {
    left = (plan.scaled.width - side) / 2;
    top = (plan.scaled.height - side) / 2;
  } else {
    HEARTH_ASSIGN(pixels, Resize(scaled_, {side, side}, info.resampling, context.memory));
  }
  const GenericProgram& graph = *model_.encoder();
  HEARTH_ASSIGN(const Tensor input, Normalized(pixels, left, top, context.memory));
  const Port& port = graph.inputs[0];
  const NamedTensor named{port.name, input.WithShape(*graph.values[port.value].shape)};
  HEARTH_ASSIGN(run_, GenericRun::Start(graph, context, {&named, 1}));
  running_tile_ = tile;
  return {};
}

// [colour, row, column]
Result<Tensor> TileEncoder::Normalized(const Tensor& pixels, int left, int top,
                                       const TensorMemory& memory) const {
  const PictureInfo& info = *model_.pictures();
  const int64_t side = info.tile_size, colours = pixels.dim(2);
  HEARTH_ASSIGN(Tensor tile, memory.Allocate(ElementType::kFloat32, {colours, side, side}));
  float* out = tile.data<float>();
  for (int colour = 0; colour < colours; ++colour) {
    std::array<float, 256> levels;
    for (size_t byte = 0; byte < levels.size(); ++byte) {
      levels[byte] = info.levels.Of(byte, colour);
    }
    for (int64_t row = top; row < top + side; ++row) {
      const uint8_t* in = pixels.data<uint8_t>() + (row * pixels.dim(1) + left) * colours + colour;
      for (int64_t column = 0; column < side; ++column) *out++ = levels[in[column * colours]];
    }
  }
  return tile;
}

Result<SharedRows> TileEncoder::FinishRun() {
  HEARTH_ASSIGN(const auto outputs, run_->Outputs());
  run_.reset();
  const Tensor& rows = outputs[0].tensor;
  HEARTH_REQUIRE(HeldAs(rows.type()) == ElementType::kFloat32 &&
                     rows.size() == int64_t{model_.pictures()->tile_rows} * model_.info().row_width,
                 "the vision encoder gave {}", Describe(rows));
  return std::make_shared<const std::vector<float>>(rows.data<float>(),
                                                    rows.data<float>() + rows.size());
}

}  // namespace hearth
