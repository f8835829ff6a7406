// Writes a package file.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/package/description.h"

namespace hearth {

// Fills the zeroed `bytes` with the tensor of that index, in its layout.
using TensorProducer = std::function<Status(int tensor, std::span<std::byte> bytes)>;

// Holds one tensor in memory at a time. `path` changes only when the result is committed.
Result<AtomicFile> WritePackage(const Path& path, const PackageDescription& description,
                                const TensorProducer& produce);

// `description` may differ from the one that was written only in the values within its lists.
Status RewriteMetadata(AtomicFile& file, const PackageDescription& description);

// The size of the file that WritePackage would write.
uint64_t PackageBytes(const PackageDescription& description);

}  // namespace hearth
