// The defaults here are those of each image processor's class in transformers.
#include "converter/tasks/picture_files.h"

#include <algorithm>

namespace hearth {
namespace {

struct ImageProcessor {
  std::string_view name;       // Without a suffix for the back end, such as "Fast".
  std::string_view processor;  // The class that writes its pictures into a prompt.
  PictureInfo defaults;
};

std::vector<ImageProcessor> ImageProcessors() {
  const PictureInfo grid{.tiling = Tiling::kGrid,
                         .resampling = Resampling::kLanczos,
                         .tile_size = 364,
                         .edge = 4 * 364,
                         .levels = kHalfLevels,
                         .separator = "<fake_token_around_image>",
                         .overview = "<global-img>"};
  return {{"Idefics3ImageProcessor", "Idefics3Processor", grid},
          {"SmolVLMImageProcessor", "SmolVLMProcessor", grid},
          {"CLIPImageProcessor",
           "LlavaProcessor",
           {.tiling = Tiling::kCrop, .tile_size = 224, .edge = 224, .levels = kClipLevels}},
          {"SiglipImageProcessor", "LlavaProcessor", {.tile_size = 224, .levels = kHalfLevels}}};
}

// A size is a number, or an object with `key`, or a square's height and width.
Status ReadEdge(const Settings& config, std::string_view name, std::string_view key, int& edge) {
  if (config[name].is_null()) return {};
  const Settings size = config.Section(name);
  if (size.values().is_object()) {
    const bool is_square = key == "height" && size["width"] == size["height"];
    if (size[key].is_null() || size.values().size() != (is_square ? 2 : 1) ||
        (key == "height" && !is_square))
      return config.NotImplemented(
          name, fmt::format("Hearth takes only {}", key == "height" ? "a square" : key));
  }
  HEARTH_ASSIGN(edge, size.values().is_object() ? size.Count(key, 0) : config.Count(name, 0));
  return {};
}

Status ReadSizes(const Settings& config, PictureInfo& info) {
  const bool crops = info.tiling == Tiling::kCrop;
  const Settings::Neutral neutral[] = {{"do_resize", "true"},
                                       {"do_center_crop", crops ? "true" : "false"}};
  HEARTH_TRY(config.RequireNeutral(neutral));
  if (info.tiling == Tiling::kStretch) return ReadEdge(config, "size", "height", info.tile_size);
  HEARTH_TRY(ReadEdge(config, "size", crops ? "shortest_edge" : "longest_edge", info.edge));
  if (crops) return ReadEdge(config, "crop_size", "height", info.tile_size);
  HEARTH_ASSIGN(const bool splits, config.Flag("do_image_splitting", true));
  info.max_tiles = splits ? 0 : 1;
  return ReadEdge(config, "max_image_size", "longest_edge", info.tile_size);
}

}  // namespace

Status ReadColours(const Settings& config, std::string_view key, std::array<float, 3>& colours) {
  const nlohmann::json& given = config[key];
  for (size_t colour = 0; colour < colours.size() && !given.is_null(); ++colour) {
    const nlohmann::json& number =
        given.is_array() && given.size() == colours.size() ? given[colour] : given;
    if (!number.is_number()) return config.Invalid(key, "one number or three");
    colours[colour] = number.get<float>();
  }
  return {};
}

Status ReadLevels(const Settings& config, bool normalizes, Levels& levels) {
  HEARTH_ASSIGN(const bool rescales, config.Flag("do_rescale", true));
  HEARTH_ASSIGN(levels.rescale,
                rescales ? config.Number("rescale_factor", levels.rescale, 1e6) : 1.0F);
  HEARTH_TRY(ReadColours(config, "image_mean", levels.mean));
  HEARTH_TRY(ReadColours(config, "image_std", levels.deviation));
  HEARTH_ASSIGN(normalizes, config.Flag("do_normalize", normalizes));
  if (!normalizes) {
    levels.mean = {};
    levels.deviation = {1, 1, 1};
  }
  if (std::ranges::count(levels.deviation, 0) > 0)
    return config.Invalid("image_std", "other than 0");
  return {};
}

Status ReadResampling(const Settings& config, Resampling& resampling) {
  // Pillow's numbers.
  const nlohmann::json& resample = config["resample"];
  if (resample == 1) {
    resampling = Resampling::kLanczos;
  } else if (resample == 2) {
    resampling = Resampling::kBilinear;
  } else if (resample == 3) {
    resampling = Resampling::kBicubic;
  } else if (!resample.is_null()) {
    return config.NotImplemented("resample", "Hearth has Lanczos, bilinear and bicubic");
  }
  return {};
}

Result<TokenId> ReadPictureToken(std::span<const Path> folders) {
  HEARTH_ASSIGN(const Settings model, Settings::Read(folders, "config.json"));
  for (const char* key : {"image_token_id", "image_token_index"}) {
    if (!model[key].is_null()) return model.Count(key, 0);
  }
  return Fail(ErrorCode::kNotFound, "no config.json gives its image_token_id");
}

Result<PictureInfo> ReadPictureFiles(std::span<const Path> folders, const CompiledText& text) {
  HEARTH_ASSIGN(const Settings processor, Settings::Read(folders, "processor_config.json"));
  // transformers 5 keeps the image processor's settings inside the processor's.
  Settings config = processor.Section("image_processor");
  if (!config.exist()) {
    HEARTH_ASSIGN(config, Settings::Read(folders, "preprocessor_config.json"));
  }
  HEARTH_REQUIRE(config.exist(), "there is no preprocessor_config.json");
  HEARTH_ASSIGN(const std::string type, config.Text("image_processor_type", ""));
  HEARTH_ASSIGN(std::string writer, config.Text("processor_class", ""));
  HEARTH_ASSIGN(writer, processor.Text("processor_class", writer));
  const std::vector<ImageProcessor> known = ImageProcessors();
  const auto found = std::ranges::find_if(known, [&](const ImageProcessor& each) {
    return type.starts_with(each.name) && writer == each.processor;
  });
  if (found == known.end()) {
    return Fail(ErrorCode::kUnsupported,
                "the image processor '{:.60}' of '{:.60}' is not implemented", type, writer);
  }
  PictureInfo info = found->defaults;
  HEARTH_TRY(ReadSizes(config, info));
  HEARTH_TRY(ReadLevels(config, /*normalizes=*/true, info.levels));
  HEARTH_TRY(ReadResampling(config, info.resampling));
  HEARTH_ASSIGN(info.tile_rows, processor.Count("image_seq_len", 0));
  HEARTH_ASSIGN(info.token, ReadPictureToken(folders));
  // Any other token could come from a user's text.
  HEARTH_REQUIRE(std::ranges::any_of(text.special_tokens,
                                     [&](const auto& entry) { return entry.second == info.token; }),
                 "its image_token_id {} is no special token of its tokenizer", info.token);
  return info;
}

}  // namespace hearth
