// A package, mapped, validated and ready to run.
//
//   HEARTH_ASSIGN(const auto model, Model::Load("chat.hearth"));
//   ThreadPool threads(2);
//   HEARTH_ASSIGN(const auto decoder, CreateDecoder(model, threads, {}));
//
// Loading copies no weight. A Model never changes, and any thread may use it; a Decoder holds the
// working memory of one step, and belongs to one thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/thread_pool.h"
#include "engine/base/token.h"
#include "engine/kernels/kv_layout.h"
#include "engine/matmul/product.h"
#include "engine/package/generation_defaults.h"
#include "engine/package/task_info.h"
#include "engine/state/decoder.h"
#include "engine/state/page_slots.h"
#include "engine/state/sequence_layout.h"
#include "engine/tensor/named_tensor.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

namespace gpu {
class ModelContext;
}  // namespace gpu

class Adapter;
class CrossKvWriter;
struct OpContext;
struct CrossPrograms;
struct EmbeddingInfo;
struct KnownAnswers;
class OperatorSet;
class Package;
struct PictureInfo;
struct Profile;
struct FusedProgram;
struct SpeechModel;
class StateLayout;
struct GenericProgram;
class TextModel;

// Raise this whenever the same tokens could produce KV pages with different bits or another layout.
inline constexpr int kNumericsVersion = 3;

struct ModelInfo {
  std::string content_hash;  // 32 hexadecimal digits.
  uint64_t file_bytes = 0;
  uint64_t metadata_bytes = 0;  // The part of the file that is copied into private memory.
  uint32_t format_version = 0;
  std::string quantization;  // "f32", "q8" or "q4": what most weights are stored as.
  uint64_t parameters = 0;
  // The bytes of all experts, and of the tables that are in parts. A token reads only a few.
  uint64_t routed_bytes = 0;
  // The rest is for decoders.
  int vocabulary_size = 0;
  int context_length = 0;
  int layers = 0;
  KvType kv_type = KvType::kF16;  // The package's, but q16 for f16 where this CPU prefers it.
  GenerationDefaults defaults;
  int row_width = 0;  // See DecoderLimits.
  // The most positions that cross-attention reads, and after a text encoder, the first token.
  int encoder_tokens = 0;
  TokenId start_token = 0;
  // For a fused decoder: the source graph's names for the token input and the logits output.
  std::string tokens_input;
  std::string logits_output;
};

class Model {
 public:
  // If `operators` is null, only the built-in operators are available.
  static Result<std::shared_ptr<const Model>> Load(const Path& path,
                                                   const OperatorSet* operators = nullptr);
  // Loads an adapter's package. The result is `base` in all but its adapter() and its package().
  static Result<std::shared_ptr<const Model>> LoadAdapter(const Path& path,
                                                          std::shared_ptr<const Model> base);
  ~Model();

  const ModelInfo& info() const { return info_; }

  // Null unless the model is an adapter. Its steps run on any decoder of its base.
  const Adapter* adapter() const { return adapter_.get(); }
  // The model itself, unless it is an adapter.
  const Model& base() const { return base_ ? *base_ : *this; }

  // The tokenizer and chat template. Null if the package has none; the model then takes and returns
  // only token ids.
  const TextModel* text() const { return base().text_.get(); }

  bool Does(Task task) const;
  // If the model cannot do `task`, the error says what it does instead, or why it does nothing.
  Status CheckDoes(Task task) const;
  // The main graph of a task that the model does. Null if that is fused.
  const GenericProgram* GraphOf(Task task) const;

  // The package's only graph, if that is generic. Null for a fused decoder, or for several graphs.
  const GenericProgram* generic() const { return graphs_.size() == 1 ? graphs_[0].get() : nullptr; }

  // Finds a generic graph by its name, or by a part of its name that is unique among the converted
  // files.
  Result<const GenericProgram*> FindGraph(std::string_view name) const;

  // Null unless the model transcribes.
  const SpeechModel* speech() const { return speech_.get(); }

  // Null unless the model embeds or reranks, in which case it has a generic graph and a tokenizer.
  const EmbeddingInfo* embedding() const;

  // Null if the package has no table of known answers.
  const KnownAnswers* known_answers() const;

  // Equal for two models that give ids the same meaning. Empty without a tokenizer.
  std::string TextHash() const;

  // Null unless the model generates on the fused path.
  const FusedProgram* fused() const;

  // What a generation runs before its decoder: a vision encoder if there are pictures(), or a text
  // encoder if there is cross(). Each is null for a model that lacks it.
  const GenericProgram* encoder() const { return base().encoder_; }
  const PictureInfo* pictures() const;

  // Null unless the decoder is fused and has cross-attention, to a text or to speech.
  const CrossPrograms* cross() const;

  // These three require a model that generates.
  const StateLayout& state_layout() const { return *state_layout_; }
  SequenceLayout Layout(KvType type) const;
  PageSlots SlotsOfPage(KvType type) const;

  // For verifying the package. Decoders and graph runs do that themselves, before and after they
  // compute.
  const Package& package() const { return *package_; }

 private:
  Model();

  Status BuildGraphs(const OperatorSet& operators);
  Status BuildTask(const TaskInfo& task);
  Status BuildGenerator(const TaskInfo& task);

  std::shared_ptr<const Model> base_;
  std::unique_ptr<const Package> package_;
  std::unique_ptr<const Adapter> adapter_;
  std::unique_ptr<const FusedProgram> fused_;
  std::vector<std::unique_ptr<const GenericProgram>> graphs_;  // Null for each fused graph.
  std::unique_ptr<const CrossPrograms> cross_;
  const GenericProgram* encoder_ = nullptr;
  std::unique_ptr<const SpeechModel> speech_;
  std::unique_ptr<const StateLayout> state_layout_;
  std::unique_ptr<const TextModel> text_;
  ModelInfo info_;
};

struct DecoderOptions {
  int step_rows = kPassRows;
  int logit_rows = 16;
  std::optional<KvType> kv_type;         // Unset: the package's.
  std::string kernel_set;                // Empty: the best that this CPU runs.
  Profile* profile = nullptr;            // If set, collects time by operator.
  ValueObserver observer;                // May be empty.
  TensorMemory memory = TensorMemory();  // For the values of a decoder on the generic path.
  // If set, a fused decoder runs there, and takes neither a profile nor an observer.
  gpu::ModelContext* gpu = nullptr;
};

// `threads` must outlive the decoder. Several decoders may share it if one thread steps them all.
Result<std::unique_ptr<Decoder>> CreateDecoder(std::shared_ptr<const Model> model,
                                               ThreadPool& threads, const DecoderOptions& options);

// For a model with cross(), on the context's device. `model` must outlive the result.
Result<std::unique_ptr<CrossKvWriter>> StartCrossKv(const Model& model, Tensor encoder_output,
                                                    KvType kv_type, const OpContext& context);

// The arena memory that a fused decoder's steps use, not counting KV pages. 0 on the generic path,
// and for an adapter, whose steps are its base's.
uint64_t WorkingBytes(const Model& model, const DecoderOptions& options);

// The name of the kernel set that `DecoderOptions::kernel_set` selects, or why it cannot run here.
Result<std::string_view> ResolveKernelSet(std::string_view requested);

}  // namespace hearth
