#include "daemon/scheduler/jobs/graph_inputs.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "engine/tensor/stored.h"

namespace hearth {
namespace {

ElementType TypeOf(const ipc::Tensor& input) { return static_cast<ElementType>(input.type()); }
Shape ShapeOf(const ipc::Tensor& input) { return {input.shape().begin(), input.shape().end()}; }

Failure InInput(const ipc::Tensor& input, const Error& error) {
  // Messages with this code are logged, and the input's name is arbitrary text from the client.
  if (error.code == ErrorCode::kResourceExhausted) return InContext("an input", error);
  return InContext("input " + input.name(), error);
}

Result<Tensor> RoomFor(const ipc::Tensor& input, const TensorMemory& memory) {
  const std::optional<uint64_t> bytes = StorageBytes(TypeOf(input), ShapeOf(input));
  if (!input.has_offset() || !bytes) return Tensor();
  return memory.Allocate(ElementType::kUint8, {static_cast<int64_t>(*bytes)});
}

// Even fstat may hang, on a network's file system, so it is not for the scheduler's thread.
Status ReadInto(const Tensor& stored, int file, uint64_t offset) {
  if (struct stat info{}; fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kInvalidArgument,
                "no descriptor of a regular file came with the request");
  }
  return ReadAt(file, offset, {stored.data(), stored.bytes()}, "the request's file");
}

}  // namespace

Result<bool> GraphInputs::Reserve(const TensorMemory& memory) {
  for (const ipc::Tensor& input : request_->inputs()) {
    Result<Tensor> room = RoomFor(input, memory);
    if (!room) return InInput(input, room.error());
    stored_.push_back(std::move(*room));
  }
  return std::ranges::any_of(stored_, &Tensor::present);
}

Status GraphInputs::Read() {
  uint64_t checksum = 0;
  for (int index = 0; index < request_->inputs_size(); ++index) {
    const ipc::Tensor& input = request_->inputs(index);
    const Tensor& stored = stored_[index];
    if (!stored.present()) continue;
    const Status read = ReadInto(stored, file_.get(), input.offset());
    if (!read) return InInput(input, read.error());
    checksum = XXH3_64bits_withSeed(stored.data(), stored.bytes(), checksum);
  }
  // Part of the outputs may have been sent already.
  if (checksum_.value_or(checksum) != checksum)
    return Fail(ErrorCode::kInvalidArgument, "the request's file changed before the run ended");
  checksum_ = checksum;
  return {};
}

Result<std::vector<NamedTensor>> GraphInputs::Take(const TensorMemory& memory) {
  std::vector<NamedTensor> inputs;
  for (int index = 0; index < request_->inputs_size(); ++index) {
    const ipc::Tensor& input = request_->inputs(index);
    const auto stored = std::make_shared<const Tensor>(std::exchange(stored_[index], {}));
    Result<Tensor> tensor = stored->present()
                                ? FromStored(TypeOf(input), ShapeOf(input),
                                             {stored->data(), stored->bytes()}, memory, stored)
                                : FromStored(TypeOf(input), ShapeOf(input),
                                             std::as_bytes(std::span(input.data())), memory);
    if (!tensor) return InInput(input, tensor.error());
    inputs.push_back({input.name(), std::move(*tensor)});
  }
  Drop();
  return inputs;
}

}  // namespace hearth
