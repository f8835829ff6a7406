// Converts a PackageDescription to and from its flatbuffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/base/result.h"
#include "engine/package/description.h"

namespace hearth {

std::vector<std::byte> EncodeMetadata(const PackageDescription& description);

// Runs the flatbuffers verifier, then checks every shape, offset and index. Whether a node's
// operands suit its operator is checked when the graph is built.
Result<PackageDescription> DecodeMetadata(Bytes metadata, uint64_t weights_bytes);

}  // namespace hearth
