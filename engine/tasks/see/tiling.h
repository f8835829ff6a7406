// Decides a picture's tiles as the model's processor does, and writes their place in a prompt.
//
//   HEARTH_ASSIGN(const Picture picture, Picture::Create(info, pixels, max_tiles));
//   HEARTH_ASSIGN(const PicturePrompt prompt, PlacePictures(model, tokens, {&picture, 1}));
#pragma once

#include <span>
#include <vector>

#include "engine/model/model.h"
#include "engine/tasks/generate/prompt_span.h"
#include "engine/tasks/see/resize.h"

namespace hearth {

// Longer edges would need large tables of filter weights.
inline constexpr int kMaxPictureEdge = 1 << 15;

struct TilePlan {
  PictureSize scaled;  // After the processor's first resizing.
  int rows = 0;        // Of the grid, which is empty if the picture is one tile.
  int columns = 0;

  // The grid's come first, row by row, and then the whole picture's.
  int tiles() const { return rows * columns + 1; }
  bool operator==(const TilePlan&) const = default;
};

struct Picture {
  // `max_tiles` is 0 for as many as the processor makes. With fewer, the picture is scaled to fewer
  // tiles along its longer edge. A large picture is scaled down at once, if that changes no tile.
  static Result<Picture> Create(const PictureInfo& info, Tensor pixels, int max_tiles);

  Tensor pixels;
  TilePlan plan;
  ContentHash hash;  // Of all that decides its tiles.
};

struct Tile {
  size_t picture;
  int index;
};

struct PicturePrompt {
  std::vector<TokenId> tokens;
  std::vector<PromptSpan> spans;
  std::vector<Tile> tiles;  // One for each span.
};

// `tokens` have the model's picture token once for each of `pictures`. Each is replaced by the
// tokens of its picture's tiles.
Result<PicturePrompt> PlacePictures(const Model& model, std::span<const TokenId> tokens,
                                    std::span<const Picture> pictures);

}  // namespace hearth
