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
#include "engine/package/generation_defaults.h"
#include "engine/runtime/decoder.h"
#include "engine/runtime/named_tensor.h"

namespace hearth {

class OperatorSet;
class Package;
struct Profile;
struct Program;
struct TensorProgram;
class TextModel;

struct ModelInfo {
  std::string content_hash;  // 32 hexadecimal digits.
  uint64_t file_bytes = 0;
  uint32_t format_version = 0;
  std::string quantization;  // "f32", "q8" or "q4": what most weights are stored as.
  uint64_t parameters = 0;
  // The rest is for decoders.
  int vocabulary_size = 0;
  int context_length = 0;
  int layers = 0;
  KvType kv_type = KvType::kF16;
  GenerationDefaults defaults;
  std::string tokens_input;  // What the source graph calls these two.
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

  // The graph of a package on the generic path. Null for a fused decoder.
  const TensorProgram* graph() const { return graph_.get(); }

  // Refuses a package that is no fused decoder. The next two need one.
  Status CheckGenerates() const;
  const Program& program() const { return *program_; }
  size_t PageBytes(KvType type) const;

  // Reads the whole file, and compares it with the hash in its header.
  Status VerifyContent() const;

 private:
  Model();

  std::unique_ptr<const Package> package_;
  std::unique_ptr<const Program> program_;
  std::unique_ptr<const TensorProgram> graph_;
  std::unique_ptr<const TextModel> text_;
  ModelInfo info_;
};

struct DecoderOptions {
  int step_rows = 128;  // With more, the rounded activations outgrow the L2 cache.
  int logit_rows = 16;
  std::optional<KvType> kv_type;  // Unset: the package's.
  std::string kernel_set;         // Empty: the best that this CPU runs.
  Profile* profile = nullptr;     // If set, collects time by operator.
  ValueObserver observer;         // May be empty.
};

// `threads` must outlive the decoder. Several decoders may share it if one thread steps them all.
Result<std::unique_ptr<Decoder>> CreateDecoder(std::shared_ptr<const Model> model,
                                               ThreadPool& threads, const DecoderOptions& options);

// The name of the kernel set that `DecoderOptions::kernel_set` selects, or why it cannot run here.
Result<std::string_view> ResolveKernelSet(std::string_view requested);

}  // namespace hearth
