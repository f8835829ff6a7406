#include "engine/package/package.h"

#include <algorithm>
#include <cstring>

#include "engine/base/thread_pool.h"
#include "engine/package/content_hasher.h"
#include "engine/package/metadata.h"

namespace hearth {
namespace {

// The content hash is computed in pieces of this size, so that a package need not fit the memory.
constexpr size_t kHashPieceBytes = 8 << 20;

Failure Mismatch(std::string_view what) {
  return Fail(ErrorCode::kBadFile, "the package is damaged: {}; copy or convert it again", what);
}

Result<PackageHeader> ReadHeader(const GuardedMapping& mapping) {
  const Bytes file = mapping.bytes();
  if (file.empty()) return Fail(ErrorCode::kBadFile, "the file is empty, not a Hearth package");
  PackageHeader header;
  HEARTH_TRY(mapping.Read(
      0,
      std::as_writable_bytes(std::span(&header, 1)).first(std::min(file.size(), sizeof header))));
  if (header.magic != kPackageMagic) {
    return Fail(ErrorCode::kBadFile,
                "the file is not a Hearth package; hearth-convert makes one from an ONNX model");
  }
  if (file.size() < sizeof header) {
    return Fail(ErrorCode::kBadFile, "the package is truncated: it has only {} bytes", file.size());
  }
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

Result<std::unique_ptr<Package>> Package::Open(const Path& path) {
  std::unique_ptr<Package> package(new Package);
  HEARTH_ASSIGN(package->file_, GuardedMapping::Open(path));
  HEARTH_ASSIGN(package->header_, ReadHeader(*package->file_));
  HEARTH_TRY(package->ReadMetadata());
  return package;
}

Status Package::ReadMetadata() {
  HEARTH_ASSIGN(metadata_, Buffer::Allocate(header_.weights_offset - sizeof header_));
  const std::span metadata(metadata_.data(), metadata_.size());
  HEARTH_TRY(file_->Read(sizeof header_, metadata));
  if (has_checksums() && MetadataChecksum(header_, metadata) != header_.metadata_checksum)
    return Mismatch("its metadata does not match its checksum");
  HEARTH_ASSIGN(description_, DecodeMetadata(metadata.first(header_.metadata_bytes),
                                             header_.file_bytes - header_.weights_offset));
  const std::vector<TensorInfo>& tensors = description_.tensors;
  on_first_use_.resize(tensors.size());
  if (!has_checksums()) return {};
  const Bytes checksums = metadata.subspan(header_.metadata_bytes);
  if (checksums.size() < tensors.size() * sizeof(uint64_t))
    return Mismatch("its tensors have no checksums");
  for (int index = 0; index < std::ssize(tensors); ++index) {
    uint64_t checksum = 0;
    std::memcpy(&checksum, &checksums[index * sizeof checksum], sizeof checksum);
    checks_.emplace_back(Bytes(Data(index), tensors[index].bytes()), checksum, damaged_);
  }
  return {};
}

std::string Package::ContentHashText() const {
  std::string text;
  for (const uint8_t byte : header_.content_hash) text += fmt::format("{:02x}", byte);
  return text;
}

const std::byte* Package::Data(int tensor) const {
  return file_->bytes().data() + header_.weights_offset + description_.tensors[tensor].offset;
}

Weights Package::Matrix(int tensor) const {
  Weights matrix = description_.tensors[tensor].AsWeights(Data(tensor));
  if (has_checksums()) matrix.check = &checks_[tensor];
  return matrix;
}

Status Package::VerifyMetadata() const {
  if (has_checksums() || verified_) return {};
  HEARTH_TRY(VerifyContent());
  verified_ = true;
  return {};
}

Status Package::VerifyWeights(ThreadPool& threads) const {
  if (!has_checksums() || verified_) return VerifyMetadata();
  // Huge pages make decode a few percent faster, but would bring idle experts into memory.
  if (std::ranges::count(on_first_use_, true) == 0) file_->PreferHugePages();
  threads.For(static_cast<int>(checks_.size()), [&](int tensor, int /*thread*/) {
    if (!on_first_use_[tensor]) checks_[tensor].Run();
  });
  HEARTH_TRY(CheckIntact());
  verified_ = true;
  return {};
}

Status Package::VerifyContent() const {
  HEARTH_TRY(CheckIntact());
  const bool may_stay_resident = std::ranges::count(on_first_use_, true) == 0;
  ContentHasher hasher;
  for (Bytes rest = file_->bytes().subspan(sizeof header_); !rest.empty();) {
    const Bytes piece = rest.first(std::min(rest.size(), kHashPieceBytes));
    hasher.Add(piece);
    if (!may_stay_resident) file_->Release(piece);
    rest = rest.subspan(piece.size());
  }
  if (hasher.Digest() != header_.content_hash) damaged_ = true;
  return CheckIntact();
}

Status Package::CheckIntact() const {
  if (const Status same = file_->Check(); !same) return InContext("the package", same.error());
  if (damaged_) return Mismatch("its content does not match its hash");
  return {};
}

void Package::ReleasePages() const {
  verified_ = false;
  for (const TensorCheck& check : checks_) check.Reset();
  Release();
}

}  // namespace hearth
