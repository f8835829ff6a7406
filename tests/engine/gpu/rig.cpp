#include "tests/engine/gpu/rig.h"

#include <glob.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "engine/fused/cpu/fused_decoder.h"
#include "engine/fused/vulkan/gpu_decoder.h"
#include "engine/package/package_writer.h"
#include "tests/support/candidates.h"

namespace hearth {
namespace {

void UseLavapipe() {
  glob_t found{};
  if (glob("/usr/share/vulkan/icd.d/lvp_icd*.json", 0, nullptr, &found) == 0)
    setenv("VK_DRIVER_FILES", found.gl_pathv[0], /*replace=*/0);
  globfree(&found);
  // Layers stack in this order, so validation sees what the test layer says.
  setenv("VK_LAYER_PATH", "/usr/share/vulkan/explicit_layer.d:" HEARTH_TEST_LAYERS, /*replace=*/0);
  setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation:VK_LAYER_HEARTH_test", /*replace=*/0);
}

template <class Item>
void Put(const std::vector<Item>& items, size_t offset, std::vector<std::byte>& bytes) {
  std::ranges::copy(std::as_bytes(std::span(items)), bytes.begin() + static_cast<long>(offset));
}

// The rows of both sequences, one after the other.
std::vector<float> RunSteps(Decoder& decoder, const RigRun& run, int step_rows, int drafts,
                            const Adapter* adapter, int candidates = 0) {
  PagePool pages;
  std::vector sequences(2, KvSequence(pages, decoder.layout()));
  std::array<std::vector<float>, 2> results;
  std::array<std::vector<TokenId>, 2> tokens;
  const size_t width = decoder.limits().vocabulary_size;
  while (true) {
    std::vector<StepEntry> entries;
    int free_rows = step_rows;
    for (const int side : {1, 0}) {
      KvSequence& sequence = sequences[side];
      const int count = std::min(free_rows, run.lengths[side] - sequence.size());
      if (count == 0) continue;
      tokens[side].clear();
      for (int at = sequence.size(); at < sequence.size() + count; ++at)
        tokens[side].push_back((at * at + 11 * at + 5 * side) % Rig::kVocabulary);
      const int guesses = side == 0 && count > drafts ? drafts : 0;
      if (guesses > 0) tokens[side].back() ^= tokens[side].back() > 0 ? tokens[side].back() : 1;
      entries.push_back({.sequence = &sequence,
                         .tokens = tokens[side],
                         .logit_rows = count,
                         .drafts = guesses,
                         .adapter = side == 0 ? adapter : nullptr,
                         .candidates = side == 0 ? candidates : 0});
      free_rows -= count;
    }
    if (entries.empty()) break;
    std::span<const float> rows = Must(decoder.Step(entries));
    for (const StepEntry& entry : entries) {
      const std::span kept = rows.first((entry.logit_rows - std::min(entry.drafts, 1)) * width);
      std::ranges::copy(kept, std::back_inserter(results[entry.sequence - sequences.data()]));
      rows = rows.subspan(entry.logit_rows * width);
    }
    Must(decoder.Accept(entries.back(), std::max(entries.back().drafts - 1, 0)));
  }
  std::ranges::copy(results[1], std::back_inserter(results[0]));
  return results[0];
}

// Returns how many logits came back.
size_t CheckCandidates(std::span<const float> some, std::span<const float> all, size_t candidates) {
  const std::vector<bool> is_candidate = CandidatesOf(all, candidates);
  size_t given = 0, wrong = 0;
  for (size_t at = 0; at < all.size(); ++at) {
    if (some[at] == kOmittedLogit && !is_candidate[at]) continue;
    ++given;
    wrong += std::bit_cast<uint32_t>(some[at]) != std::bit_cast<uint32_t>(all[at]) ? 1 : 0;
  }
  EXPECT_EQ(wrong, 0);
  return given;
}

}  // namespace

gpu::Device& TestDevice(const std::string& words) {
  // Never freed: the layers' own statics would be gone by then.
  static auto& devices = *new std::map<std::string, std::unique_ptr<gpu::Device>>;
  if (devices.empty()) UseLavapipe();
  setenv("HEARTH_TEST_GPU", words.c_str(), /*replace=*/1);
  if (!devices[words]) devices[words] = Must(gpu::Device::Open({.takes_software = true}));
  // The loader goes on without a layer that it cannot load.
  EXPECT_THAT(Must(ReadFile("/proc/self/maps")), testing::HasSubstr("khronos_validation"));
  return *devices[words];
}

double RelativeError(std::span<const float> actual, std::span<const float> expected) {
  double difference = 0, size = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    if (std::isnan(actual[at]) != std::isnan(expected[at])) return INFINITY;
    if (std::isnan(expected[at]) || (std::isinf(expected[at]) && actual[at] == expected[at]))
      continue;
    difference += std::pow(double{actual[at]} - expected[at], 2);
    size += std::pow(expected[at], 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

std::vector<float> Rig::Normal(size_t count, float mean, float deviation) {
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution(mean, deviation)(random_);
  return values;
}

int Rig::AddConstant(TensorInfo tensor, std::vector<std::byte> bytes) {
  graph_.values.push_back({ElementType::kFloat32, tensor.shape, static_cast<int>(tensors_.size())});
  tensors_.push_back(std::move(tensor));
  bytes_.push_back(std::move(bytes));
  return static_cast<int>(graph_.values.size()) - 1;
}

int Rig::Floats(Shape shape, float mean, float deviation) {
  TensorInfo tensor{.shape = std::move(shape)};
  std::vector<std::byte> bytes(tensor.bytes());
  Put(Normal(bytes.size() / sizeof(float), mean, deviation), 0, bytes);
  return AddConstant(std::move(tensor), std::move(bytes));
}

int Rig::Matrix(int rows, int columns, std::optional<QuantizedFormat> format) {
  TensorInfo tensor{.shape = {rows, columns}, .panels = true, .quantized = format};
  std::vector<std::byte> bytes(tensor.bytes());
  const float size = 1 / std::sqrt(static_cast<float>(columns));
  if (!format) {
    Put(Normal(bytes.size() / sizeof(float), 0, size), 0, bytes);
    return AddConstant(std::move(tensor), std::move(bytes));
  }
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
  const PanelLayout layout{*format, rows, columns};
  const float level = (format->bits == 8 ? 64.0f : 8.0f) * (format->rotated ? 16.0f : 1.0f);
  std::vector<Half> scales;
  for (const float scale : Normal(layout.panels() * layout.panel_scales(), 0, size / level))
    scales.push_back(format->rotated ? std::bit_cast<uint32_t>(scale) >> 16 : FloatToHalf(scale));
  Put(scales, layout.scales_offset(), bytes);
  if (format->rotated) Put(Normal(layout.padded_columns(), 0, 1), layout.factors_offset(), bytes);
  return AddConstant(std::move(tensor), std::move(bytes));
}

int Rig::Input(int width) {
  return Input(Normal(static_cast<size_t>(kVocabulary) * width, 0, 1), width);
}

int Rig::Input(const std::vector<float>& row_of_each_token, int width) {
  const int table = Matrix(kVocabulary, width);
  const Weights layout{kVocabulary, width};
  for (size_t at = 0; at < static_cast<size_t>(kVocabulary) * width; ++at) {
    Put(std::vector{row_of_each_token[at % row_of_each_token.size()]},
        sizeof(float) *
            layout.FloatIndex(static_cast<int>(at / width), static_cast<int>(at % width)),
        bytes_.back());
  }
  return Node(op::kEmbed, {kTokens, table}, width);
}

int Rig::Node(std::string_view op, std::vector<int> inputs, int width, Attributes attributes) {
  return Node(op, std::move(inputs), std::vector{width}, std::move(attributes));
}

int Rig::Node(std::string_view op, std::vector<int> inputs, const std::vector<int>& widths,
              Attributes attributes) {
  const bool is_sampled =
      op == op::kSampledRows || graph_.values[inputs[0]].shape->front() == kSampledRows;
  NodeInfo& node = graph_.nodes.emplace_back();
  node.name = fmt::format("n{}", graph_.nodes.size());
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  for (const int width : widths) {
    node.outputs.push_back(static_cast<int>(graph_.values.size()));
    graph_.values.push_back(
        {ElementType::kFloat32, Shape{is_sampled ? kSampledRows : kAllRows, width}});
  }
  return node.outputs[0];
}

int Rig::Join(const std::vector<int>& values) {
  std::vector<int64_t> runs;
  int width = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    runs.insert(runs.end(), {static_cast<int64_t>(index), 0, WidthOf(values[index]), 1});
    width += WidthOf(values[index]);
  }
  return Node(op::kPick, values, width, {{"runs", runs}});
}

std::unique_ptr<Package> Rig::Write(PackageDescription description) {
  description.tensors = tensors_;
  const Path path = folder_.path() / fmt::format("{}.hearth", ++packages_);
  AtomicFile file = Must(WritePackage(path, description, [&](int tensor, std::span<std::byte> to) {
    std::ranges::copy(bytes_[tensor], to.begin());
    return Status();
  }));
  Must(file.Commit());
  return Must(Package::Open(path));
}

void Rig::Check(int result, const RigRun& run) {
  if (graph_.values[result].shape->front() == kAllRows)
    result = Node(op::kSampledRows, {result}, WidthOf(result));
  graph_.outputs = {{Role::kLogits, result, "logits"}};
  const auto package = Write({.graphs = {graph_}, .generation = {{kContext}}});
  const PackageDescription& description = package->description();
  auto built = Must(FusedProgram::Build(description, description.graphs[0], package.get()));
  const auto program = std::make_shared<const FusedProgram>(std::move(built));
  const auto updates = run.adapter != nullptr ? Write(*run.adapter) : nullptr;
  const auto adapter =
      updates ? std::optional(Must(Adapter::Build(*updates, *package))) : std::nullopt;
  const auto rows_in_steps = [&](Decoder& decoder, int step_rows, int drafts) {
    return RunSteps(decoder, run, step_rows, drafts, adapter ? &*adapter : nullptr);
  };

  ThreadPool threads(1);
  const int most_rows = std::ranges::max(run.step_rows);
  const StepSetup setup{
      &SupportedKernelSets().back(), &threads, run.kv_type, kContext, {most_rows, most_rows}};
  ASSERT_GE(WidthOf(result), kVocabulary) << "tokens must be within the logits";
  const std::vector expected =
      rows_in_steps(*Must(CreateFusedDecoder(program, setup)), most_rows, 0);
  gpu::ModelContext context(TestDevice(run.device));
  const auto decoder =
      Must(gpu::CreateGpuDecoder(program, LimitsOf(*program, setup), run.kv_type, context));
  const std::vector actual = rows_in_steps(*decoder, most_rows, 0);
  ASSERT_EQ(actual.size(), expected.size());
  const size_t width = WidthOf(result);
  for (size_t at = 0; at < expected.size(); at += width) {
    ASSERT_LE(RelativeError({&actual[at], width}, {&expected[at], width}), run.tolerance)
        << "row " << at / width;
  }
  for (const int step_rows : run.step_rows) {
    if (step_rows == most_rows && run.drafts == 0) continue;
    EXPECT_EQ(RelativeError(rows_in_steps(*decoder, step_rows, run.drafts), actual), 0)
        << "in steps of " << step_rows;
  }
  for (const int candidates : run.candidates) {
    SCOPED_TRACE(fmt::format("{} candidates", candidates));
    const std::vector some = RunSteps(*decoder, run, most_rows, 0, nullptr, candidates);
    for (size_t at = 0; at < actual.size(); at += width) {
      const bool wants_few = at < width * run.lengths[0];
      const size_t given =
          CheckCandidates({&some[at], width}, {&actual[at], width}, wants_few ? candidates : width);
      if (!wants_few || run.may_tie_widely || candidates > int{gpu::kMostCandidates}) continue;
      EXPECT_LE(given, 2 * candidates + 4);
    }
  }
}

}  // namespace hearth
