#include "engine/gpu/products.h"

#include <algorithm>
#include <set>

namespace hearth::gpu {
namespace {

// With more rows than two workgroups of these take, bringing weights into shared memory pays.
constexpr uint32_t kMostFewRows = 8;

// A weight takes as long to read from memory as this many multiplications.
constexpr uint64_t kReadWork = 4;

uint32_t FormatOf(const Weights& weights) {
  if (!weights.quantized) return 32 | kBlockColumns << 8 | kFloatMathFormat;
  const QuantizedFormat& format = weights.quantized->layout.format;
  return format.bits | format.block() << 8 | (format.rotated ? kRotatedFormat : 0) |
         (format.float_activations ? kFloatMathFormat : 0);
}

// In words: see ProductPart.
uint32_t RoundedWidth(const Matrix& matrix) {
  if ((matrix.format & kFloatMathFormat) != 0) return matrix.padded;
  const uint32_t blocks = matrix.padded / (matrix.format >> 8 & 0xFF);
  return matrix.padded / 4 + 2 * blocks + (matrix.residuals != 0 ? matrix.padded : 0);
}

Pipeline PipelineFor(const DeviceInfo& info, uint32_t format, uint32_t tile_rows) {
  const bool floats = (format & kFloatMathFormat) != 0, dots = info.dot != IntegerDot::kNone;
  const uint32_t is_signed = info.dot == IntegerDot::kSigned ? 1 : 0;
  if (tile_rows < kTileRows) {
    return {floats ? Shader::kFewFloats
            : dots ? Shader::kFewDots
                   : Shader::kFewIntegers,
            {format, is_signed, tile_rows, tile_rows < kMostFewRows ? 128u : 64u}};
  }
  // The other formats scale their sums too often to gain from it.
  if (info.cooperative && (format & kRotatedFormat) != 0) {
    const auto [m, n, k, subgroup] = *info.cooperative;
    const uint32_t accumulators = kTileRows / m * (kTileOutputs / n);
    return {Shader::kManyCooperative, {format, 1, m, n, k, CeilDiv(accumulators, 128 / subgroup)}};
  }
  return {floats ? Shader::kManyFloats
          : dots ? Shader::kManyDots
                 : Shader::kManyIntegers,
          {format, is_signed}};
}

// The matrices that multiply one input, of each expert if there are any.
class Multiplication {
 public:
  // `matrices` has an entry for each expert and part. Each part's `rounded` is filled in here.
  Multiplication(Builder& builder, const RowRange& members, const std::vector<Matrix>& matrices,
                 std::vector<ProductPart> parts, const ProductTask& task)
      : info_(builder.info()), task_(task) {
    builder.Reuse(kRounded);
    for (size_t part = 0; part < parts.size(); ++part) {
      uint32_t width = 0;
      for (size_t at = part; at < matrices.size(); at += parts.size()) {
        width = std::max(width, RoundedWidth(matrices[at]));
        padded_ = std::max(padded_, matrices[at].padded);
        formats_.insert(matrices[at].format);
      }
      parts[part].rounded = builder.TakeRows(kRounded, members, width);
      most_outputs_ = std::max(most_outputs_, matrices[part].rows);
      weights_ += uint64_t{matrices[part].rows} * matrices[part].padded;
    }
    task_.parts = builder.Table(parts);
    task_.matrices = builder.Table(matrices);
    task_.part_count = parts.size();
    // Several parts would each compute it.
    if (parts.size() == 1) task_.producer = builder.TakeProducer(task.source);
  }

  const ProductTask& task() const { return task_; }
  uint32_t most_outputs() const { return most_outputs_; }

  void Emit(uint32_t members, uint32_t tile_rows, uint32_t tiles,
            std::vector<Dispatch>& dispatches) const {
    const size_t first = dispatches.size();
    const uint32_t parts = task_.part_count;
    dispatches.push_back({{Shader::kRound},
                          {members, CeilDiv(padded_, kRoundColumns), parts},
                          uint64_t{64} * members * padded_ * parts});
    const uint32_t outputs = tile_rows < kTileRows ? kPanelRows : kTileOutputs;
    for (const uint32_t format : formats_) {
      dispatches.push_back({.pipeline = PipelineFor(info_, format, tile_rows),
                            .groups = {CeilDiv(most_outputs_, outputs), tiles, parts},
                            .work = weights_ * tiles * std::max<uint64_t>(tile_rows, kReadWork),
                            .waits = format == *formats_.begin()});
    }
    for (Dispatch& added : std::span(dispatches).subspan(first)) added.SetTask(task_);
  }

 private:
  const DeviceInfo& info_;
  ProductTask task_;
  std::set<uint32_t> formats_;
  uint32_t padded_ = 0;
  uint32_t most_outputs_ = 0;
  uint64_t weights_ = 0;  // Of one expert.
};

void AddRefining(Builder& builder, const RowRange& range, const ProductTask& product, size_t part,
                 const Matrix& matrix) {
  const RefineTask task{product.parts + part * sizeof(ProductPart),
                        product.matrices + part * sizeof(Matrix),
                        builder.TakeRows(kRounded, range, kRefinePiles + 1)};
  const uint64_t work = uint64_t{8} * kRefinePiles * kRefinePiles + uint64_t{8} * matrix.rows;
  builder.AddStage(range, [=](const StepShape& shape, std::vector<Dispatch>& dispatches) {
    const uint32_t rows = shape.rows[range.sampled ? 1 : 0];
    for (uint32_t phase = 0; phase < 3; ++phase) {
      const uint32_t groups = phase == 2 ? kRefinePiles : CeilDiv(kRefinePiles, 64u);
      dispatches.push_back({{Shader::kRefine, {phase}}, {groups, rows, 1}, rows * work});
      dispatches.back().SetTask(task);
    }
  });
}

// How a step's members are cut into tiles.
struct ExpertTiling {
  ExpertTiling(uint32_t rows, uint32_t chosen, uint32_t experts)
      : members(rows * chosen),
        tile_rows(rows == 1                           ? 1
                  : members <= 2 * experts            ? 2
                  : members <= kMostFewRows * experts ? kMostFewRows
                                                      : kTileRows),
        tiles(std::min(members, experts + members / tile_rows)) {}

  uint32_t members, tile_rows, tiles;
};

}  // namespace

Matrix DescribeMatrix(Builder& builder, const Weights& weights, std::span<const float> bias) {
  const auto narrow = [](auto size) { return static_cast<uint32_t>(size); };
  Matrix matrix{.bias = builder.Constant(bias),
                .format = FormatOf(weights),
                .rows = narrow(weights.rows),
                .columns = narrow(weights.columns),
                .padded = narrow(RoundUp(weights.columns, kBlockColumns)),
                .group = kBlockColumns,
                .factor = 1};
  if (!weights.quantized) {
    const auto* floats = reinterpret_cast<const std::byte*>(weights.floats);
    matrix.codes = builder.Constant({floats, weights.float_bytes()}, weights.check);
    return matrix;
  }
  const PanelLayout& layout = weights.quantized->layout;
  matrix.codes = builder.Constant({weights.quantized->data, layout.bytes()}, weights.check);
  matrix.padded = layout.padded_columns();
  matrix.group = layout.format.group;
  matrix.groups = layout.groups();
  matrix.scales = layout.scales_offset();
  matrix.zeros = layout.format.zero_points ? layout.zeros_offset() : 0;
  matrix.factors = layout.factors_offset();
  matrix.residuals = layout.format.residuals ? layout.residuals_offset() : 0;
  matrix.factor = weights.quantized->factor;
  return matrix;
}

void AddProduct(Builder& builder, const RowRange& range, const DeviceRows& source,
                std::span<const ProductOperand> operands, bool refines) {
  std::vector<Matrix> matrices;
  std::vector<ProductPart> parts;
  for (const auto& [weights, result, bias, value] : operands) {
    matrices.push_back(DescribeMatrix(builder, *weights, bias));
    parts.push_back({.result = result, .value = static_cast<uint32_t>(value.value_or(0))});
  }
  const Multiplication product(builder, range, matrices, parts, {.source = source});
  const bool takes_adapters = operands[0].value.has_value();
  builder.AddStage(range, [=](const StepShape& shape, std::vector<Dispatch>& dispatches) {
    const uint32_t rows = shape.rows[range.sampled ? 1 : 0];
    const uint32_t tile_rows = rows <= 2 * kMostFewRows ? std::min(rows, kMostFewRows) : kTileRows;
    product.Emit(rows, tile_rows, rows / tile_rows, dispatches);
    if (!takes_adapters || !shape.has_adapters) return;
    constexpr uint64_t kUsualRank = 64;
    const uint32_t chunks = CeilDiv(product.most_outputs(), kUpdateOutputs);
    const uint32_t count = product.task().part_count;
    dispatches.push_back({{Shader::kAdapter},
                          {rows, chunks, count},
                          kUsualRank * rows * chunks * count * (source.width + kUpdateOutputs)});
    dispatches.back().SetTask(product.task());
  });
  for (size_t part = 0; refines && part < parts.size(); ++part) {
    if (matrices[part].residuals != 0)
      AddRefining(builder, range, product.task(), part, matrices[part]);
  }
}

void AddExperts(Builder& builder, const RowRange& range, const ExpertBank& bank,
                const RoutedOperands& operands) {
  const uint32_t chosen = operands.choices.width, experts = bank.experts();
  const RowRange members{range.sampled, chosen};
  if (uint64_t{chosen} * builder.MostRows(range) > kMostGroups * kMostFewRows)
    return builder.Refuse("a step chooses too many experts");
  builder.Reuse(kMembers);
  const DeviceRows gate = builder.TakeRows(kMembers, members, bank.inner());
  const bool gated = bank.function().gated;
  const DeviceRows up = gated ? builder.TakeRows(kMembers, members, bank.inner()) : DeviceRows{};
  const DeviceRows down = builder.TakeRows(kMembers, members, bank.width());
  // A step's rows are rounded up to less than twice the most.
  const size_t most_members = size_t{2} * builder.MostRows(members);
  const RouteTask routing{
      .choices = operands.choices,
      .tiles = builder.Take(kMembers, (experts + most_members / 2 + chosen) * sizeof(ExpertTile)),
      .scratch = builder.Take(kMembers, (most_members + 2 * experts + 1) * sizeof(uint32_t)),
      .experts = experts};
  const auto tiling_of = [=](const StepShape& shape) {
    return ExpertTiling(shape.rows[range.sampled ? 1 : 0], chosen, experts);
  };
  builder.AddStage(range, [=](const StepShape& shape, std::vector<Dispatch>& dispatches) {
    const ExpertTiling tiling = tiling_of(shape);
    RouteTask task = routing;
    task.tile_rows = tiling.tile_rows;
    task.tile_count = tiling.tiles;
    dispatches.push_back({{Shader::kRoute}, {1, 1, 1}, uint64_t{256} * (tiling.members + experts)});
    dispatches.back().SetTask(task);
  });

  const auto multiply = [&](const DeviceRows& source, std::span<const ExpertBank::Part> kinds) {
    std::vector<Matrix> matrices;
    std::vector<ProductPart> parts;
    parts.reserve(kinds.size());
    for (const ExpertBank::Part kind : kinds) parts.push_back({std::array{gate, up, down}[kind]});
    for (int expert = 0; expert < bank.experts(); ++expert) {
      for (const ExpertBank::Part kind : kinds)
        matrices.push_back(
            DescribeMatrix(builder, bank.Matrix(expert, kind), bank.Bias(expert, kind)));
    }
    const Multiplication product(builder, members, matrices, parts,
                                 {.source = source,
                                  .choices = operands.choices,
                                  .tiles = routing.tiles,
                                  .experts = experts,
                                  .source_has_members = kinds[0] == ExpertBank::kDown ? 1u : 0u});
    builder.AddStage(range, [=](const StepShape& shape, std::vector<Dispatch>& dispatches) {
      const ExpertTiling tiling = tiling_of(shape);
      product.Emit(tiling.members, tiling.tile_rows, tiling.tiles, dispatches);
    });
  };
  constexpr ExpertBank::Part kParts[] = {ExpertBank::kGate, ExpertBank::kUp, ExpertBank::kDown};
  multiply(operands.source, std::span(kParts).first(gated ? 2 : 1));
  const auto [activation, is_gated, alpha, beta, limit] = bank.function();
  builder.AddRowOp(
      members, kActivateOp,
      ActivateOp{gate, up, gate, static_cast<uint32_t>(activation), alpha, beta, limit});
  multiply(gate, std::span(kParts).last(1));
  builder.AddRowOp(range, kMixOp,
                   MixOp{down, operands.shares, operands.choices, operands.result, experts});
}

}  // namespace hearth::gpu
