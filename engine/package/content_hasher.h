// The checksums and the content hash of a package.
#pragma once

#include <memory>

#include "engine/base/file.h"
#include "engine/package/header.h"

struct XXH3_state_s;

namespace hearth {

// XXH3-64, for a part of a package.
uint64_t Checksum(Bytes bytes);

// Computes PackageHeader::metadata_checksum. `metadata` is all the bytes between the header and the
// weights.
uint64_t MetadataChecksum(PackageHeader header, Bytes metadata);

// Detects damage and identifies packages, at memory speed. The hash is not a signature.
class ContentHasher {
 public:
  ContentHasher();
  ~ContentHasher();

  void Add(Bytes bytes);
  ContentHash Digest() const;

 private:
  std::unique_ptr<XXH3_state_s> state_;
};

}  // namespace hearth
