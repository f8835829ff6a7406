// The first 64 bytes of a package. Numbers are little-endian, here and in the rest of the file.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace hearth {

static_assert(std::endian::native == std::endian::little);

// The high byte and the line ending reveal a file that was transferred as text.
inline constexpr std::array<char, 8> kPackageMagic = {'\x89', 'H', 'E', 'A', 'R', 'T', 'H', '\n'};

// Version 2 only adds settings that a version 1 reader would ignore. A package without such
// settings is written as version 1.
inline constexpr uint32_t kPackageVersion = 2;
inline constexpr uint32_t kOldestPackageVersion = 1;

inline constexpr uint64_t kWeightsAlignment = 4096;
inline constexpr uint64_t kTensorAlignment = 64;

using ContentHash = std::array<uint8_t, 16>;

struct PackageHeader {
  std::array<char, 8> magic = kPackageMagic;
  uint32_t version = kPackageVersion;
  uint32_t reserved = 0;
  uint64_t file_bytes = 0;
  uint64_t metadata_bytes = 0;  // The flatbuffer follows the header.
  uint64_t weights_offset = 0;
  // Covers everything before the weights: see MetadataChecksum. 0 means that the package has no
  // checksums. Otherwise the flatbuffer is followed by an 8-byte checksum for each tensor.
  uint64_t metadata_checksum = 0;
  ContentHash content_hash{};  // XXH3-128 of all that follows the header, big-endian.
};
static_assert(sizeof(PackageHeader) == 64);

}  // namespace hearth
