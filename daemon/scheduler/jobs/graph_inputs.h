// The input tensors of a Run request. They are read each time that the job starts or restarts, so a
// waiting job holds only the request and its descriptor.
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
  // `file` may be empty. It is read rather than mapped, because the client could truncate it.
  GraphInputs(std::shared_ptr<const ipc::Run> request, UniqueFd file)
      : request_(std::move(request)), file_(std::move(file)) {}

  // Call these in order. Reserve allocates the inputs that are in the file, and returns false if
  // there are none. Read fills them; it may block, and any thread may call it.
  Result<bool> Reserve(const TensorMemory& memory);
  Status Read();
  Result<std::vector<NamedTensor>> Take(const TensorMemory& memory);

  void Drop() { stored_.clear(); }

 private:
  std::shared_ptr<const ipc::Run> request_;
  UniqueFd file_;
  std::optional<uint64_t> checksum_;  // From the first Read, to detect a file that changes.
  // Each input's bytes from the file. Empty for an input that is in the request itself.
  std::vector<Tensor> stored_;
};

}  // namespace hearth
