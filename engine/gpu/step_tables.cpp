#include "engine/gpu/step_tables.h"

#include <algorithm>
#include <bit>

#include "engine/kernels/kv_layout.h"

namespace hearth::gpu {
namespace {

uint32_t Bucket(size_t count) { return count == 0 ? 0 : std::bit_ceil(count); }

}  // namespace

void StepTables::Clear() {
  rows_.clear();
  sampled_.clear();
  sequences_.clear();
  pages_.clear();
  positions_ = 0;
}

SequenceInfo& StepTables::AddSequence(std::span<const TokenId> tokens, int first_position,
                                      int sampled) {
  const auto first_row = static_cast<uint32_t>(rows_.size());
  const auto count = static_cast<uint32_t>(tokens.size());
  for (uint32_t index = 0; index < count; ++index) {
    rows_.push_back(
        {tokens[index], first_position + index, static_cast<uint32_t>(sequences_.size())});
    if (index >= count - sampled) sampled_.push_back(first_row + index);
  }
  return sequences_.emplace_back(SequenceInfo{.first_row = first_row, .count = count});
}

void StepTables::AddPages(uint32_t kind, int positions, FunctionRef<Address(int page)> address) {
  sequences_.back().pages[kind] = pages_.size() * sizeof(Address);
  if (kind == kCrossPages) sequences_.back().cross_length = positions;
  for (int page = 0; page < CeilDiv(positions, kPageTokens); ++page)
    pages_.push_back(address(page));
  positions_ = std::max(positions_, positions);
}

StepShape StepTables::Shape() const {
  return {.rows = {Bucket(rows_.size()), Bucket(sampled_.size())},
          .sequences = Bucket(sequences_.size()),
          .positions = std::max(Bucket(positions_), kSpanPositions),
          .has_adapters = std::ranges::any_of(sequences_, &SequenceInfo::adapter),
          .has_drafts = std::ranges::any_of(sequences_, &SequenceInfo::drafts)};
}

size_t StepTables::bytes() const {
  return std::span(pages_).size_bytes() + std::span(sequences_).size_bytes() +
         std::span(rows_).size_bytes() + std::span(sampled_).size_bytes();
}

StepInfo StepTables::Write(const DeviceBuffer& buffer) const {
  size_t used = 0;
  const auto append = [&](auto items) {
    std::ranges::copy(std::as_bytes(items), buffer.mapped + used);
    return buffer.address + std::exchange(used, used + items.size_bytes());
  };
  const Address pages = append(std::span(pages_));
  StepInfo step{
      .sequences = buffer.address + used,
      .counts = {static_cast<uint32_t>(rows_.size()), static_cast<uint32_t>(sampled_.size())},
      .sequence_count = static_cast<uint32_t>(sequences_.size())};
  for (SequenceInfo sequence : sequences_) {
    for (Address& table : sequence.pages) table += pages;
    append(std::span(&sequence, 1));
  }
  step.rows = append(std::span(rows_));
  step.sampled = append(std::span(sampled_));
  return step;
}

}  // namespace hearth::gpu
