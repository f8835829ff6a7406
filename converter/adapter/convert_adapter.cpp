#include "converter/adapter/convert_adapter.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "converter/adapter/base_products.h"
#include "converter/adapter/peft_folder.h"
#include "converter/convert.h"
#include "converter/quantize/pack.h"
#include "engine/base/machine.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/kernel_set.h"
#include "engine/model/model.h"
#include "engine/package/package.h"
#include "engine/package/package_writer.h"
#include "engine/tasks/check/known_answers.h"

namespace hearth {
namespace {

// Compares some rows by their angle, which quantizing to 4 bits changes little.
Status CheckSameWeights(const LoraModule& module, std::span<const ModulePart> parts,
                        const Package& base) {
  constexpr int kComparedRows = 256;
  constexpr double kLeastCosine = 0.98;
  HEARTH_ASSIGN(const Matrix saved, Matrix::FromFloats(*module.base_weights));
  HEARTH_REQUIRE(saved.rows() == module.up.shape[0] && saved.columns() == module.down.shape[1],
                 "the adapter's copy of {} has another size", module.name);
  std::vector<float> own(saved.columns()), theirs(saved.columns());
  double product = 0, own_squares = 0, their_squares = 0;
  for (const ModulePart& part : parts) {
    for (int row = 0; row < part.rows; row += CeilDiv(part.rows, kComparedRows)) {
      saved.ReadRows(part.first_row + row, 1, own.data());
      base.Matrix(part.tensor).ReadRow(part.first_output + row, theirs.data());
      product = std::inner_product(own.begin(), own.end(), theirs.begin(), product);
      own_squares = std::inner_product(own.begin(), own.end(), own.begin(), own_squares);
      their_squares =
          std::inner_product(theirs.begin(), theirs.end(), theirs.begin(), their_squares);
    }
  }
  HEARTH_REQUIRE(product >= kLeastCosine * std::sqrt(own_squares * their_squares),
                 "its {} has other weights than the adapter's copy of it", module.name);
  return {};
}

class AdapterConversion {
 public:
  explicit AdapterConversion(Report& report) : report_(report) {}

  Status Plan(const Path& folder, const Path& base_file) {
    HEARTH_ASSIGN(const PeftAdapter adapter, ReadPeftFolder(folder));
    report_.files = adapter.files;
    report_.files.push_back(base_file);
    const auto base = Model::Load(base_file);
    if (!base) return InContext("--base " + base_file.string(), base.error());
    base_ = *base;
    HEARTH_REQUIRE(base_->fused() != nullptr, "--base {} is not a language model on the fused path",
                   base_file.string());

    description_.adapter = {base_->info().content_hash};
    if (const Status fits = AddModules(adapter); !fits) {
      const std::string trained =
          adapter.trained_for.empty() ? "" : ", which was trained for " + adapter.trained_for;
      return InContext(
          fmt::format("{} is the wrong base for this adapter{}", base_file.string(), trained),
          fits.error());
    }
    if (const KnownAnswers* known = base_->known_answers())
      description_.known_answers = {.tolerance = known->tolerance,
                                    .values = std::vector<float>(kKnownAnswers, NAN)};
    report_.fused = true;
    report_.tasks = {Task::kGenerate};
    report_.base_hash = base_->info().content_hash;
    report_.adapted_layers = static_cast<int>(adapter.modules.size());
    report_.context_length = base_->info().context_length;
    report_.package_bytes = PackageBytes(description_);
    return {};
  }

  Status Write(const Path& output) {
    HEARTH_TRY(RefuseToOverwriteInput(report_.files, output));
    HEARTH_ASSIGN(AtomicFile file, WritePackage(output, description_,
                                                std::bind_front(&AdapterConversion::Pack, this)));
    HEARTH_ASSIGN(const auto model, Model::LoadAdapter(file.DescriptorPath(), base_));
    if (description_.known_answers) {
      PagePool pages;
      AnswerRun run(model, pages);
      HEARTH_TRY(run.Step({&SupportedKernelSets().front(), &threads_, TensorMemory()}));
      description_.known_answers->values = run.answers();
      HEARTH_TRY(RewriteMetadata(file, description_));
    }
    return file.Commit();
  }

 private:
  struct Source {
    Matrix matrix;
    float scale;
  };

  Status AddModules(const PeftAdapter& adapter) {
    const BaseProducts products(base_->package().description());
    for (const LoraModule& module : adapter.modules) {
      HEARTH_ASSIGN(const std::vector<ModulePart> parts, products.PartsOf(module));
      if (module.base_weights) HEARTH_TRY(CheckSameWeights(module, parts, base_->package()));
      HEARTH_ASSIGN(const Matrix down, Matrix::FromFloats(module.down));
      HEARTH_ASSIGN(const Matrix up, Matrix::FromFloats(module.up));
      const int down_tensor = AddTensor({down, 1});
      for (const ModulePart& part : parts) {
        const int up_tensor = AddTensor({up.SomeRows(part.first_row, part.rows), module.scale});
        description_.adapter->updates.push_back(
            {part.value, part.first_output, down_tensor, up_tensor});
      }
    }
    return adapter.covers_all_layers ? products.CheckAllLayersCovered(adapter.modules) : Status();
  }

  int AddTensor(const Source& source) {
    const Matrix& matrix = sources_.emplace_back(source).matrix;
    description_.tensors.push_back({.name = matrix.name(),
                                    .shape = {matrix.rows(), matrix.columns()},
                                    .panels = true,
                                    .first_row = matrix.first_row()});
    return static_cast<int>(sources_.size()) - 1;
  }

  Status Pack(int tensor, std::span<std::byte> bytes) {
    const auto& [matrix, scale] = sources_[tensor];
    HEARTH_TRY(PackMatrix(matrix, std::nullopt, threads_, bytes));
    for (float& weight :
         std::span(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float))) {
      weight *= scale;
      HEARTH_REQUIRE(std::isfinite(weight), "lora_alpha makes {} infinite", matrix.name());
    }
    return {};
  }

  Report& report_;
  ThreadPool threads_{DefaultThreads()};
  std::shared_ptr<const Model> base_;
  PackageDescription description_;
  std::vector<Source> sources_;  // For each tensor.
};

}  // namespace

Report ConvertAdapter(const Path& folder, const Path& base, const std::optional<Path>& output) {
  Report report;
  AdapterConversion conversion(report);
  if (const Status planned = conversion.Plan(folder, base); !planned) {
    report.problems.push_back({.stage = stage::kImport, .reason = planned.error().message});
  } else if (const Status written = output ? conversion.Write(*output) : Status(); !written) {
    report.problems.push_back({.stage = stage::kPackage, .reason = written.error().message});
  }
  report.files.push_back(output.value_or(""));
  return report;
}

}  // namespace hearth
