// Chooses which of a repository's files to download: those that the converter will read.
#pragma once

#include <optional>

#include "tools/pull/hub.h"

namespace hearth {

struct ChosenFiles {
  Path folder;  // The repository's folder that holds the graphs.
  std::vector<HubFile> files;
};

// `all` must include an ONNX file. `scratch` is a folder that this function may create and remove.
Result<ChosenFiles> ChooseFiles(const std::vector<HubFile>& all, const std::optional<Path>& folder,
                                const std::string& variant, const Path& scratch);

bool IsGraph(const HubFile& file);

// Whether the folder is that of a sentence-transformers module, such as 1_Pooling.
bool IsModuleFolder(const Path& folder);

}  // namespace hearth
