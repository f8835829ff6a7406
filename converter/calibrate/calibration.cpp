#include "converter/calibrate/calibration.h"

#include <algorithm>
#include <map>
#include <set>

#include "converter/calibrate/divergence.h"
#include "converter/calibrate/matrix_sweep.h"
#include "converter/calibrate/node_runner.h"
#include "converter/quantize/formats.h"
#include "engine/base/guarded_mapping.h"
#include "engine/text/limits.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr int kTextTokens = 256;
constexpr int kHeldOutTexts = 4;

// A matrix's input statistics need several tokens for each of its columns.
constexpr int kTokensPerColumn = 8;
constexpr int kFewestTokens = 1024;
constexpr int kMostTokens = 16384;

// How many of the dense matrices' weights get 8 bits. Small models lose more, and a few megabytes
// are little to pay for that.
double EightBitBudget(double weights) { return std::clamp(1e7, 0.045 * weights, 0.1 * weights); }

// The part of the time that sampling takes.
constexpr double kSamplingShare = 0.3;

bool IsRotated(const TensorInfo& tensor) { return tensor.quantized && tensor.quantized->rotated; }

int TextsFor(const PackageDescription& description, const NodeRunner& teacher, int length) {
  int64_t widest = 0;
  for (const TensorInfo& tensor : description.tensors) {
    if (IsRotated(tensor)) widest = std::max(widest, tensor.shape[1]);
  }
  const int64_t tokens = std::min(kTokensPerColumn * widest, MostSweptTokens(teacher));
  return static_cast<int>(std::clamp<int64_t>(tokens, kFewestTokens, kMostTokens) / length);
}

Result<std::shared_ptr<const Model>> MakeTeacher(PackagePlan plan, const Path& output,
                                                 const OpContext& context) {
  const std::vector<TensorInfo>& tensors = plan.description().tensors;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    if (const std::optional<QuantizedFormat> format = tensors[index].quantized;
        format && !KeepsIntegers(*plan.MatrixOf(index), format->bits)) {
      plan.SetFormat(index, EightBitFormat(*plan.MatrixOf(index),
                                           CalibratedFormat(tensors[index]).value_or(*format)));
    }
  }
  // Some models' keys do not fit float16, which is found out only later.
  plan.description().generation->kv_type = KvType::kF32;
  HEARTH_ASSIGN(const AtomicFile file, plan.Write(output, context, [](uint64_t /*bytes*/) {}));
  return Model::Load(file.DescriptorPath());
}

// The tensors whose divergence is greatest for their size.
std::set<int> ChooseEightBits(const PackageDescription& description,
                              const std::map<int, CalibratedMatrix>& matrices) {
  const auto weights_of = [&](int tensor) {
    return static_cast<double>(*ElementCount(description.tensors[tensor].shape));
  };
  std::multimap<double, int, std::greater<>> ranked;
  double weights = 0;
  for (const auto& [tensor, matrix] : matrices) {
    if (!matrix.divergence) continue;
    weights += weights_of(tensor);
    ranked.emplace(*matrix.divergence / weights_of(tensor), tensor);
  }
  double budget = EightBitBudget(weights);
  std::set<int> chosen;
  for (const auto& [gain, tensor] : ranked) {
    if (weights_of(tensor) > budget) continue;
    budget -= weights_of(tensor);
    chosen.insert(tensor);
  }
  return chosen;
}

}  // namespace

bool CanCalibrate(const PackageDescription& description) {
  const TaskInfo* task = description.Find(Task::kGenerate);
  return task != nullptr && task->first == kNone &&
         description.graphs[0].kind == GraphKind::kFused &&
         std::ranges::any_of(description.tensors, [](const TensorInfo& tensor) {
           return IsRotated(tensor) && tensor.quantized->bits == 4;
         });
}

Result<std::string> ReadCalibrationText(const Path& path) {
  HEARTH_ASSIGN(std::string text, ReadTextFile(path, kMaxTextBytes));
  std::erase(text, '\r');
  HEARTH_REQUIRE(text.find_first_not_of(" \t\n") != std::string::npos, "{} has no text",
                 path.string());
  HEARTH_REQUIRE(IsValidUtf8(text) && text.find('\0') == std::string::npos, "{} is not UTF-8 text",
                 path.string());
  return text;
}

Result<Calibration> Calibration::Run(PackagePlan& plan, const std::optional<std::string>& text,
                                     const Path& output, const OpContext& context,
                                     const std::function<void(double)>& progress) {
  const PackageDescription& description = plan.description();
  HEARTH_REQUIRE(!text || !description.text.empty(), "the model has no tokenizer to read it with");
  Calibration calibration(*context.threads);
  HEARTH_ASSIGN(calibration.teacher_, MakeTeacher(plan, output, context));
  const std::shared_ptr<const Model>& teacher = calibration.teacher_;
  const int length = std::min(kTextTokens, teacher->info().context_length);
  HEARTH_ASSIGN(const auto runner, NodeRunner::Create(teacher, length, *context.threads));
  const int count = TextsFor(description, *runner, length);
  CalibrationSummary& summary = calibration.summary_;
  Texts texts;
  if (text) {
    // A user's text may be short or repetitive, so at least a quarter is still sampled.
    HEARTH_ASSIGN(texts, CutText(*teacher->text(), *text, count * 3 / 4, length));
    HEARTH_REQUIRE(!texts.empty(), "the tokenizer finds no tokens in it");
  }
  for (const std::vector<TokenId>& tokens : texts) {
    HEARTH_REQUIRE(std::ranges::max(tokens) < teacher->info().vocabulary_size,
                   "the tokenizer gives it an id that the model does not have");
    summary.given_tokens += static_cast<int>(tokens.size());
  }
  const int missing = count - summary.given_tokens / length;
  summary.tokens = summary.given_tokens + missing * length;
  HEARTH_ASSIGN(const Texts sampled,
                SampleTexts(teacher, kHeldOutTexts + missing, length, *context.threads,
                            [&](double fraction) { progress(kSamplingShare * fraction); }));
  calibration.held_out_.assign(sampled.begin(), sampled.begin() + kHeldOutTexts);
  texts.insert(texts.end(), sampled.begin() + kHeldOutTexts, sampled.end());

  HEARTH_ASSIGN(AtomicFile scratch, AtomicFile::Create(output));
  HEARTH_ASSIGN(
      const auto matrices,
      SweepMatrices(plan, *runner, texts, scratch, *context.threads, [&](double fraction) {
        progress(kSamplingShare + (1 - kSamplingShare) * fraction);
      }));
  HEARTH_ASSIGN(const std::shared_ptr<const GuardedMapping> packed,
                GuardedMapping::Open(scratch.DescriptorPath()));
  const std::set<int> eight_bits = ChooseEightBits(description, matrices);
  for (const auto& [tensor, matrix] : matrices) {
    plan.SetFormat(tensor, CalibratedFormat(description.tensors[tensor]));
    plan.AddInputSquares(tensor, matrix.input_squares);
    plan.SetPacked(tensor, [packed, offset = matrix.offset](std::span<std::byte> out) {
      return packed->Read(offset, out);
    });
    if (!eight_bits.contains(tensor)) continue;
    plan.SetFormat(tensor, EightBitFormat(*plan.MatrixOf(tensor), QuantizedFormat::Rotated(4)));
    summary.eight_bit_matrices.push_back(description.tensors[tensor].name);
  }
  return calibration;
}

Result<CalibrationSummary> Calibration::Measure(const Path& package) const {
  const int length = static_cast<int>(held_out_[0].size());
  HEARTH_ASSIGN(const auto model, Model::Load(package));
  HEARTH_ASSIGN(const auto teacher, NodeRunner::Create(teacher_, length, *threads_));
  HEARTH_ASSIGN(const auto student, NodeRunner::Create(model, length, *threads_));
  CalibrationSummary summary = summary_;
  for (const std::vector<TokenId>& tokens : held_out_) {
    HEARTH_ASSIGN(const std::vector<float> expected, teacher->Logits({tokens}));
    HEARTH_ASSIGN(const std::vector<float> logits, student->Logits({tokens}));
    summary.kl_divergence +=
        TotalDivergence(expected, logits, model->info().vocabulary_size, *threads_) /
        (kHeldOutTexts * length);
  }
  return summary;
}

}  // namespace hearth
