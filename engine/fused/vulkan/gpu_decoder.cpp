#include "engine/fused/vulkan/gpu_decoder.h"

#include <algorithm>

#include "engine/fused/plan/adapter.h"
#include "engine/fused/vulkan/lower.h"
#include "engine/gpu/logit_download.h"
#include "engine/gpu/program.h"
#include "engine/package/package.h"

namespace hearth::gpu {
namespace {

static_assert(kMaxAdapterRank == kMostRank);

// Returns the address of an UpdateList for each of the base graph's values.
Result<Address> PlaceAdapter(ModelContext& context, const Adapter& adapter, size_t values) {
  const Package& package = adapter.package();
  if (const Address known = context.TableOf(package); known != 0) return known;
  const auto place = [&](const Weights& matrix) {
    return context.Place(package,
                         {reinterpret_cast<const std::byte*>(matrix.floats), matrix.float_bytes()},
                         matrix.check);
  };
  std::vector<UpdateList> lists;
  std::vector<Update> updates;
  for (size_t value = 0; value < values; ++value) {
    const std::span own = adapter.UpdatesOf(static_cast<int>(value));
    lists.push_back({values * sizeof(UpdateList) + updates.size() * sizeof(Update),
                     static_cast<uint>(own.size())});
    for (const auto& [first_output, down, up] : own) {
      Update& update =
          updates.emplace_back(Update{0, 0, static_cast<uint>(down.rows),
                                      static_cast<uint>(first_output), static_cast<uint>(up.rows)});
      HEARTH_ASSIGN(update.down, place(down));
      HEARTH_ASSIGN(update.up, place(up));
    }
  }
  // The caller finds a damaged adapter, which must not fail the step's other sequences.
  if (const Status sent = context.Upload(); !sent && sent.error().code == ErrorCode::kDevice)
    return Failure(sent.error());
  const Bytes head = std::as_bytes(std::span(lists)), tail = std::as_bytes(std::span(updates));
  HEARTH_TRY(
      context.SetTable(package, head.size() + tail.size(), [&](std::byte* table, Address at) {
        for (UpdateList& list : lists) list.updates += at;
        std::ranges::copy(tail, std::ranges::copy(head, table).out);
      }));
  return context.TableOf(package);
}

class GpuDecoder final : public Decoder {
 public:
  GpuDecoder(std::shared_ptr<const FusedProgram> plan, const DecoderLimits& limits, KvType kv_type,
             ModelContext& context, Program program, HostRows host)
      : plan_(std::move(plan)),
        limits_(limits),
        layout_(plan_->Layout(kv_type)),
        context_(context),
        program_(std::move(program)),
        host_(std::move(host)) {}

  DecoderLimits limits() const override { return limits_; }
  SequenceLayout layout() const override { return layout_; }
  BlockAllocator* allocator() const override { return &context_.device().pages(); }

 private:
  Result<std::span<float>> Run(std::span<const StepEntry> entries) override {
    program_.tables().Clear();
    first_drafts_.clear();
    size_t sampled = 0;
    for (const StepEntry& entry : entries) {
      HEARTH_TRY(Describe(entry));
      sampled += entry.logit_rows;
      first_drafts_.emplace_back(entry.sequence, sampled - entry.drafts);
    }
    StepShape shape = program_.tables().Shape();
    shape.wants_queries =
        std::ranges::any_of(entries, [](auto& entry) { return !entry.cross_queries.empty(); });
    HEARTH_TRY(Execute(shape));
    HEARTH_TRY(plan_->package->CheckIntact());
    if (shape.wants_queries) CopyQueries(entries);
    return ReadLogits(program_, host_.logits, sampled, logits_);
  }

  Status Replay(const StepEntry& entry, int count) override {
    if (layout_.state_bytes == 0) return {};
    program_.tables().Clear();
    SequenceInfo& sequence = program_.tables().AddSequence(entry.tokens.first(count), 0, 0);
    sequence.state = entry.sequence->state_id();
    sequence.first_row =
        std::ranges::find(first_drafts_, entry.sequence, &FirstDraft::first)->second;
    StepShape shape = program_.tables().Shape();
    shape.pass = kReplayPass;
    return Execute(shape);
  }

  Status Execute(const StepShape& shape) {
    HEARTH_TRY(program_.Commit());
    return context_.device().Do([&] { return program_.Run(shape); });
  }

  Status Describe(const StepEntry& entry) {
    const KvSequence& own = *entry.sequence;
    Address adapter = 0;
    if (entry.adapter != nullptr) {
      const size_t values = plan_->package->description().graphs[0].values.size();
      HEARTH_ASSIGN(adapter, PlaceAdapter(context_, *entry.adapter, values));
    }
    StepTables& tables = program_.tables();
    SequenceInfo& sequence = tables.AddSequence(entry.tokens, own.size(), entry.logit_rows);
    sequence.state = layout_.state_bytes > 0 ? own.state_id() : 0;
    sequence.adapter = adapter;
    sequence.drafts = entry.drafts;
    sequence.candidates = entry.candidates;
    sequence.has_long_prompt = own.has_long_prompt() ? 1 : 0;
    for (const BlockKind kind : {BlockKind::kPage, BlockKind::kWindowPage}) {
      if (layout_.BytesOf(kind) == 0) continue;
      tables.AddPages(kind == BlockKind::kPage ? kOwnPages : kWindowPages,
                      own.size() + static_cast<int>(entry.tokens.size()),
                      [&](int page) { return own.page_id(page, kind); });
    }
    if (limits_.cross_length > 0) {
      tables.AddPages(kCrossPages, entry.cross_kv->size(),
                      [&](int page) { return entry.cross_kv->page_id(page); });
    }
    for (const auto& [op, rows] : host_.embeddings) {
      float* row = program_.Mapped(rows) + size_t{sequence.first_row} * rows.stride;
      for (size_t at = 0; at < entry.tokens.size(); ++at, row += rows.stride) {
        if (entry.tokens[at] < 0) {
          std::copy_n(entry.given_rows[at], rows.width, row);
        } else if (op->parts.size() > 1) {
          op->ReadRow(entry.tokens[at], row);
        }
      }
    }
    return {};
  }

  void CopyQueries(std::span<const StepEntry> entries) const {
    size_t first_row = 0;
    for (const StepEntry& entry : entries) {
      for (size_t layer = 0; layer < entry.cross_queries.size(); ++layer) {
        const DeviceRows& rows = host_.cross_queries[layer];
        if (entry.cross_queries[layer] == nullptr) continue;
        std::copy_n(program_.Mapped(rows) + first_row * rows.width,
                    entry.tokens.size() * rows.width, entry.cross_queries[layer]);
      }
      first_row += entry.tokens.size();
    }
  }

  // A sequence of the last step, and its first draft among the sampled rows.
  using FirstDraft = std::pair<const KvSequence*, uint>;

  const std::shared_ptr<const FusedProgram> plan_;
  const DecoderLimits limits_;
  const SequenceLayout layout_;
  ModelContext& context_;
  Program program_;
  const HostRows host_;
  std::vector<FirstDraft> first_drafts_;
  std::vector<float> logits_;
};

}  // namespace

Result<std::unique_ptr<Decoder>> CreateGpuDecoder(std::shared_ptr<const FusedProgram> program,
                                                  const DecoderLimits& limits, KvType kv_type,
                                                  ModelContext& context) {
  HostRows host;
  const auto lower = [&](Builder& builder) { host = LowerDecoder(builder, *program, kv_type); };
  const std::array most_rows{static_cast<uint32_t>(limits.step_rows),
                             static_cast<uint32_t>(limits.logit_rows)};
  HEARTH_ASSIGN(Program lowered, Program::Create(context, program->package, most_rows, lower));
  return std::make_unique<GpuDecoder>(std::move(program), limits, kv_type, context,
                                      std::move(lowered), std::move(host));
}

}  // namespace hearth::gpu
