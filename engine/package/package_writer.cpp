#include "engine/package/package_writer.h"

#include <vector>

#include "engine/base/memory.h"
#include "engine/package/content_hasher.h"
#include "engine/package/header.h"
#include "engine/package/metadata.h"

namespace hearth {

Status WritePackage(const Path& path, PackageDescription description,
                    const TensorProducer& produce) {
  uint64_t weights_bytes = 0;
  for (TensorInfo& tensor : description.tensors) {
    tensor.offset = weights_bytes;
    weights_bytes += RoundUp(tensor.bytes(), kTensorAlignment);
  }
  std::vector<std::byte> metadata = EncodeMetadata(description);
  PackageHeader header;
  header.metadata_bytes = metadata.size();
  header.weights_offset = RoundUp(sizeof header + metadata.size(), kWeightsAlignment);
  header.file_bytes = header.weights_offset + weights_bytes;
  metadata.resize(header.weights_offset - sizeof header);

  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  const Bytes header_bytes = std::as_bytes(std::span(&header, 1));
  HEARTH_TRY(file.Append(header_bytes));
  ContentHasher hasher;
  const auto append = [&](Bytes bytes) {
    hasher.Add(bytes);
    return file.Append(bytes);
  };
  HEARTH_TRY(append(metadata));
  for (size_t index = 0; index < description.tensors.size(); ++index) {
    const uint64_t bytes = description.tensors[index].bytes();
    HEARTH_ASSIGN(const Buffer buffer, Buffer::Allocate(RoundUp(bytes, kTensorAlignment)));
    HEARTH_TRY(produce(static_cast<int>(index), {buffer.data(), bytes}));
    HEARTH_TRY(append({buffer.data(), buffer.size()}));
  }
  header.content_hash = hasher.Digest();
  HEARTH_TRY(file.Overwrite(0, header_bytes));
  return file.Commit();
}

}  // namespace hearth
