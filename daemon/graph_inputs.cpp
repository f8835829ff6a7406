#include "daemon/graph_inputs.h"

#include <sys/stat.h>

#include "engine/tensor/stored.h"

namespace hearth {
namespace {

Result<Tensor> ReadInput(const ipc::Tensor& input, int file, const TensorMemory& memory) {
  const auto type = static_cast<ElementType>(input.type());
  const Shape shape(input.shape().begin(), input.shape().end());
  const std::optional<uint64_t> bytes = StorageBytes(type, shape);
  if (!input.has_offset() || !bytes) {
    return FromStored(type, shape, std::as_bytes(std::span(input.data())), memory);
  }
  if (struct stat info{}; fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) {
    return Fail(ErrorCode::kInvalidArgument,
                "no descriptor of a regular file came with the request");
  }
  HEARTH_ASSIGN(const Tensor stored,
                memory.Allocate(ElementType::kUint8, {static_cast<int64_t>(*bytes)}));
  HEARTH_TRY(ReadAt(file, input.offset(), {stored.data(), stored.bytes()}, "the request's file"));
  return FromStored(type, shape, {stored.data(), stored.bytes()}, memory,
                    std::make_shared<const Tensor>(stored));
}

}  // namespace

Result<std::vector<NamedTensor>> ReadInputs(const ipc::Run& request, int file,
                                            const TensorMemory& memory) {
  std::vector<NamedTensor> inputs;
  for (const ipc::Tensor& input : request.inputs()) {
    Result<Tensor> tensor = ReadInput(input, file, memory);
    if (!tensor) return InContext("input " + input.name(), tensor.error());
    inputs.push_back({input.name(), std::move(*tensor)});
  }
  return inputs;
}

}  // namespace hearth
