// NumPy's .npy files, in either byte order and either axis order.
#pragma once

#include "engine/base/file.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

bool IsNpy(Bytes file);

// Two-byte void elements, as NumPy saves ml_dtypes' bfloat16, are read as that.
Result<Tensor> ParseNpy(Bytes file, const TensorMemory& memory);
Result<Tensor> ReadNpy(const Path& path, const TensorMemory& memory);

// The file for a value: its name, with "_" for each character that a file's name cannot have.
std::string NpyFileName(std::string_view value);

// NumPy lacks bfloat16 and 4-bit integers, so they are written as float32 and as bytes.
Status WriteNpy(const Path& path, const Tensor& tensor);

}  // namespace hearth
