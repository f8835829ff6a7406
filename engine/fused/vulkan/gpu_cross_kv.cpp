#include "engine/fused/vulkan/gpu_cross_kv.h"

#include "engine/fused/vulkan/lower.h"
#include "engine/gpu/program.h"

namespace hearth::gpu {
namespace {

class GpuCrossKv final : public CrossKvWriter {
 public:
  GpuCrossKv(Tensor encoder_output, Device& device, Program program, const DeviceRows& input)
      : CrossKvWriter(std::move(encoder_output), &device.pages()),
        device_(device),
        program_(std::move(program)),
        input_(input) {}

 private:
  Status Write(const float* rows, std::span<const TokenId> zeros,
               const KvSequence& cross_kv) override {
    StepTables& tables = program_->tables();
    tables.Clear();
    tables.AddSequence(zeros, cross_kv.size(), 0);
    tables.AddPages(kOwnPages, cross_kv.size() + static_cast<int>(zeros.size()),
                    [&](int page) { return cross_kv.page_id(page); });
    HEARTH_TRY(program_->Commit());
    std::copy_n(rows, zeros.size() * input_.width, program_->Mapped(input_));
    StepShape shape = tables.Shape();
    shape.positions = 0;  // Nothing attends, so one recording serves.
    return device_.Do([&] { return program_->Run(shape); }, program_->KnownWork(shape));
  }

  void FreeMemory() override { program_.reset(); }

  Device& device_;
  std::optional<Program> program_;
  const DeviceRows input_;
};

}  // namespace

Result<std::unique_ptr<CrossKvWriter>> StartGpuCrossKv(const CrossPrograms& programs,
                                                       Tensor encoder_output, KvType kv_type,
                                                       ModelContext& context) {
  HEARTH_ASSIGN(const int rows, CrossKvWriter::PassRows(programs, encoder_output));
  HostRows host;
  const auto lower = [&](Builder& builder) { host = LowerCrossKv(builder, programs, kv_type); };
  HEARTH_ASSIGN(Program program, Program::Create(context, programs.cross_kv.package,
                                                 {static_cast<uint32_t>(rows), 0}, lower));
  return std::make_unique<GpuCrossKv>(std::move(encoder_output), context.device(),
                                      std::move(program), host.encoder_output);
}

}  // namespace hearth::gpu
