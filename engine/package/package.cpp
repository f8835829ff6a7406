#include "engine/package/package.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "engine/package/content_hasher.h"
#include "engine/package/metadata.h"

namespace hearth {
namespace {

Result<PackageHeader> ReadHeader(Bytes file) {
  if (file.empty()) return Fail(ErrorCode::kBadFile, "the file is empty, not a Hearth package");
  if (std::memcmp(file.data(), kPackageMagic.data(), std::min(file.size(), kPackageMagic.size())) !=
      0) {
    return Fail(ErrorCode::kBadFile,
                "the file is not a Hearth package; hearth-convert makes one from an ONNX model");
  }
  PackageHeader header;
  if (file.size() < sizeof header) {
    return Fail(ErrorCode::kBadFile, "the package is truncated: it has only {} bytes", file.size());
  }
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version > kPackageVersion) {
    return Fail(ErrorCode::kUnsupported,
                "the package is too new: its format is {} and this Hearth reads up to {}; upgrade "
                "Hearth",
                header.version, kPackageVersion);
  }
  if (header.version < kOldestPackageVersion) {
    return Fail(ErrorCode::kUnsupported,
                "the package is too old: its format is {} and this Hearth reads from {}; convert "
                "the model again",
                header.version, kOldestPackageVersion);
  }
  if (file.size() < header.file_bytes) {
    return Fail(ErrorCode::kBadFile, "the package is truncated: it has {} of its {} bytes",
                file.size(), header.file_bytes);
  }
  if (file.size() > header.file_bytes || header.weights_offset > file.size() ||
      header.weights_offset < sizeof header || header.weights_offset % kWeightsAlignment != 0 ||
      header.metadata_bytes > header.weights_offset - sizeof header) {
    return Fail(ErrorCode::kBadFile, "the package is damaged: its header does not fit its size");
  }
  return header;
}

}  // namespace

Result<Package> Package::Open(const Path& path) {
  HEARTH_ASSIGN(MappedFile file, MappedFile::Open(path));
  HEARTH_ASSIGN(const PackageHeader header, ReadHeader(file.bytes()));
  HEARTH_ASSIGN(PackageDescription description,
                DecodeMetadata(file.bytes().subspan(sizeof header, header.metadata_bytes),
                               header.file_bytes - header.weights_offset));
  return Package(std::move(file), header, std::move(description));
}

std::string Package::ContentHashText() const {
  std::string text;
  for (const uint8_t byte : header_.content_hash) text += fmt::format("{:02x}", byte);
  return text;
}

void Package::ReleasePages() const {
  madvise(const_cast<std::byte*>(file_.bytes().data()), file_.bytes().size(), MADV_DONTNEED);
}

Status Package::VerifyContent() const {
  ContentHasher hasher;
  hasher.Add(file_.bytes().subspan(sizeof header_));
  if (hasher.Digest() == header_.content_hash) return {};
  return Fail(ErrorCode::kBadFile,
              "the package is damaged: its content does not match its hash; copy or convert it "
              "again");
}

}  // namespace hearth
