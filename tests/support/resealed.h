#pragma once

#include <cstring>
#include <string>

#include "engine/package/content_hasher.h"

namespace hearth {

// A changed package with a content hash that fits it again and no checksums, so that the change
// reaches the code behind those.
inline std::string Resealed(std::string package) {
  PackageHeader header;
  if (package.size() < sizeof header) return package;
  std::memcpy(&header, package.data(), sizeof header);
  ContentHasher hasher;
  hasher.Add(std::as_bytes(std::span(package)).subspan(sizeof header));
  header.content_hash = hasher.Digest();
  header.metadata_checksum = 0;
  std::memcpy(package.data(), &header, sizeof header);
  return package;
}

}  // namespace hearth
