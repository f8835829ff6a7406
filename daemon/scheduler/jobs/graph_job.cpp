#include "daemon/scheduler/jobs/graph_job.h"

#include "engine/package/package.h"
#include "engine/tensor/stored.h"

namespace hearth {
namespace {

// Even, so that no byte of 4-bit elements is cut.
constexpr int64_t kPieceElements = GraphJob::kPieceBytes / sizeof(int64_t);

}  // namespace

void GraphJob::DropTensors() {
  inputs_.Drop();
  inputs_read_.reset();
  run_.reset();
  outputs_.clear();
  computed_ = false;
}

Status GraphJob::Begin(const OpContext& context) {
  if (!inputs_read_) {
    HEARTH_ASSIGN(const bool has_file, inputs_.Reserve(context.memory));
    inputs_read_.emplace();
    // A client's file may be slow to read.
    if (has_file) ReadAside([this] { inputs_read_ = inputs_.Read(); });
    return {};
  }
  HEARTH_TRY(*inputs_read_);
  HEARTH_ASSIGN(const std::vector<NamedTensor> inputs, inputs_.Take(context.memory));
  HEARTH_ASSIGN(run_, GenericRun::Start(*model()->generic(), context, inputs));
  return {};
}

Status GraphJob::Step(const OpContext& context) {
  if (computed_) return SendPiece();
  if (!run_) return Begin(context);
  if (!run_->done()) return run_->Step();
  HEARTH_ASSIGN(outputs_, run_->Outputs());
  run_.reset();
  const bool fits_sent =
      sent_outputs_ == outputs_.size() || sent_elements_ <= outputs_[sent_outputs_].tensor.size();
  if (!fits_sent)
    return hearth::Fail(ErrorCode::kInternal, "the graph gave other outputs when it ran again");
  computed_ = true;
  return {};
}

Status GraphJob::SendPiece() {
  const auto& [name, tensor] = outputs_[sent_outputs_];
  ipc::Event event;
  ipc::Tensor& piece = *event.mutable_tensor();
  if (sent_elements_ == 0) {
    piece.set_name(name);
    piece.set_type(static_cast<int>(tensor.type()));
    piece.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  }
  const int64_t count = std::min(kPieceElements, tensor.size() - sent_elements_);
  piece.set_data(ToStored(
      {tensor.type(), {count}, tensor.data() + sent_elements_ * tensor.element_bytes(), nullptr}));
  // An output may be a constant, which lies in the package.
  HEARTH_TRY(model()->package().CheckIntact());
  SendLarge(std::move(event));
  sent_elements_ += count;
  if (sent_elements_ < tensor.size()) return {};
  outputs_[sent_outputs_++] = {};
  sent_elements_ = 0;
  return {};
}

}  // namespace hearth
