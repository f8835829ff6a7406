#include <strings.h>

#include <chrono>
#include <map>
#include <set>

#include "engine/base/command_line.h"
#include "engine/base/machine.h"
#include "engine/generic/ops/operator_set.h"
#include "engine/kernels/kernel_set.h"
#include "engine/model/run_model.h"
#include "engine/package/package.h"
#include "engine/tasks/place/tool_device.h"
#include "engine/tensor/npy.h"
#include "tools/run/compare.h"
#include "tools/run/image.h"
#include "tools/run/labels.h"
#include "tools/run/registered_name.h"

namespace hearth {
namespace {

struct Arguments {
  std::string package, graph, image, output_dir, dump_dir, kernel_set;
  std::vector<std::pair<std::string, std::string>> inputs;
  std::vector<std::string> comparisons, libraries;
  Tolerance tolerance = kFloatTolerance;
  bool tolerance_given = false;
  int threads = DefaultThreads();
  int repeat = 0;
  std::optional<DeviceChoice> device;
};

// Values whose names give the same file are numbered, as are those of a loop's iterations.
class NpyFolder {
 public:
  explicit NpyFolder(Path folder) : folder_(std::move(folder)) {}

  Status Write(const std::string& name, const Tensor& tensor) {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error)
      return Fail(ErrorCode::kIo, "cannot create {}: {}", folder_.string(), error.message());
    std::string file = NpyFileName(name);
    int& number = last_numbers_.try_emplace(file, 1).first->second;
    while (!files_.insert(file).second) file = NpyFileName(fmt::format("{}.{}", name, ++number));
    return WriteNpy(folder_ / file, tensor);
  }

 private:
  Path folder_;
  std::set<std::string> files_;
  std::map<std::string, int> last_numbers_;
};

bool IsPicture(const Path& file) {
  return std::ranges::any_of(std::array{".jpg", ".jpeg", ".png", ".webp"}, [&](const char* known) {
    return strcasecmp(file.extension().c_str(), known) == 0;
  });
}

Status Time(int runs, FunctionRef<Result<std::vector<NamedTensor>>()> run) {
  std::vector<double> times;
  while (std::ssize(times) < runs) {
    const auto start = std::chrono::steady_clock::now();
    HEARTH_TRY(run());
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::sort(times.begin(), times.end());
  fmt::print("{} runs: median {:.3f} ms, from {:.3f} to {:.3f}\n", runs, times[runs / 2],
             times.front(), times.back());
  return {};
}

Status Run(const Arguments& arguments) {
  OperatorSet operators;
  for (const std::string& library : arguments.libraries) HEARTH_TRY(operators.LoadLibrary(library));
  HEARTH_ASSIGN(const auto model, Model::Load(arguments.package, &operators));
  HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(arguments.kernel_set));
  ThreadPool threads(arguments.threads);
  OpContext context{kernels, &threads, TensorMemory()};
  const DeviceChoice choice = arguments.device.value_or(DeviceChoice::kCpu);
  HEARTH_REQUIRE(choice == DeviceChoice::kCpu || arguments.dump_dir.empty(),
                 "--dump needs --device cpu, since a GPU runs many operators at once");
  HEARTH_ASSIGN(const ToolDevice device,
                ToolDevice::Choose(choice, model, context, {.kernel_set = arguments.kernel_set}));
  context.gpu = device.gpu.get();
  if (choice != DeviceChoice::kCpu)
    fmt::print("device: {} ({})\n", Printable(device.name), Printable(device.why));
  std::vector<NamedTensor> inputs;
  std::vector<std::pair<std::string, std::string>> pictures;
  if (!arguments.image.empty()) pictures.emplace_back("", arguments.image);
  for (const auto& [name, file] : arguments.inputs) {
    if (IsPicture(file)) {
      pictures.emplace_back(name, file);
      continue;
    }
    HEARTH_ASSIGN(Tensor tensor, ReadNpy(file, context.memory));
    inputs.push_back({name, std::move(tensor)});
  }
  for (const auto& [name, file] : pictures)
    HEARTH_TRY(AddImage(*model, arguments.graph, name, file, context.memory, inputs));
  NpyFolder dump(arguments.dump_dir), results(arguments.output_dir);
  const ValueObserver dumper = [&](const NodeInfo&, const std::string& name, const Tensor& tensor) {
    return name.empty() ? Status() : dump.Write(name, tensor);
  };
  HEARTH_ASSIGN(const auto outputs, RunModel(model, arguments.graph, context, inputs,
                                             arguments.dump_dir.empty() ? nullptr : dumper));
  for (const auto& [name, tensor] : outputs) {
    if (!arguments.output_dir.empty()) HEARTH_TRY(results.Write(name, tensor));
    fmt::print("{}: {}\n", Printable(name), Describe(tensor));
  }
  const std::optional<ImageInput>& image = model->package().description().image_input;
  if (image && !pictures.empty()) PrintTopLabels(*image, outputs);
  if (arguments.repeat > 0)
    HEARTH_TRY(
        Time(arguments.repeat, [&] { return RunModel(model, arguments.graph, context, inputs); }));
  Status verdict;
  for (const std::string& comparison : arguments.comparisons) {
    Status compared = CompareOutput(
        outputs, comparison,
        arguments.tolerance_given ? std::optional(arguments.tolerance) : std::nullopt);
    if (verdict) verdict = std::move(compared);
  }
  return verdict;
}

Result<int> Main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs a package on .npy files, in this process, without the daemon.", "hearth run");
  app.add_option("package", arguments.package, "A .hearth file")->required();
  app.add_option("--graph", arguments.graph, "Which, if the package has several");
  AddPairs(app, "--input", "NAME=FILE.npy", arguments.inputs,
           "For each input; FILE may be a picture");
  app.add_option("--image", arguments.image, "A JPEG, PNG or WebP file, for the picture input");
  app.add_option("--output-dir", arguments.output_dir, "Write OUTPUT.npy here for each output");
  app.add_option("--compare", arguments.comparisons,
                 "Fail unless the output matches: .npy, or raw float32")
      ->type_name("[OUTPUT=]FILE")
      ->allow_extra_args(false);
  app.add_option("--atol", arguments.tolerance.absolute,
                 "An element may be off by atol + rtol * |expected|")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--rtol", arguments.tolerance.relative)
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--dump", arguments.dump_dir, "Write VALUE.npy here for each node's outputs");
  app.add_option("--ops", arguments.libraries, "A library of custom operators")
      ->allow_extra_args(false);
  app.add_option("--repeat", arguments.repeat, "Then time this many more runs")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--threads", arguments.threads, "Threads that compute")
      ->check(CLI::Range(1, kMaxThreads));
  app.add_option("--kernel-set", arguments.kernel_set, "Instead of the best for this CPU");
  AddChoice(app, "--device", kDeviceChoiceNames, arguments.device, "Default: cpu");
  app.footer("Example:\n  hearth run resnet.hearth --image cat.jpg --output-dir out");
  // Also before parsing, which would refuse a prompt after the name as a stray argument.
  const bool name_is_first = argc > 1 && argv[1][0] != '-';
  if (name_is_first) HEARTH_TRY(RefuseRegisteredName(argv[1]));
  if (const auto status = Parse(app, argc, argv)) return *status;
  if (!name_is_first) HEARTH_TRY(RefuseRegisteredName(arguments.package));
  arguments.tolerance_given = app.count("--atol") + app.count("--rtol") > 0;
  HEARTH_TRY(Run(arguments));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth run", [&] { return hearth::Main(argc, argv); });
}
