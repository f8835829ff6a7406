// NumPy's .npy files, in either byte order and either axis order.
#pragma once

#include "engine/base/file.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

bool IsNpy(Bytes file);

// Two-byte void elements, which is how NumPy saves ml_dtypes' bfloat16, are read as bfloat16.
Result<Tensor> ParseNpy(Bytes file, const TensorMemory& memory);
Result<Tensor> ReadNpy(const Path& path, const TensorMemory& memory);

// The file name for a value: its name, with "_" for each character that a file name cannot have.
std::string NpyFileName(std::string_view value);

// NumPy lacks bfloat16 and 4-bit integers, so they are written as float32 and as bytes.
Status WriteNpy(const Path& path, const Tensor& tensor);

}  // namespace hearth
