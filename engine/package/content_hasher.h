#pragma once

#include <memory>

#include "engine/base/file.h"
#include "engine/package/header.h"

struct XXH3_state_s;

namespace hearth {

// XXH3-64: for a part of a package.
uint64_t Checksum(Bytes bytes);

// What PackageHeader::metadata_checksum must be. `metadata` lies between it and the weights.
uint64_t MetadataChecksum(PackageHeader header, Bytes metadata);

// Finds damage and tells packages apart, at memory speed. It is no signature.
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
