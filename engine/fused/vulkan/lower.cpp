#include "engine/fused/vulkan/lower.h"

#include "engine/gpu/attention.h"
#include "engine/gpu/logit_download.h"
#include "engine/gpu/products.h"

namespace hearth::gpu {
namespace {

static_assert(static_cast<uint>(Activation::kReciprocal) == kReciprocal &&
              static_cast<uint>(plan::Binary::Kind::kEqual) == kEqual &&
              static_cast<uint>(plan::Grouped::Kind::kTake) == kTake &&
              plan::kPiles == kRefinePiles && plan::kRefinedPiles == kRefinedPiles);

// The workgroups that share each query's positions. With 8 KV heads, a context of 512 then gives a
// decoding row 64 of them.
constexpr uint kAttentionSplits = 8;

// TopK and Mark compare each of a row's elements with all of its group, in one workgroup.
constexpr int64_t kMostComparisons = 1 << 21;

uint Narrow(auto size) { return static_cast<uint>(size); }

class Lowerer {
 public:
  Lowerer(Builder& builder, const FusedProgram& program, KvType kv_type)
      : builder_(builder), program_(program), kv_type_(kv_type) {
    // A row's values lie together. Values that are never alive together share memory, and so must
    // share it with no other row, whose workgroup may be an operator ahead.
    for (const RowRange& range : {kAll, kSampled}) {
      const int set = range.sampled ? 1 : 0;
      arenas_[set] = builder.TakeRows(kValues, range, program.floats_per_row[set]);
    }
    draft_inputs_ = builder.TakeRows(kValues, kSampled, program.draft_floats);
  }

  void LowerInstructions() {
    for (const FusedProgram::Instruction& instruction : program_.instructions) {
      std::visit([this](const auto& op) { Lower(op); }, instruction.operation);
      if (builder_.status()) continue;
      return builder_.NameRefused(
          fmt::format("node {} ({})", instruction.node->name, instruction.node->op));
    }
  }

  void LowerReplay() {
    builder_.SetPass(kReplayPass);
    for (const FusedProgram::Instruction& instruction : program_.instructions) {
      if (const auto* conv = std::get_if<plan::CausalConv>(&instruction.operation))
        AddConv(*conv, KeptDrafts(conv->input, conv->draft_offset), {});
      if (const auto* recurrence = std::get_if<plan::Recurrence>(&instruction.operation))
        AddRecurrence(*recurrence, /*replays=*/true);
    }
  }

  DeviceRows At(const Rows& rows) const {
    return Part(arenas_[static_cast<int>(rows.set)], rows.offset, rows.width);
  }

  void Copy(const RowRange& range, const DeviceRows& source, const DeviceRows& result,
            uint source_row = kSameRow, float scale = 1) {
    builder_.AddRowOp(range, kCopyOp, CopyOp{source, result, source_row, {}, 0, 0, scale});
  }

  KvLayer Describe(const PageLayout::Layer& layer, uint kind) const {
    return DescribeLayer(kind, layer.Slab(kv_type_), layer.heads, layer.SlabOffset(kv_type_, 0));
  }

  HostRows host;

 private:
  static DeviceRows Part(const DeviceRows& rows, size_t first, int width) {
    return {rows.first + first * sizeof(float), rows.stride, Narrow(width)};
  }
  static RowRange RangeOf(const Rows& rows) { return rows.set == RowSet::kAll ? kAll : kSampled; }
  static PositionTable Of(const plan::PositionTable& table) {
    return {Narrow(table.rows), Narrow(table.short_rows)};
  }
  DeviceRows At(const std::optional<Rows>& rows) const { return rows ? At(*rows) : DeviceRows{}; }
  Address Constant(const plan::Table& table) {
    return builder_.Constant(std::span(table.plain, size_t{1} * table.rows * table.columns));
  }

  void Lower(const plan::Embed& op) {
    const DeviceRows given = builder_.TakeRows(kUpload, kAll, op.out.width);
    host.embeddings.push_back({&op, given});
    if (op.parts.size() > 1) return Copy(kAll, given, At(op.out));
    std::vector<IdRange> ranges;
    ranges.reserve(op.ranges.size());
    for (const auto& [end, offset, step] : op.ranges)
      ranges.push_back({static_cast<int>(end), static_cast<int>(offset), static_cast<int>(step)});
    const Address matrix = builder_.Entry(DescribeMatrix(builder_, op.parts[0]));
    builder_.AddRowOp(kAll, kEmbedOp, EmbedOp{given, At(op.out), matrix, builder_.Table(ranges)});
  }

  void Lower(const plan::Linear& op) {
    std::vector<ProductOperand> operands;
    operands.reserve(op.parts.size());
    for (const auto& [matrix, out, value] : op.parts)
      operands.push_back({&matrix, At(out), {}, value});
    AddProduct(builder_, RangeOf(op.input), At(op.input), operands, /*refines=*/true);
  }

  void Lower(const plan::Experts& op) {
    AddExperts(builder_, RangeOf(op.x), op.bank,
               {At(op.x), At(op.shares), At(op.choices), At(op.out)});
  }

  void Lower(const plan::Norm& op) {
    const auto& [weight, bias, size, epsilon, centered] = op.norm;
    const Address weights = builder_.Constant(std::span(weight, size));
    const Address biases = builder_.Constant(std::span(bias, bias != nullptr ? size : 0));
    builder_.AddRowOp(
        RangeOf(op.out), kNormOp,
        NormOp{At(op.input), At(op.out), weights, biases, Narrow(size), Narrow(centered), epsilon});
  }

  void Lower(const plan::Rotary& op) {
    builder_.AddRowOp(
        RangeOf(op.out), kRotaryOp,
        RotaryOp{At(op.input), At(op.out), Constant(op.cos), Constant(op.sin), Of(op.positions),
                 Narrow(op.cos.columns), Narrow(op.head_size), Narrow(op.interleaved)});
  }

  void Lower(const plan::PositionRows& op) {
    const DeviceRows table{Constant(op.table), Narrow(op.out.width), Narrow(op.out.width)};
    builder_.AddRowOp(RangeOf(op.out), kCopyOp,
                      CopyOp{table, At(op.out), kRowOfPosition, Of(op.positions), 0, 0, 1});
  }

  void Lower(const plan::Activate& op) {
    builder_.AddRowOp(
        RangeOf(op.out), kActivateOp,
        ActivateOp{At(op.input), At(op.factor), At(op.out), Narrow(op.function), 1, 0, 0});
  }

  void Lower(const plan::Binary& op) {
    const DeviceRows right =
        op.right ? At(op.right)
                 : DeviceRows{builder_.Constant(op.constant), 0, Narrow(op.constant.size())};
    builder_.AddRowOp(RangeOf(op.out), kBinaryOp,
                      BinaryOp{At(op.left), right, At(op.out), Narrow(op.kind), Narrow(op.spread)});
  }

  void Lower(const plan::Grouped& op) {
    const int64_t compared = op.kind == plan::Grouped::Kind::kTopK   ? op.x.width
                             : op.kind == plan::Grouped::Kind::kMark ? op.out.width
                                                                     : 0;
    if (compared * (op.x.width / op.groups) > kMostComparisons)
      builder_.Refuse("it compares more values than a router does");
    builder_.AddRowOp(
        RangeOf(op.out), kGroupedOp,
        GroupedOp{At(op.x), At(op.second), At(op.out), Narrow(op.kind), Narrow(op.groups)});
  }

  void Lower(const plan::Pick& op) {
    // A run for each head or element is usual, and each would cost a barrier.
    std::vector<PickedColumn> columns;
    for (const auto& [input, first, count, sign] : op.runs) {
      for (int at = 0; at < count; ++at)
        columns.push_back({Narrow(input.offset + first + at), sign});
    }
    const DeviceRows& arena = arenas_[static_cast<int>(op.out.set)];
    if (op.runs.size() == 1) {
      return Copy(RangeOf(op.out), Part(arena, columns[0].column, op.out.width), At(op.out),
                  kSameRow, columns[0].sign);
    }
    builder_.AddRowOp(RangeOf(op.out), kPickOp, PickOp{arena, At(op.out), builder_.Table(columns)});
  }

  void Lower(const plan::SampledRows& op) {
    Copy(kSampled, At(op.input), At(op.out), kRowAmongAll);
  }

  void Lower(const plan::Attention& op) {
    const KvLayer layer = Describe(op.layer, op.cross                           ? kCrossPages
                                             : op.page_kind == BlockKind::kPage ? kOwnPages
                                                                                : kWindowPages);
    if (op.stores) builder_.AddRowOp(kAll, kStoreKvOp, StoreKvOp{At(op.key), At(op.value), layer});
    if (op.cross) {
      const DeviceRows copy = builder_.TakeRows(kDownload, kAll, op.kv_heads * op.head_size);
      host.cross_queries.push_back(copy);
      builder_.FlushRowOps();
      builder_.AddRowOp(kAll, kCopyOp,
                        CopyOp{At(op.query),
                               copy,
                               kSameRow,
                               {},
                               Narrow(op.head_size),
                               Narrow(op.group * op.head_size),
                               op.scale});
      builder_.FlushRowOps(&StepShape::wants_queries);
    }
    const AttentionTask task{.queries = At(op.query),
                             .slopes = builder_.Constant(op.slopes),
                             .biases = builder_.Constant(op.biases),
                             .layer = layer,
                             .group = Narrow(op.group),
                             .splits = kAttentionSplits,
                             .window = Narrow(op.window),
                             .distances = Narrow(op.distances),
                             .scale = op.scale,
                             .softcap = op.softcap};
    AddAttention(builder_, task, At(op.out), builder_.Constant(op.sinks));
  }

  DeviceRows KeptDrafts(const Rows& input, size_t offset) const {
    return Part(draft_inputs_, offset, input.width);
  }

  // Drafts are among the sampled rows, so all those are kept.
  void KeepDrafts(std::span<const std::optional<Rows>> inputs, std::span<const size_t> offsets) {
    builder_.FlushRowOps();
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index]) continue;
      Copy(kSampled, At(inputs[index]), KeptDrafts(*inputs[index], offsets[index]), kRowAmongAll);
    }
    builder_.FlushRowOps(&StepShape::has_drafts);
  }

  void Lower(const plan::CausalConv& op) {
    KeepDrafts({{op.input}}, {{op.draft_offset}});
    AddConv(op, At(op.input), At(op.out));
  }

  void AddConv(const plan::CausalConv& op, const DeviceRows& source, const DeviceRows& result) {
    const ConvTask task{source,
                        result,
                        Constant(op.weights),
                        builder_.Constant(op.bias),
                        Narrow(op.dilation),
                        Narrow(op.state_offset)};
    AddSequenceStage({Shader::kConv, {Narrow(op.weights.rows)}}, task,
                     CeilDiv(source.width, kConvColumns), uint64_t{source.width} * op.weights.rows);
  }

  void Lower(const plan::Recurrence& op) {
    KeepDrafts(op.updating, op.draft_offsets);
    AddRecurrence(op, /*replays=*/false);
  }

  void AddRecurrence(const plan::Recurrence& op, bool replays) {
    const auto input = [&](plan::Recurrence::Updating index) {
      const std::optional<Rows>& rows = op.updating[index];
      return rows && replays ? KeptDrafts(*rows, op.draft_offsets[index]) : At(rows);
    };
    using enum plan::Recurrence::Updating;
    const LinearAttention& sizes = op.attention;
    const RecurrenceTask task{builder_.Entry(
        Recurrence{At(op.query), input(kKey), input(kValue), input(kDecay), input(kBeta),
                   replays ? DeviceRows{} : At(op.out), Narrow(sizes.query_heads),
                   Narrow(sizes.key_heads), Narrow(sizes.value_heads), Narrow(sizes.value_size),
                   Narrow(op.state_offset), sizes.scale})};
    AddSequenceStage({Shader::kRecurrence, {Narrow(sizes.key_size)}}, task, sizes.blocks(),
                     4 * sizes.blocks() * sizes.block_floats());
  }

  // `groups` workgroups for each sequence, which take `row_work` for each of its rows.
  template <class Task>
  void AddSequenceStage(const Pipeline& pipeline, const Task& task, uint groups,
                        uint64_t row_work) {
    // They take their rows one at a time, and so leave much of a device idle.
    constexpr uint64_t kSlowness = 8;
    builder_.AddStage(kAll, [=](const StepShape& shape, std::vector<Dispatch>& dispatches) {
      dispatches.push_back(
          {pipeline, {groups, shape.sequences, 1}, kSlowness * row_work * shape.rows[0]});
      dispatches.back().SetTask(task);
    });
  }

  Builder& builder_;
  const FusedProgram& program_;
  const KvType kv_type_;
  std::array<DeviceRows, kRowSets> arenas_;
  DeviceRows draft_inputs_;
};

}  // namespace

HostRows LowerDecoder(Builder& builder, const FusedProgram& program, KvType kv_type) {
  Lowerer lowerer(builder, program, kv_type);
  lowerer.LowerInstructions();
  lowerer.host.logits = AddLogitDownload(builder, lowerer.At(program.logits()));
  lowerer.LowerReplay();
  return lowerer.host;
}

HostRows LowerCrossKv(Builder& builder, const CrossPrograms& programs, KvType kv_type) {
  const FusedProgram& program = programs.cross_kv;
  Lowerer lowerer(builder, program, kv_type);
  lowerer.host.encoder_output = builder.TakeRows(kUpload, kAll, program.encoder_output->width);
  lowerer.Copy(kAll, lowerer.host.encoder_output, lowerer.At(*program.encoder_output));
  lowerer.LowerInstructions();
  const Rows* output = program.outputs.data();
  for (const PageLayout::Layer& layer : programs.decoder.cross_pages.layers) {
    builder.AddRowOp(kAll, kStoreKvOp,
                     StoreKvOp{lowerer.At(output[0]), lowerer.At(output[1]),
                               lowerer.Describe(layer, kOwnPages)});
    output += 2;
  }
  return lowerer.host;
}

}  // namespace hearth::gpu
