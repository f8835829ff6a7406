// Which of a repository's files a conversion reads.
#pragma once

#include <optional>

#include "tools/pull/hub.h"

namespace hearth {

struct ChosenFiles {
  Path folder;  // Of the graphs.
  std::vector<HubFile> files;
};

// There is at least one ONNX file. `scratch` is a folder that this may make and remove.
Result<ChosenFiles> ChooseFiles(const std::vector<HubFile>& all, const std::optional<Path>& folder,
                                const std::string& variant, const Path& scratch);

bool IsGraph(const HubFile& file);

// Of a module of sentence-transformers, such as 1_Pooling.
bool IsModuleFolder(const Path& folder);

}  // namespace hearth
