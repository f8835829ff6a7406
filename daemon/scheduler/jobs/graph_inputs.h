// The tensors of a Run request. They are read each time that its job starts, so a job that waits
// holds only the request and its descriptor.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/base/file.h"
#include "engine/tensor/named_tensor.h"
#include "engine/tensor/tensor_memory.h"
#include "ipc/hearth.pb.h"

namespace hearth {

class GraphInputs {
 public:
  // `file` may be none. It is read, never mapped: its owner could truncate it.
  GraphInputs(std::shared_ptr<const ipc::Run> request, UniqueFd file)
      : request_(std::move(request)), file_(std::move(file)) {}

  // In this order. Reserve gives false if nothing is in the file. Read may block, and any thread
  // may call it.
  Result<bool> Reserve(const TensorMemory& memory);
  Status Read();
  Result<std::vector<NamedTensor>> Take(const TensorMemory& memory);

  void Drop() { stored_.clear(); }

 private:
  std::shared_ptr<const ipc::Run> request_;
  UniqueFd file_;
  std::optional<uint64_t> checksum_;  // Of the first reading.
  std::vector<Tensor> stored_;  // The bytes of each input. Not present for one in the request.
};

}  // namespace hearth
