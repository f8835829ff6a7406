// Looks up a row of a table for each token, unless the step gives the row.
#include <algorithm>

#include "engine/fused/cpu/operators.h"
#include "engine/package/tensor_check.h"

namespace hearth {
namespace {

// The ids below `end` that no earlier range has take the row `offset + step * id`.
struct IdRange {
  int64_t end, offset, step;
};

Result<std::vector<IdRange>> ReadIdRanges(NodeReader& node, int64_t rows) {
  if (!node.info().Has("ranges")) return std::vector<IdRange>{{rows, 0, 1}};
  HEARTH_ASSIGN(const auto numbers, node.Ints("ranges"));
  std::vector<IdRange> ranges;
  for (int64_t at = 0, first = 0; at + 3 <= std::ssize(numbers); at += 3) {
    const auto [end, offset, step] =
        ranges.emplace_back(IdRange{numbers[at], numbers[at + 1], numbers[at + 2]});
    if (end <= first || end > kMaxDimension || (step != 0 && step != 1) || offset < -step * first ||
        offset >= rows - step * (end - 1)) {
      return Misshapen("a range of ids is outside its table");
    }
    first = end;
  }
  if (ranges.empty()) return Misshapen("it has no range of ids");
  return ranges;
}

}  // namespace

// A large table comes in parts of equally many rows, so that only the parts in use are verified,
// and so read from the disk.
BuiltOperator BuildEmbed(NodeReader& node) {
  HEARTH_TRY(node.Tokens(0));
  std::vector<Weights> parts;
  int64_t rows = 0;
  for (int input = 1; input < std::max(node.inputs(), 2); ++input) {
    HEARTH_ASSIGN(parts.emplace_back(), ReadMatrix(node, input));
    if (parts.back().columns != parts[0].columns || parts.back().rows > parts[0].rows ||
        rows % parts[0].rows != 0) {
      return Misshapen("the parts of its table differ in size");
    }
    rows += parts.back().rows;
  }
  HEARTH_ASSIGN(const Rows out, node.Output(0, {RowSet::kAll}, parts[0].columns));
  HEARTH_ASSIGN(std::vector<IdRange> ranges, ReadIdRanges(node, std::min(rows, kMaxDimension)));
  const auto ids = static_cast<int>(ranges.back().end);
  int& embedded = node.context().embedded_tokens;
  embedded = embedded == 0 ? ids : std::min(embedded, ids);
  return MakeOperator([out, parts = std::move(parts),
                       ranges = std::move(ranges)](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      const int64_t id = step.tokens[row];
      if (id < 0) {
        const SequenceRows& sequence = step.SequenceOf(row);
        std::copy_n(sequence.given_rows[row - sequence.first_row], out.width, step.Row(out, row));
        return;
      }
      const IdRange& range = *std::ranges::upper_bound(ranges, id, {}, &IdRange::end);
      const auto index = static_cast<int>(range.offset + range.step * id);
      const Weights& part = parts[index / parts[0].rows];
      if (part.check != nullptr) part.check->Run();
      part.ReadRow(index % parts[0].rows, step.Row(out, row));
    });
  });
}

}  // namespace hearth
