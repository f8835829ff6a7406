// Collects what the shaders must know of one step: its rows, sequences and pages.
#pragma once

#include <compare>
#include <span>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/base/token.h"
#include "engine/gpu/driver.h"

namespace hearth::gpu {

// What a recording depends on. The counts are rounded up to powers of two, so that a few
// recordings serve all steps; the shaders read the real ones.
struct StepShape {
  uint32_t pass = 0;
  std::array<uint32_t, 2> rows{};  // All, and sampled.
  uint32_t sequences = 0;
  uint32_t positions = 0;  // The most that an attention reads.
  bool has_adapters = false;
  bool has_drafts = false;
  bool wants_queries = false;

  auto operator<=>(const StepShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

class StepTables {
 public:
  void Clear();

  // Adds a row for each token, of which the last `sampled` are sampled. The result is valid until
  // the next call.
  SequenceInfo& AddSequence(std::span<const TokenId> tokens, int first_position, int sampled);
  // Gives the last sequence its pages of one kind, for `positions` positions.
  void AddPages(uint32_t kind, int positions, FunctionRef<Address(int page)> address);

  StepShape Shape() const;

  // Writes the arrays, which take bytes(), into `buffer`, and returns their header.
  size_t bytes() const;
  StepInfo Write(const DeviceBuffer& buffer) const;

 private:
  std::vector<RowInfo> rows_;
  std::vector<uint32_t> sampled_;
  std::vector<SequenceInfo> sequences_;  // Their `pages` are offsets into `pages_`.
  std::vector<Address> pages_;
  int positions_ = 0;
};

}  // namespace hearth::gpu
