#include "engine/package/package_writer.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "engine/base/guarded_mapping.h"
#include "engine/base/memory.h"
#include "engine/package/content_hasher.h"
#include "engine/package/header.h"
#include "engine/package/metadata.h"

namespace hearth {

namespace {

struct Layout {
  PackageHeader header;
  std::vector<std::byte> metadata;  // The flatbuffer, and room for the checksums and padding.

  std::span<std::byte> checksums() { return std::span(metadata).subspan(header.metadata_bytes); }
};

// Chosen so that an older Hearth refuses exactly the packages that it would run wrongly.
uint32_t VersionFor(const PackageDescription& description) {
  bool needs_second = description.adapter.has_value();
  if (const auto& generation = description.generation) {
    const GenerationDefaults& defaults = generation->defaults;
    const SamplingOptions& sampling = defaults.sampling;
    const SamplingOptions known{sampling.temperature, sampling.top_k, sampling.top_p,
                                sampling.min_p, sampling.repetition_penalty};
    needs_second |= sampling != known || defaults.rules != LogitRules() ||
                    !defaults.stop_strings.empty() || defaults.max_new_tokens > 0 ||
                    defaults.max_length > 0 || generation->step_tokens > 0;
  }
  if (const auto& embedding = description.embedding)
    needs_second |= embedding->cut_width > 0 || !embedding->prompt.empty() || embedding->cuts_start;
  if (const auto& speech = description.speech) {
    needs_second |= !speech->language.empty() || speech->translates ||
                    speech->latest_first_timestamp != SpeechInfo().latest_first_timestamp;
  }
  return needs_second ? 2 : 1;
}

Layout LayOut(PackageDescription description) {
  uint64_t weights_bytes = 0;
  for (TensorInfo& tensor : description.tensors) {
    tensor.offset = weights_bytes;
    weights_bytes += RoundUp(tensor.bytes(), kTensorAlignment);
  }
  std::vector<std::byte> metadata = EncodeMetadata(description);
  PackageHeader header{.version = VersionFor(description)};
  header.metadata_bytes = metadata.size();
  const size_t checksum_bytes = description.tensors.size() * sizeof(uint64_t);
  header.weights_offset =
      RoundUp(sizeof header + metadata.size() + checksum_bytes, kWeightsAlignment);
  header.file_bytes = header.weights_offset + weights_bytes;
  metadata.resize(header.weights_offset - sizeof header);
  return {header, std::move(metadata)};
}

// Writes all that lies before the weights, which must be in the file, with the hash of the whole.
Status Seal(AtomicFile& file, Layout& layout) {
  auto& [header, metadata] = layout;
  HEARTH_TRY(file.Overwrite(sizeof header, metadata));
  ContentHasher hasher;
  hasher.Add(metadata);
  HEARTH_ASSIGN(const auto written, GuardedMapping::Open(file.DescriptorPath()));
  std::vector<std::byte> piece;
  for (uint64_t at = header.weights_offset; at < header.file_bytes; at += piece.size()) {
    piece.resize(std::min<uint64_t>(header.file_bytes - at, 256 << 10));
    HEARTH_TRY(written->Read(at, piece));
    hasher.Add(piece);
  }
  header.content_hash = hasher.Digest();
  header.metadata_checksum = MetadataChecksum(header, metadata);
  return file.Overwrite(0, std::as_bytes(std::span(&header, 1)));
}

}  // namespace

uint64_t PackageBytes(const PackageDescription& description) {
  return LayOut(description).header.file_bytes;
}

Result<AtomicFile> WritePackage(const Path& path, const PackageDescription& description,
                                const TensorProducer& produce) {
  Layout layout = LayOut(description);
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(&layout.header, 1))));
  HEARTH_TRY(file.Append(layout.metadata));
  for (size_t index = 0; index < description.tensors.size(); ++index) {
    const uint64_t bytes = description.tensors[index].bytes();
    HEARTH_ASSIGN(const Buffer buffer, Buffer::Allocate(RoundUp(bytes, kTensorAlignment)));
    HEARTH_TRY(produce(static_cast<int>(index), {buffer.data(), bytes}));
    HEARTH_TRY(file.Append({buffer.data(), buffer.size()}));
    const uint64_t checksum = Checksum({buffer.data(), bytes});
    std::memcpy(&layout.checksums()[index * sizeof checksum], &checksum, sizeof checksum);
  }
  HEARTH_TRY(Seal(file, layout));
  return file;
}

Status RewriteMetadata(AtomicFile& file, const PackageDescription& description) {
  Layout layout = LayOut(description);
  HEARTH_ASSIGN(const auto written, GuardedMapping::Open(file.DescriptorPath()));
  HEARTH_TRY(
      written->Read(sizeof layout.header + layout.header.metadata_bytes, layout.checksums()));
  return Seal(file, layout);
}

}  // namespace hearth
