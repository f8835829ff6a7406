// What a package holds besides its weights, as plain data. package.fbs is its stored form.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/element_type.h"
#include "engine/base/file.h"
#include "engine/kernels/kv_layout.h"
#include "engine/kernels/weights.h"
#include "engine/package/generation_defaults.h"
#include "engine/package/image_input.h"
#include "engine/package/node_info.h"
#include "engine/package/picture_info.h"
#include "engine/package/speech_info.h"
#include "engine/package/task_info.h"
#include "engine/tensor/sample.h"

namespace hearth {

// Dimensions of a fused graph that are known only in a step.
inline constexpr int64_t kAllRows = -1;
inline constexpr int64_t kSampledRows = -2;

// A dimension of an input that may have any size.
inline constexpr int64_t kOpenDimension = -1;

// Several times the largest vocabulary, and small enough that index arithmetic fits an int.
inline constexpr int64_t kMaxDimension = 1 << 24;
inline constexpr int kMaxContextLength = 1 << 24;

struct TensorInfo {
  std::string name;
  ElementType type = ElementType::kFloat32;
  Shape shape;
  bool panels = false;                       // A matrix in one of the kernels' layouts.
  std::optional<QuantizedFormat> quantized;  // Only in panels.
  uint64_t offset = 0;
  int first_row = 0;  // For a part of the source's matrix `name`: the row at which the part starts.

  // For a matrix in panels, whose bytes are at `data`.
  Weights AsWeights(const std::byte* data) const {
    Weights weights{static_cast<int>(shape[0]), static_cast<int>(shape[1])};
    if (quantized) {
      weights.quantized = {{*quantized, weights.rows, weights.columns}, data};
    } else {
      weights.floats = reinterpret_cast<const float*>(data);
    }
    return weights;
  }

  uint64_t bytes() const {
    if (!panels) return *StorageBytes(type, shape);
    const Weights weights = AsWeights(nullptr);
    return quantized ? weights.quantized->layout.bytes() : weights.float_bytes();
  }
};

struct ValueInfo {
  ElementType type = ElementType::kFloat32;
  std::optional<Shape> shape;
  int tensor = kNone;
  std::string name;
};

// What an input or an output is for. A fused graph uses only kNamed, kTokens, kLogits and
// kEncoderOutput.
enum class Role : uint8_t {
  kNamed,
  kTokens,
  kLogits,
  kMask,       // Ones, for the cached tokens and the step's.
  kPositions,  // Of the step's tokens.
  kZeros,
  kOnes,
  kState,          // The nth such output is the nth such input of the next step.
  kEncoderOutput,  // What cross-attention reads.
  kTypeIds,        // Which text of a pair each token belongs to.
};

struct Port {
  Role role;
  int value;
  std::string name;
};

// The value of the port that has `role`, or kNone.
inline int ValueOf(std::span<const Port> ports, Role role) {
  for (const Port& port : ports) {
    if (port.role == role) return port.value;
  }
  return kNone;
}

enum class GraphKind : uint8_t {
  kFused,    // The fused path: each value has a row for each token of a step.
  kGeneric,  // The generic path.
};

struct GraphInfo {
  std::string name;
  GraphKind kind = GraphKind::kFused;
  std::vector<ValueInfo> values;
  std::vector<NodeInfo> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// Floats that a decoder on the generic path carries from step to step.
struct StateInfo {
  Shape shape;       // After one token.
  int axis = kNone;  // The axis that grows by one with each token; kNone if the size is fixed.
};

struct GenerationInfo {
  int context_length = 0;
  KvType kv_type = KvType::kF16;
  GenerationDefaults defaults;
  // The rest is for the generic path.
  int vocabulary_size = 0;
  std::vector<StateInfo> states;
  int step_tokens = 0;  // The most tokens that the graph takes after a past, or 0 for any number.
  bool recomputes_at_switch = false;  // For the fused path: see SequenceLayout.
  // With a text encoder: the decoder's first token, and the most tokens that the encoder takes.
  TokenId start_token = kNone;
  int encoder_tokens = 0;
};

enum class Pooling : uint8_t {
  kMean,
  kFirst,
  kLast,
  kMax,
  kInGraph,
  kMeanSqrt,
  kWeightedMean,
  kScore,  // A reranker's: the graph gives one number for a pair of texts.
  kSigmoidScore,
};

// For the tasks that run a text encoder: embedding and reranking.
struct EmbeddingInfo {
  int output = 0;  // An index into the graph's outputs.
  int width = 0;   // Of a text's vector.
  Pooling pooling = Pooling::kMean;
  bool normalizes = false;
  int max_tokens = 0;
  // The graph outputs this many more elements, which are dropped after normalizing.
  int cut_width = 0;
  std::string prompt;  // Goes before every text, unless a request names one of `prompts`.
  bool pools_prompt = true;
  bool cuts_start = false;  // Truncate a long text at its start, instead of its end.
  bool strips_space = true;
  bool runs_alone = false;  // Padding or another text in the batch would change a text's vector.
  std::map<std::string, std::string, std::less<>> prompts;  // By name.
};

inline constexpr int kKnownAnswers = 256;

// The outputs that the converter computed for generated inputs.
struct KnownAnswers {
  std::string graph;  // `graph` and `inputs` are empty for a model that generates.
  std::vector<SampleRule> inputs;
  float tolerance = 0;        // Of the relative error.
  std::vector<float> values;  // kKnownAnswers values; NaN if the converter computed none.
};

// Adds up * down * x to the outputs of a product of x, from `first_output` on.
struct LowRankInfo {
  int value;  // The product, among the values of the base's fused graph.
  int first_output;
  int down;  // Both are tensors of the adapter, in float panels.
  int up;
};

// A package that only changes another one, its base.
struct AdapterInfo {
  std::string base_hash;  // The base's content hash, as text.
  std::vector<LowRankInfo> updates;
};

struct PackageDescription {
  std::vector<GraphInfo> graphs;
  std::vector<TensorInfo> tensors;
  std::optional<GenerationInfo> generation;
  Bytes text;  // Not owned.
  std::optional<SpeechInfo> speech;
  std::optional<EmbeddingInfo> embedding;
  std::optional<KnownAnswers> known_answers;
  std::optional<AdapterInfo> adapter;  // If set, there are no graphs.
  std::vector<TaskInfo> tasks;
  std::string why_no_task;
  std::optional<PictureInfo> pictures;
  std::optional<ImageInput> image_input;
  Bytes voice;  // Not owned.

  // Null if the package cannot do it.
  const TaskInfo* Find(Task task) const {
    for (const TaskInfo& info : tasks) {
      if (info.task == task) return &info;
    }
    return nullptr;
  }
};

}  // namespace hearth
