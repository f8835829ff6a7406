#include "engine/package/content_hasher.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>
// Swaps in the functions that choose AVX2 or AVX-512 when they run. They halve a model's check.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <bit>

namespace hearth {

uint64_t Checksum(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t MetadataChecksum(PackageHeader header, Bytes metadata) {
  header.metadata_checksum = Checksum(metadata);
  return Checksum(std::as_bytes(std::span(&header, 1)));
}

ContentHasher::ContentHasher() : state_(std::make_unique<XXH3_state_t>()) {
  XXH3_128bits_reset(state_.get());
}

ContentHasher::~ContentHasher() = default;

void ContentHasher::Add(Bytes bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

ContentHash ContentHasher::Digest() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
  return std::bit_cast<ContentHash>(canonical);
}

}  // namespace hearth
