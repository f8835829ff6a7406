#include "daemon/memory/saved_blocks.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/package/content_hasher.h"

namespace hearth {
namespace {

// The hash does not resist forged collisions, so the name also starts with the uid.
std::string NameAfter(const std::string& previous, std::span<const TokenId> tokens) {
  ContentHasher hasher;
  hasher.Add(std::as_bytes(std::span(previous)));
  hasher.Add(std::as_bytes(tokens));
  return fmt::format("{}-{:02x}", previous.substr(0, previous.find('-')),
                     fmt::join(hasher.Digest(), ""));
}

}  // namespace

BlockNames::BlockNames(std::string seed, std::span<const TokenId> tokens)
    : tokens_(tokens), before_page_{std::move(seed)} {
  for (; tokens.size() > kPageTokens; tokens = tokens.subspan(kPageTokens))
    before_page_.push_back(NameAfter(before_page_.back(), tokens.first(kPageTokens)));
}

SavedBlock BlockNames::At(BlockKind kind, int end) const {
  SavedBlock block{"", kind, end};
  block.name =
      NameAfter(before_page_[block.page()], tokens_.first(end).last(block.tokens_in_page()));
  if (kind != BlockKind::kPage) block.name += kind == BlockKind::kState ? "-state" : "-window";
  return block;
}

std::vector<SavedBlock> BlockNames::ToGoOnFrom(int position, const SequenceLayout& layout,
                                               int first_page) const {
  std::vector<SavedBlock> blocks;
  const auto add_pages = [&](BlockKind kind, int page) {
    for (; layout.BytesOf(kind) > 0 && page * kPageTokens < position; ++page)
      blocks.push_back(At(kind, std::min((page + 1) * kPageTokens, position)));
  };
  add_pages(BlockKind::kPage, first_page);
  add_pages(BlockKind::kWindowPage, std::max(first_page, layout.FirstWindowPage(position)));
  if (layout.needs_checkpoints()) blocks.push_back(At(BlockKind::kState, position));
  return blocks;
}

}  // namespace hearth
