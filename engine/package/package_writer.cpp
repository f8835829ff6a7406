#include "engine/package/package_writer.h"

#include <vector>

#include "engine/base/memory.h"
#include "engine/package/content_hasher.h"
#include "engine/package/header.h"
#include "engine/package/metadata.h"

namespace hearth {

namespace {

struct Layout {
  PackageHeader header;
  std::vector<std::byte> metadata;  // Padded up to the weights.
};

Layout LayOut(PackageDescription description) {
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
  return {header, std::move(metadata)};
}

}  // namespace

uint64_t PackageBytes(const PackageDescription& description) {
  return LayOut(description).header.file_bytes;
}

Result<AtomicFile> WritePackage(const Path& path, const PackageDescription& description,
                                const TensorProducer& produce) {
  Layout layout = LayOut(description);
  PackageHeader& header = layout.header;
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  const Bytes header_bytes = std::as_bytes(std::span(&header, 1));
  HEARTH_TRY(file.Append(header_bytes));
  ContentHasher hasher;
  const auto append = [&](Bytes bytes) {
    hasher.Add(bytes);
    return file.Append(bytes);
  };
  HEARTH_TRY(append(layout.metadata));
  for (size_t index = 0; index < description.tensors.size(); ++index) {
    const uint64_t bytes = description.tensors[index].bytes();
    HEARTH_ASSIGN(const Buffer buffer, Buffer::Allocate(RoundUp(bytes, kTensorAlignment)));
    HEARTH_TRY(produce(static_cast<int>(index), {buffer.data(), bytes}));
    HEARTH_TRY(append({buffer.data(), buffer.size()}));
  }
  header.content_hash = hasher.Digest();
  HEARTH_TRY(file.Overwrite(0, header_bytes));
  return file;
}

Status RewriteMetadata(AtomicFile& file, const PackageDescription& description) {
  Layout layout = LayOut(description);
  HEARTH_TRY(file.Overwrite(sizeof layout.header, layout.metadata));
  HEARTH_ASSIGN(const MappedFile written, MappedFile::Open(file.DescriptorPath()));
  ContentHasher hasher;
  hasher.Add(written.bytes().subspan(sizeof layout.header));
  layout.header.content_hash = hasher.Digest();
  return file.Overwrite(0, std::as_bytes(std::span(&layout.header, 1)));
}

}  // namespace hearth
