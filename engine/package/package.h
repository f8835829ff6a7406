// A package file, mapped and checked.
//
//   HEARTH_ASSIGN(const Package package, Package::Open("chat.hearth"));
//   const std::byte* first = package.weights() + package.description().tensors[0].offset;
//
// Opening reads the header and the metadata, and no weight. The file must not change while it is
// open; the registry keeps its own copy for that reason.
#pragma once

#include <string>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/package/description.h"
#include "engine/package/header.h"

namespace hearth {

class Package {
 public:
  static Result<Package> Open(const Path& path);

  const PackageHeader& header() const { return header_; }
  const PackageDescription& description() const { return description_; }

  // Where the tensors' offsets count from.
  const std::byte* weights() const { return file_.bytes().data() + header_.weights_offset; }

  std::string ContentHashText() const;

  // Reads the whole file.
  Status VerifyContent() const;

  void ReleasePages() const;

 private:
  Package(MappedFile file, const PackageHeader& header, PackageDescription description)
      : file_(std::move(file)), header_(header), description_(std::move(description)) {}

  MappedFile file_;
  PackageHeader header_;
  PackageDescription description_;
};

}  // namespace hearth
