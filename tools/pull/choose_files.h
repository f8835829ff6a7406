// Chooses which of a repository's files to download: those that the converter will read.
#pragma once

#include <optional>

#include "tools/pull/hub.h"

namespace hearth {

struct ChosenFiles {
  Path folder;  // The repository's folder that holds the graphs, or the checkpoint.
  std::vector<HubFile> files;
  std::vector<HubFile> weights;  // These are not among `files`, and a check does not need them.
};

// `all` must include an ONNX file. `scratch` is a folder that this function may create and remove.
// With `quiet`, the converter does not print why it cannot choose.
Result<ChosenFiles> ChooseFiles(const std::vector<HubFile>& all, const std::optional<Path>& folder,
                                const std::string& variant, const Path& scratch, bool quiet);

// Returns nullopt unless `folder`, by default the top one, has a config.json and safetensors.
std::optional<ChosenFiles> ChooseCheckpoint(const std::vector<HubFile>& all,
                                            const std::optional<Path>& folder);

// Narrows `all` to one model of a repository that has many, such as a Piper voice, and returns its
// folder. `wanted` is that folder, or an ONNX file by its path or by its name alone.
Result<Path> NarrowTo(const Path& wanted, std::vector<HubFile>& all);

bool IsGraph(const HubFile& file);

// Whether the folder is that of a sentence-transformers module, such as 1_Pooling.
bool IsModuleFolder(const Path& folder);

}  // namespace hearth
