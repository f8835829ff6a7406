#include "converter/quantize/level_search.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

using RowCodes = std::array<uint8_t, kSearchRows>;

// The scales that are tried, over a group's root mean square. 0.13 suits a normal distribution. The
// levels are not symmetric, so a negative scale rounds differently.
constexpr float kScaleRatios[] = {0.116f, -0.123f, 0.129f, -0.134f,
                                  0.139f, -0.146f, 0.154f, -0.164f};

// Columns whose errors reach each other in plain loops. Others get them through the float kernel.
constexpr int kNearColumns = 32;

// Some levels, which are integers, so that the nearest one changes only at multiples of a half.
struct Levels {
  static constexpr int kCells = 4 * kLargestLevel;

  constexpr explicit Levels(std::span<const int8_t> levels) {
    for (size_t code = 0; code < levels.size(); ++code) values[code] = levels[code];
    for (int cell = 0, code = 0; cell <= kCells; ++cell) {
      if (code + 1 < std::ssize(levels) && cell - kCells / 2 >= levels[code] + levels[code + 1])
        ++code;
      code_of_cell[cell] = code;
    }
  }

  // In this order, a NaN gives 0.
  static int CellOf(float x) {
    return static_cast<int>(std::min<float>(kCells, std::max(0.0f, 2 * (x + kLargestLevel))));
  }

  std::array<float, 16> values{};
  std::array<uint8_t, kCells + 1> code_of_cell{};
};

constexpr Levels kCodeLevels(kLevels);
// In half steps.
constexpr Levels kResidualLevels(std::array<int8_t, 4>{-3, -1, 1, 3});

float AsBfloat(float value) { return BfloatToFloat(FloatToBfloat(value)); }

// 0 for a scale so small that its inverse would overflow.
float InverseOf(float scale) { return std::abs(scale) > 1e-37f ? 1 / scale : 0; }

// Adds to `targets`, the columns from `first`, what they must make up for of the `errors` of the
// columns that follow them.
void Spread(const SymmetricMatrix& feedback, std::span<const RowFloats> errors, int first,
            std::span<RowFloats> targets) {
  const int depth = static_cast<int>(errors.size()), count = static_cast<int>(targets.size());
  std::array<float, size_t{kMaxGroup} * kSearchRows> panels;
  for (int column = 0; column < depth && count > 0; ++column) {
    for (int row = 0; row < kSearchRows; row += kPanelRows)
      std::copy_n(&errors[column][row], kPanelRows, &panels[row * depth + column * kPanelRows]);
  }
  std::array<const float*, kFloatTileRows> shares;
  std::array<RowFloats, kFloatTileRows> sums;
  for (int done = 0; done < count; done += kFloatTileRows) {
    const int tile = std::min(kFloatTileRows, count - done);
    for (int at = 0; at < tile; ++at) shares[at] = feedback[first + done + at] + first + count;
    SupportedKernelSets().front().multiply_floats({panels.data(), kSearchRows, depth, shares.data(),
                                                   tile, nullptr, nullptr, sums[0].data(),
                                                   kSearchRows, 1});
    for (int at = 0; at < tile; ++at) {
      for (int row = 0; row < kSearchRows; ++row) targets[done + at][row] += sums[at][row];
    }
  }
}

// One group of columns.
struct Group {
  const Levels& grid;
  size_t index;
  int first;
  std::span<const RowFloats> weights;
  std::span<const RowFloats> targets;  // The weights, with the feedback from later groups.
  const SymmetricMatrix* feedback;

  int size() const { return static_cast<int>(weights.size()); }

  // Returns the squared errors, in units of the scales.
  RowFloats Round(const RowFloats& scales, std::span<RowCodes> codes) const {
    RowFloats inverses, losses{};
    std::ranges::transform(scales, inverses.begin(), InverseOf);
    std::array<RowFloats, kMaxGroup> wanted;
    std::ranges::copy(targets, wanted.begin());
    std::array<RowFloats, kNearColumns> errors;
    for (int near = size() - kNearColumns; near >= 0; near -= kNearColumns) {
      for (int at = kNearColumns; at-- > 0;) {
        const int column = near + at;
        RowFloats target = wanted[column];
        const float* shares =
            feedback != nullptr ? (*feedback)[first + column] + first + near : nullptr;
        for (int later = at + 1; shares != nullptr && later < kNearColumns; ++later) {
          for (int row = 0; row < kSearchRows; ++row)
            target[row] += shares[later] * errors[later][row];
        }
        std::array<int, kSearchRows> cells;
        for (int row = 0; row < kSearchRows; ++row) {
          target[row] *= inverses[row];
          cells[row] = Levels::CellOf(target[row]);
        }
        RowFloats levels;
        for (int row = 0; row < kSearchRows; ++row)
          levels[row] = grid.values[codes[column][row] = grid.code_of_cell[cells[row]]];
        const float importance = shares != nullptr ? shares[at] : 1;
        for (int row = 0; row < kSearchRows; ++row) {
          losses[row] += importance * (target[row] - levels[row]) * (target[row] - levels[row]);
          errors[at][row] = weights[column][row] - levels[row] * scales[row];
        }
      }
      if (feedback != nullptr) Spread(*feedback, errors, first, std::span(wanted).first(near));
    }
    return losses;
  }

  RowFloats Search(std::span<RowCodes> best_codes) const {
    std::array<double, kSearchRows> squares{};
    for (const RowFloats& column : targets) {
      for (int row = 0; row < kSearchRows; ++row) squares[row] += double{column[row]} * column[row];
    }
    RowFloats best_scales{}, least_losses{};
    std::array<RowCodes, kMaxGroup> codes;
    for (const float& ratio : kScaleRatios) {
      RowFloats scales;
      for (int row = 0; row < kSearchRows; ++row)
        scales[row] = AsBfloat(ratio * static_cast<float>(std::sqrt(squares[row] / size())));
      const RowFloats losses = Round(scales, codes);
      RowCodes better;
      for (int row = 0; row < kSearchRows; ++row) {
        const float loss = losses[row] * ratio * ratio;
        better[row] = &ratio == kScaleRatios || loss < least_losses[row] ? 1 : 0;
        if (better[row] == 0) continue;
        least_losses[row] = loss;
        best_scales[row] = scales[row];
      }
      for (int column = 0; column < size(); ++column) {
        for (int row = 0; row < kSearchRows; ++row)
          best_codes[column][row] = better[row] != 0 ? codes[column][row] : best_codes[column][row];
      }
    }
    return best_scales;
  }

  // Rounding shrinks the weights as a whole, which a deep network compounds. This leaves their
  // projection on the originals at full length.
  void KeepLength(std::span<const RowCodes> codes, RowFloats& scales) const {
    std::array<double, kSearchRows> squares{}, products{};
    for (int column = 0; column < size(); ++column) {
      for (int row = 0; row < kSearchRows; ++row) {
        const double weight = weights[column][row];
        squares[row] += weight * weight;
        products[row] += weight * kLevels[codes[column][row]];
      }
    }
    for (int row = 0; row < kSearchRows; ++row) {
      scales[row] = InverseOf(scales[row]) != 0
                        ? AsBfloat(static_cast<float>(squares[row] / products[row]))
                        : scales[row] * 0;
    }
  }
};

// Calls `round` for each group, from the last to the first. It writes the group's codes, and
// returns its scales.
void RoundGroups(const Levels& grid, std::span<const RowFloats> weights,
                 const SymmetricMatrix* feedback, std::span<RowCodes> all_codes,
                 FunctionRef<RowFloats(const Group&, std::span<RowCodes>)> round) {
  const int columns = static_cast<int>(weights.size());
  std::vector<int> starts;
  for (int start = 0; start < columns; start += RotatedGroup(columns - start))
    starts.push_back(start);
  std::vector<RowFloats> targets(weights.begin(), weights.end());
  for (size_t index = starts.size(); index-- > 0;) {
    const int start = starts[index], size = RotatedGroup(columns - start);
    const std::span codes = all_codes.subspan(start, size);
    const std::span own = std::span(targets).subspan(start, size);
    const RowFloats scales =
        round({grid, index, start, weights.subspan(start, size), own, feedback}, codes);
    if (feedback == nullptr) continue;
    // The group's targets are done with, and become its errors.
    for (int column = 0; column < size; ++column) {
      for (int row = 0; row < kSearchRows; ++row)
        own[column][row] =
            weights[start + column][row] - grid.values[codes[column][row]] * scales[row];
    }
    Spread(*feedback, own, 0, std::span(targets).first(start));
  }
}

}  // namespace

RoundedRows RoundToBytes(std::span<const RowFloats> weights) {
  const int columns = static_cast<int>(weights.size());
  RoundedRows rounded{std::vector<RowCodes>(columns)};
  for (int start = 0, size = 0; start < columns; start += size) {
    size = RotatedGroup(columns - start);
    RowFloats& scales = rounded.scales.emplace_back();
    for (const RowFloats& column : weights.subspan(start, size)) {
      for (int row = 0; row < kSearchRows; ++row)
        scales[row] = std::max(scales[row], std::abs(column[row])) + column[row] * 0;
    }
    RowFloats inverses;
    for (int row = 0; row < kSearchRows; ++row)
      inverses[row] = InverseOf(scales[row] = AsBfloat(scales[row] / 127));
    for (int column = start; column < start + size; ++column) {
      for (int row = 0; row < kSearchRows; ++row) {
        rounded.codes[column][row] = static_cast<uint8_t>(
            std::min(255.0f, std::max(0.0f, weights[column][row] * inverses[row] + 128.5f)));
      }
    }
  }
  return rounded;
}

RoundedRows SearchLevels(std::span<const RowFloats> weights, const SymmetricMatrix* feedback) {
  RoundedRows rounded{std::vector<RowCodes>(weights.size())};
  RoundGroups(kCodeLevels, weights, feedback, rounded.codes,
              [&](const Group& group, std::span<RowCodes> codes) {
                RowFloats scales = group.Search(codes);
                if (feedback == nullptr) group.KeepLength(codes, scales);
                return rounded.scales.emplace_back(scales);
              });
  std::ranges::reverse(rounded.scales);
  return rounded;
}

void AddResiduals(std::span<const RowFloats> weights, const SymmetricMatrix* feedback,
                  RoundedRows& rounded) {
  const int columns = static_cast<int>(weights.size());
  std::vector<RowFloats> left(weights.begin(), weights.end());
  for (int column = 0; const RowFloats& scales : rounded.scales) {
    for (const int end = column + RotatedGroup(columns - column); column < end; ++column) {
      for (int row = 0; row < kSearchRows; ++row)
        left[column][row] -= kCodeLevels.values[rounded.codes[column][row]] * scales[row];
    }
  }
  rounded.residuals.resize(columns);
  RoundGroups(kResidualLevels, left, feedback, rounded.residuals,
              [&](const Group& group, std::span<RowCodes> codes) {
                RowFloats scales = rounded.scales[group.index];
                for (float& scale : scales) scale *= kResidualStep / 2;
                group.Round(scales, codes);
                return scales;
              });
}

}  // namespace hearth
