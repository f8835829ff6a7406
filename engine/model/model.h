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
#include <map>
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
#include "engine/matmul/product_tasks.h"
#include "engine/package/generation_defaults.h"
#include "engine/state/decoder.h"
#include "engine/state/page_slots.h"
#include "engine/tensor/named_tensor.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

struct EmbeddingInfo;
struct KnownAnswers;
class OperatorSet;
class Package;
struct Profile;
struct FusedProgram;
struct SpeechModel;
class StateLayout;
struct GenericProgram;
class TextModel;

// Raise it whenever the same tokens could give KV pages with other bits, or in another layout.
inline constexpr int kNumericsVersion = 1;

struct ModelInfo {
  std::string content_hash;  // 32 hexadecimal digits.
  uint64_t file_bytes = 0;
  uint64_t metadata_bytes = 0;  // The part of the file that is copied into private memory.
  uint32_t format_version = 0;
  std::string quantization;  // "f32", "q8" or "q4": what most weights are stored as.
  uint64_t parameters = 0;
  uint64_t routed_bytes = 0;  // Of the experts, few of which a token reads.
  // The rest is for decoders.
  int vocabulary_size = 0;
  int context_length = 0;
  int layers = 0;
  KvType kv_type = KvType::kF16;
  GenerationDefaults defaults;
  std::string tokens_input;  // What the source of a fused one calls these two.
  std::string logits_output;
};

class Model {
 public:
  // Without `operators`, it knows only Hearth's own.
  static Result<std::shared_ptr<const Model>> Load(const Path& path,
                                                   const OperatorSet* operators = nullptr);
  ~Model();

  const ModelInfo& info() const { return info_; }

  // The tokenizer and chat template. Null if the package has none: it then takes and gives ids.
  const TextModel* text() const { return text_.get(); }

  // The one graph of a package on the generic path. Null for a fused decoder, or several graphs.
  const GenericProgram* generic() const { return generic_; }

  // A graph on tensors, by its name, or by a part of it that no other converted file's has.
  Result<const GenericProgram*> FindGraph(std::string_view name) const;

  // Null unless it transcribes.
  const SpeechModel* speech() const { return speech_.get(); }

  // Null unless it embeds text. It then has a graph and a tokenizer.
  const EmbeddingInfo* embedding() const;

  // Null if the package has no place for them.
  const KnownAnswers* known_answers() const;

  // Equal for two models that give ids the same meaning. Empty without a tokenizer.
  std::string TextHash() const;

  // That of a fused decoder. Null on the generic path.
  const FusedProgram* fused() const { return fused_.get(); }

  // Refuses a package that is no decoder, on either path. The next three need one.
  Status CheckGenerates() const;
  const StateLayout& state_layout() const { return *state_layout_; }
  size_t PageBytes(KvType type) const;
  PageSlots SlotsOfPage(KvType type) const;

  // For verifying it. Decoders and graph runs do that themselves, before and after they compute.
  const Package& package() const { return *package_; }

 private:
  Model();

  Status BuildPrograms(const OperatorSet& operators);

  std::unique_ptr<const Package> package_;
  std::unique_ptr<const FusedProgram> fused_;
  std::map<std::string, std::unique_ptr<const GenericProgram>, std::less<>> graphs_;
  const GenericProgram* generic_ = nullptr;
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
};

// `threads` must outlive the decoder. Several decoders may share it if one thread steps them all.
Result<std::unique_ptr<Decoder>> CreateDecoder(std::shared_ptr<const Model> model,
                                               ThreadPool& threads, const DecoderOptions& options);

// What a decoder of the model holds besides KV pages, as far as every step touches it.
uint64_t WorkingBytes(const Model& model, const DecoderOptions& options);

// The name of the kernel set that `DecoderOptions::kernel_set` selects, or why it cannot run here.
Result<std::string_view> ResolveKernelSet(std::string_view requested);

}  // namespace hearth
