#include "engine/tasks/see/tiling.h"

#include <algorithm>

#include "engine/package/content_hasher.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

// A crop keeps little of a narrower picture, whose scaled copy would be huge.
constexpr int kMostCroppedAspect = 64;

// In a tile's text: the place of its rows.
constexpr char kRowsMark = '\0';

// The processor truncates quotients of doubles, so each is computed in its order.
int ShorterEdge(PictureSize size, int longer) {
  const double aspect = static_cast<double>(size.width) / size.height;
  return static_cast<int>(size.width >= size.height ? longer / aspect : longer * aspect);
}

PictureSize Oriented(PictureSize like, int longer, int shorter) {
  return like.width >= like.height ? PictureSize{longer, shorter} : PictureSize{shorter, longer};
}

TilePlan PlanGrid(const PictureInfo& info, PictureSize size, int edge) {
  const int shorter = ShorterEdge(size, edge);
  TilePlan plan{Oriented(size, edge, std::max(1, shorter + shorter % 2))};
  const int along = CeilDiv(edge, info.tile_size);
  const int across = CeilDiv(ShorterEdge(plan.scaled, along * info.tile_size), info.tile_size);
  if (info.max_tiles == 1 || along == 1) return plan;
  const PictureSize grid = Oriented(plan.scaled, along, std::max(1, across));
  return {plan.scaled, grid.height, grid.width};
}

TilePlan PlanTiles(const PictureInfo& info, PictureSize size, int max_tiles) {
  if (info.tiling == Tiling::kStretch) return {{info.tile_size, info.tile_size}};
  if (info.tiling == Tiling::kCrop) {
    const int64_t longer = std::max(size.width, size.height);
    return {Oriented(size, static_cast<int>(info.edge * longer / std::min(size.width, size.height)),
                     info.edge)};
  }
  TilePlan plan = PlanGrid(info, size, info.edge);
  for (int along = CeilDiv(info.edge, info.tile_size); max_tiles > 0 && plan.tiles() > max_tiles;)
    plan = PlanGrid(info, size, --along * info.tile_size);
  return plan;
}

template <class... Numbers>
ContentHash HashOf(Bytes bytes, Numbers... numbers) {
  ContentHasher hasher;
  hasher.Add(bytes);
  const std::array<int, sizeof...(numbers)> fields = {numbers...};
  hasher.Add(std::as_bytes(std::span(fields)));
  return hasher.Digest();
}

std::string TextOfTiles(const PictureInfo& info, const TilePlan& plan) {
  std::string text;
  for (int row = 1; row <= plan.rows; ++row) {
    for (int column = 1; column <= plan.columns; ++column)
      text += fmt::format("{}<row_{}_col_{}>{}", info.separator, row, column, kRowsMark);
    text += row < plan.rows ? "\n" : "\n\n";
  }
  return text + info.separator + info.overview + kRowsMark + info.separator;
}

Status AppendTiles(const Model& model, const Picture& picture, size_t index,
                   PicturePrompt& prompt) {
  const PictureInfo& info = *model.pictures();
  const std::string text = TextOfTiles(info, picture.plan);
  for (size_t start = 0, tile = 0;; ++tile) {
    const size_t end = text.find(kRowsMark, start);
    HEARTH_ASSIGN(
        const std::vector<TokenId> tokens,
        model.text()->EncodeText(text.substr(start, end - start), /*starts_sequence=*/false));
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    if (end == std::string::npos) return {};
    prompt.tiles.push_back({index, static_cast<int>(tile)});
    prompt.spans.push_back(
        {static_cast<int>(prompt.tokens.size()), info.tile_rows,
         HashOf(std::as_bytes(std::span(picture.hash)), static_cast<int>(tile))});
    prompt.tokens.insert(prompt.tokens.end(), info.tile_rows, info.token);
    start = end + 1;
  }
}

}  // namespace

Result<Picture> Picture::Create(const PictureInfo& info, Tensor pixels, int max_tiles) {
  const PictureSize size = SizeOf(pixels);
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  HEARTH_REQUIRE(shorter > 0 && longer <= kMaxPictureEdge,
                 "it is {} by {} pixels; an edge must have 1 to {}", size.width, size.height,
                 kMaxPictureEdge);
  HEARTH_REQUIRE(info.tiling != Tiling::kCrop || longer <= kMostCroppedAspect * shorter,
                 "one edge is over {} times as long as the other, and the model sees only a square",
                 kMostCroppedAspect);
  const TilePlan plan = PlanTiles(info, size, max_tiles);
  if (plan.scaled.pixels() < size.pixels() && PlanTiles(info, plan.scaled, max_tiles) == plan) {
    HEARTH_ASSIGN(pixels, Resize(pixels, plan.scaled, info.resampling, TensorMemory()));
  }
  const ContentHash hash = HashOf({pixels.data(), pixels.bytes()}, SizeOf(pixels).width,
                                  plan.scaled.width, plan.scaled.height, plan.rows, plan.columns);
  return Picture{std::move(pixels), plan, hash};
}

Result<PicturePrompt> PlacePictures(const Model& model, std::span<const TokenId> tokens,
                                    std::span<const Picture> pictures) {
  const TokenId mark = model.pictures()->token;
  const auto marks = std::ranges::count(tokens, mark);
  HEARTH_REQUIRE(marks == std::ssize(pictures),
                 "the chat has {} pictures, and the model's template writes {}; put them in the "
                 "user's messages",
                 pictures.size(), marks);
  PicturePrompt prompt;
  size_t next = 0;
  for (const TokenId token : tokens) {
    if (token != mark) {
      prompt.tokens.push_back(token);
      continue;
    }
    HEARTH_TRY(AppendTiles(model, pictures[next], next, prompt));
    ++next;
  }
  return prompt;
}

}  // namespace hearth
