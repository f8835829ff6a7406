#include "tools/run/image.h"

#include <algorithm>
#include <cmath>

#include "engine/generic/generic_run.h"
#include "engine/package/package.h"
#include "engine/tasks/see/resize.h"
#include "tools/pictures/picture.h"

namespace hearth {
namespace {

// The processors truncate quotients of doubles, so each is computed in their order.
Result<PictureSize> ScaledSize(const ImageInput& image, PictureSize size) {
  constexpr double kMostPixels = 1 << 26;
  if (image.edge == 0) return image.height > 0 ? PictureSize{image.width, image.height} : size;
  const double shorter = std::min(size.width, size.height);
  const double longer = std::max(size.width, size.height);
  double exact = image.edge;
  if (image.longest_edge > 0 && longer / shorter * exact > image.longest_edge)
    exact = image.longest_edge * shorter / longer;
  const double across = std::max(std::nearbyint(exact), 1.0), along = exact * longer / shorter;
  if (across == shorter) return size;
  HEARTH_REQUIRE(across * along <= kMostPixels, "it is too narrow, at {} by {} pixels", size.width,
                 size.height);
  const PictureSize wide{static_cast<int>(along), static_cast<int>(across)};
  return size.width < size.height ? PictureSize{wide.height, wide.width} : wide;
}

int Margin(const ImageInput& image, int side, int kept) {
  const double half = (side - kept) / 2.0;
  return static_cast<int>(image.rounds_crop && half > 0 ? std::nearbyint(half) : std::floor(half));
}

Result<Tensor> Prepare(const ImageInput& image, const Tensor& original, bool channels_last,
                       const TensorMemory& memory) {
  HEARTH_ASSIGN(const PictureSize size, ScaledSize(image, SizeOf(original)));
  HEARTH_ASSIGN(const Tensor pixels, Resize(original, size, image.resampling, memory));
  const auto [width, height] =
      image.crop_height > 0 ? PictureSize{image.crop_width, image.crop_height} : size;
  HEARTH_ASSIGN(Tensor planes,
                memory.Allocate(ElementType::kFloat32, channels_last ? Shape{1, height, width, 3}
                                                                     : Shape{1, 3, height, width}));
  const int top = Margin(image, size.height, height), left = Margin(image, size.width, width);
  const int64_t area = int64_t{height} * width;
  for (int64_t at = 0; at < area; ++at) {
    const int64_t y = top + at / width, x = left + at % width;
    const bool is_inside = y >= 0 && y < size.height && x >= 0 && x < size.width;
    for (int channel = 0; channel < 3; ++channel) {
      const int colour = image.blue_first ? 2 - channel : channel;
      const uint8_t byte =
          is_inside ? pixels.data<uint8_t>()[(y * size.width + x) * 3 + colour] : 0;
      planes.data<float>()[channels_last ? at * 3 + channel : channel * area + at] =
          image.levels.Of(byte, colour);
    }
  }
  return planes;
}

// A detector's pixel_mask marks the padding in a batch, of which one picture has none.
Status AddMask(const GenericProgram& program, const Tensor& planes, const TensorMemory& memory,
               std::vector<NamedTensor>& inputs) {
  const std::string name = "pixel_mask";
  const auto port = std::ranges::find(program.inputs, name, &Port::name);
  if (port == program.inputs.end() || std::ranges::count(inputs, name, &NamedTensor::name) > 0)
    return {};
  Shape shape = {1, planes.dim(2), planes.dim(3)};
  const Shape declared = program.values[port->value].shape.value_or(Shape());
  for (size_t axis = 0; axis < std::min(shape.size(), declared.size()); ++axis) {
    if (declared[axis] != kOpenDimension) shape[axis] = declared[axis];
  }
  HEARTH_ASSIGN(Tensor mask, memory.Allocate(ElementType::kInt64, shape));
  std::fill_n(mask.data<int64_t>(), mask.size(), 1);
  inputs.push_back({name, std::move(mask)});
  return {};
}

Result<const Port*> ImagePort(const GenericProgram& program, const std::string& name) {
  const auto takes_it = [&](const Port& port) {
    const ValueInfo& value = program.values[port.value];
    return (name.empty() || port.name == name) && IsFloat(value.type) && value.shape &&
           value.shape->size() == 4;
  };
  const auto count = std::ranges::count_if(program.inputs, takes_it);
  HEARTH_REQUIRE(count > 0, "the graph has no input {}{}of floats with four axes to take a picture",
                 name, name.empty() ? "" : " ");
  HEARTH_REQUIRE(count == 1, "several inputs could take the picture; use --input NAME=FILE");
  return &*std::ranges::find_if(program.inputs, takes_it);
}

}  // namespace

Status AddImage(const Model& model, const std::string& graph, const std::string& name,
                const Path& file, const TensorMemory& memory, std::vector<NamedTensor>& inputs) {
  HEARTH_ASSIGN(const GenericProgram* program, model.FindGraph(graph));
  HEARTH_ASSIGN(const Port* port, ImagePort(*program, name));
  const std::optional<ImageInput>& image = model.package().description().image_input;
  HEARTH_REQUIRE(image,
                 "the package does not say how to prepare a picture; convert the model with its "
                 "preprocessor_config.json beside it, or give a .npy file");
  HEARTH_REQUIRE(image->refusal.empty(), "the picture cannot be prepared, so give a .npy file: {}",
                 image->refusal);
  HEARTH_ASSIGN(const std::string bytes, ReadFile(file, kMaxPictureFileBytes));
  HEARTH_ASSIGN(const client::Picture picture, DecodePicture(bytes, file.string()));
  const Tensor pixels(ElementType::kUint8, {picture.height, picture.width, 3}, picture.rgb.data(),
                      nullptr);
  const Shape shape = program->values[port->value].shape.value_or(Shape(4));
  const Result<Tensor> planes = Prepare(*image, pixels, shape[3] == 3 && shape[1] != 3, memory);
  if (!planes) return InContext(file.string(), planes.error());
  inputs.push_back({port->name, *planes});
  return AddMask(*program, *planes, memory, inputs);
}

}  // namespace hearth
