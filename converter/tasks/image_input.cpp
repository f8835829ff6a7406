#include "converter/tasks/image_input.h"

#include <algorithm>
#include <charconv>

#include "converter/tasks/picture_files.h"

namespace hearth {
namespace {

constexpr Levels kImageNet{.mean = {0.485F, 0.456F, 0.406F}, .deviation = {0.229F, 0.224F, 0.225F}};

// The defaults of an image processor's class in transformers. Where they have `edge`, a size that
// is a plain number is the shorter edge's, and else a square's.
std::optional<ImageInput> DefaultsOf(std::string_view family) {
  using enum Resampling;
  const auto square = [](int side, Resampling resampling, const Levels& levels, int crop = 0) {
    return ImageInput{"", side, side, 0, 0, resampling, crop, crop, false, levels};
  };
  const auto by_edge = [](int edge, Resampling resampling, const Levels& levels, int crop = 0) {
    return ImageInput{"", 0, 0, edge, 0, resampling, crop, crop, false, levels};
  };
  if (family == "ViT") return square(224, kBilinear, kHalfLevels);
  if (family == "Beit" || family == "Siglip") return square(224, kBicubic, kHalfLevels);
  if (family == "DeiT") return square(256, kBicubic, kHalfLevels, 224);
  if (family == "RTDetr") return square(640, kBilinear, kImageNet);
  if (family == "Segformer") return square(512, kBilinear, kImageNet);
  if (family == "Bit" || family == "CLIP") return by_edge(224, kBicubic, kClipLevels, 224);
  if (family == "ConvNext") return by_edge(384, kBicubic, kHalfLevels);
  if (family == "MobileNetV1" || family == "MobileNetV2")
    return by_edge(256, kBilinear, kHalfLevels, 224);
  if (family == "MobileViT") return by_edge(224, kBicubic, {}, 256);
  if (family != "Detr" && family != "ConditionalDetr" && family != "DeformableDetr")
    return std::nullopt;
  ImageInput detr = by_edge(800, kBilinear, kImageNet);
  detr.longest_edge = 1333;
  return detr;
}

// A number, or an object with a height and a width.
Status ReadSides(const Settings& config, std::string_view key, int& height, int& width) {
  const Settings size = config.Section(key);
  if (!size.values().is_object()) {
    HEARTH_ASSIGN(height, config.Count(key, height));
    HEARTH_ASSIGN(width, config.Count(key, width));
    return {};
  }
  HEARTH_ASSIGN(height, size.Count("height", 0));
  HEARTH_ASSIGN(width, size.Count("width", 0));
  if (height > 0 && width > 0) return {};
  return config.NotImplemented(key, "Hearth takes a height and a width, or a shortest_edge");
}

Status ReadSize(const Settings& config, ImageInput& image) {
  const Settings size = config.Section("size");
  if (size.values().is_object() && !size["shortest_edge"].is_null()) {
    image.height = image.width = 0;
    HEARTH_ASSIGN(image.edge, size.Count("shortest_edge", 0));
    HEARTH_ASSIGN(image.longest_edge, size.Count("longest_edge", 0));
  } else if (!size.values().is_object() && image.edge > 0) {
    HEARTH_ASSIGN(image.edge, config.Count("size", image.edge));
    HEARTH_ASSIGN(image.longest_edge, config.Count("max_size", image.longest_edge));
  } else {
    image.edge = image.longest_edge = 0;
    return ReadSides(config, "size", image.height, image.width);
  }
  return {};
}

// The crop has the stated size, and is this share of the scaled picture.
Result<int> Uncropped(const Settings& config, int side) {
  const nlohmann::json& given = config["crop_pct"];
  const double share = given.is_number() ? given.get<double>() : 0.875;
  if (!(share >= 0.1 && share <= 2)) return config.Invalid("crop_pct", "from 0.1 to 2");
  return static_cast<int>(std::min(side, ImageInput::kMaxSide + 1) / share);
}

Status CropAsConvNext(const Settings& config, ImageInput& image) {
  constexpr int kLeastStretched = 384;
  if (image.edge >= kLeastStretched) {
    image.height = image.width = std::exchange(image.edge, 0);
    return {};
  }
  image.crop_height = image.crop_width = image.edge;
  HEARTH_ASSIGN(image.edge, Uncropped(config, image.edge));
  return {};
}

Result<ImageInput> ReadProcessor(const Settings& config) {
  HEARTH_ASSIGN(std::string type, config.Text("feature_extractor_type", ""));
  HEARTH_ASSIGN(type, config.Text("image_processor_type", type));
  const std::string family =
      type.substr(0, std::min(type.find("ImageProcessor"), type.find("FeatureExtractor")));
  std::optional<ImageInput> image = DefaultsOf(family);
  if (!image) {
    return Fail(ErrorCode::kUnsupported, "the image processor '{:.60}' is not implemented", type);
  }
  const Settings::Neutral neutral[] = {{"pad_size"}};
  HEARTH_TRY(config.RequireNeutral(neutral));
  HEARTH_TRY(ReadSize(config, *image));
  HEARTH_ASSIGN(const bool crops, config.Flag("do_center_crop", image->crop_height > 0));
  if (crops) {
    HEARTH_TRY(ReadSides(config, "crop_size", image->crop_height, image->crop_width));
  } else {
    image->crop_height = image->crop_width = 0;
  }
  HEARTH_ASSIGN(const bool resizes, config.Flag("do_resize", true));
  if (!resizes) image->height = image->width = image->edge = 0;
  if (family == "ConvNext" && image->edge > 0) HEARTH_TRY(CropAsConvNext(config, *image));
  HEARTH_TRY(ReadResampling(config, image->resampling));
  const bool is_mobile_vit = family == "MobileViT";
  HEARTH_TRY(
      ReadLevels(config, /*normalizes=*/!is_mobile_vit && family != "RTDetr", image->levels));
  HEARTH_ASSIGN(image->blue_first, config.Flag("do_flip_channels", is_mobile_vit));
  HEARTH_ASSIGN(image->blue_first, config.Flag("do_flip_channel_order", image->blue_first));
  return *image;
}

Result<ImageInput> ReadTimm(const Settings& config) {
  const nlohmann::json& size = config["input_size"];
  if (!size.is_array() || size.size() != 3 || !size[1].is_number_unsigned() || size[1] != size[2])
    return config.NotImplemented("input_size", "Hearth takes only a square");
  const Settings::Neutral neutral[] = {{"crop_mode", "\"center\""}};
  HEARTH_TRY(config.RequireNeutral(neutral));
  ImageInput image{.rounds_crop = true, .levels = kImageNet};
  image.crop_height = image.crop_width =
      static_cast<int>(std::min<uint64_t>(size[1].get<uint64_t>(), INT_MAX));
  HEARTH_ASSIGN(image.edge, Uncropped(config, image.crop_height));
  HEARTH_ASSIGN(const std::string method, config.Text("interpolation", "bicubic"));
  if (method != "bilinear" && method != "bicubic")
    return config.NotImplemented("interpolation", "Hearth has bilinear and bicubic");
  image.resampling = method == "bilinear" ? Resampling::kBilinear : Resampling::kBicubic;
  HEARTH_TRY(ReadColours(config, "mean", image.levels.mean));
  HEARTH_TRY(ReadColours(config, "std", image.levels.deviation));
  return image;
}

Result<std::vector<std::string>> ReadLabels(const Settings& model) {
  constexpr size_t kMostLabels = 1 << 16;
  const char* key = model["id2label"].is_object() ? "id2label" : "label_names";
  std::vector<std::string> labels;
  for (const auto& [number, label] : model[key].items()) {
    size_t index = kMostLabels;
    std::from_chars(number.data(), number.data() + number.size(), index);
    if (index >= kMostLabels || !label.is_string())
      return model.Invalid(key, "up to 65,536 names by their numbers");
    labels.resize(std::max(labels.size(), index + 1));
    labels[index] = label.get<std::string>();
  }
  return labels;
}

Result<std::optional<ImageInput>> ReadFiles(std::span<const Path> folders) {
  HEARTH_ASSIGN(const Settings model, Settings::Read(folders, "config.json"));
  HEARTH_ASSIGN(const Settings processor, Settings::Read(folders, "preprocessor_config.json"));
  const Settings timm = model.Section("pretrained_cfg");
  if (!processor.exist() && !timm.exist()) return std::nullopt;
  HEARTH_ASSIGN(ImageInput image, timm.exist() ? ReadTimm(timm) : ReadProcessor(processor));
  HEARTH_REQUIRE(image.valid(), "its processor's sizes are not from 1 to {}", ImageInput::kMaxSide);
  HEARTH_ASSIGN(image.labels, ReadLabels(model));
  image.multi_label = model["problem_type"] == "multi_label_classification";
  return image;
}

}  // namespace

std::optional<ImageInput> ReadImageInput(std::span<const Path> folders) {
  Result<std::optional<ImageInput>> image = ReadFiles(folders);
  return image ? std::move(*image) : ImageInput{image.error().message};
}

}  // namespace hearth
