// Downloads what the converter is to read: a repository's ONNX files, or else its checkpoint.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/pull/hub.h"

namespace hearth {

struct SourceOptions {
  std::optional<Path> folder;  // In the repository.
  std::string variant;
  bool safetensors = false;  // Whether to pass over any ONNX files.
  std::vector<std::string> converter_flags;
};

// Refuses, without a download, a repository that has neither kind of file.
Status CheckHasSource(const Hub& hub, const std::vector<HubFile>& all,
                      const SourceOptions& options);

// Returns the folder to convert, which is inside `work`. A checkpoint's weights are downloaded only
// once the converter has accepted its other files.
Result<Path> FetchSource(const Hub& hub, const std::vector<HubFile>& all,
                         const SourceOptions& options, const Path& work);

}  // namespace hearth
