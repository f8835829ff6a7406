#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>
#include <string>

#include "converter/convert.h"
#include "converter/progress_bar.h"
#include "engine/runtime/model.h"

namespace hearth {
namespace {

Status Run(ConvertOptions options) {
  Conversion conversion;
  {
    ProgressBar bar;
    options.progress = [&](double fraction) { bar.Show(fraction); };
    HEARTH_ASSIGN(conversion, Convert(options));
  }
  for (const std::string& warning : conversion.warnings) {
    fmt::print(stderr, "hearth-convert: warning: {}\n", warning);
  }
  HEARTH_ASSIGN(const auto model, Model::Load(options.output));
  const ModelInfo& info = model->info();
  fmt::print("{}: {:.1f} MB, {}, {:.1f} million parameters, a context of {} tokens\n",
             options.output.string(), static_cast<double>(info.file_bytes) / 1e6, info.quantization,
             static_cast<double>(info.parameters) / 1e6, info.context_length);
  return {};
}

int Main(int argc, char** argv) {
  const std::map<std::string, Quantization> quantizations = {{"auto", Quantization::kAuto},
                                                             {"f32", Quantization::kF32},
                                                             {"q8", Quantization::kQ8},
                                                             {"q4", Quantization::kQ4}};
  std::string source, output, weights, quantization = "auto";
  CLI::App app("Converts an ONNX model into a Hearth package.", "hearth-convert");
  app.add_option("source", source, "An .onnx file, or an export's folder")->required();
  app.add_option("-o,--output", output, "The package to write")->required();
  app.add_option("--quant", quantization,
                 "auto keeps quantized weights and gives float ones q8; f32 is the precise mode")
      ->transform(CLI::IsMember(quantizations, CLI::ignore_case));
  app.add_option("--weights", weights, "A .safetensors file with the graph's weights, by name");
  app.footer("Example:\n  hearth-convert qwen3-onnx/ -o qwen3.hearth --quant q4");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  ConvertOptions options{
      .source = source, .output = output, .quantization = quantizations.at(quantization)};
  if (!weights.empty()) options.weights = weights;
  const Status status = Run(std::move(options));
  if (!status) fmt::print(stderr, "hearth-convert: {}\n", status.error().message);
  return status ? 0 : 1;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  try {
    return hearth::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hearth-convert: %s\n", error.what());
    return 1;
  }
}
