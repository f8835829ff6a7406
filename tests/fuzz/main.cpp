// HEARTH_FUZZ_TARGET=NAME fuzzer FILE...    Without libFuzzer, it only runs the files.
#include <fstream>
#include <map>
#include <string>

#include "tests/fuzz/targets.h"

namespace hearth::fuzz {

Path WriteInput(std::string_view name, std::string_view data) {
  const Path folder = "input";
  std::filesystem::create_directory(folder);
  std::filesystem::remove(folder / name);
  std::ofstream(folder / name, std::ios::binary) << data;
  return folder / name;
}

namespace {

auto ChosenTarget() {
  const std::map<std::string, void (*)(std::string_view)> targets = {
      {"adapter", AdapterFolder},
      {"backup", Backup},
      {"checkpoint", Checkpoint},
      {"npy", Npy},
      {"onnx", Onnx},
      {"package", Package},
      {"protocol", Protocol},
      {"schema", Schema},
      {"pattern", Pattern},
      {"answer", Answer},
      {"multipart", Multipart},
      {"sentences", Sentences},
      {"voice", StoredVoice},
      {"piper", PiperVoice},
      {"processor", PictureProcessor},
      {"wav", Wav},
      {"picture", PictureFile},
      {"wyoming", Wyoming},
      {"safetensors", Safetensors},
      {"template", ChatTemplateFile},
      {"tokenizer", TokenizerFile}};
  const char* name = std::getenv("HEARTH_FUZZ_TARGET");
  const auto found = targets.find(name != nullptr ? name : "");
  Require(found != targets.end(), "HEARTH_FUZZ_TARGET names no target");
  return found->second;
}

}  // namespace
}  // namespace hearth::fuzz

#ifdef HEARTH_LIBFUZZER
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto target = hearth::fuzz::ChosenTarget();
  target({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  static const bool is_onnx = hearth::fuzz::ChosenTarget() == hearth::fuzz::Onnx;
  std::minstd_rand random(seed);
  if (!is_onnx || seed % 8 == 0) return LLVMFuzzerMutate(data, size, room);
  return hearth::fuzz::MutateMessage({data, size}, random).copy(data, room);
}
#else
int main(int argc, char** argv) try {
  for (const char* file : std::span(argv, argc).subspan(1)) {
    fmt::print(stderr, "Running: {}\n", file);
    hearth::fuzz::ChosenTarget()(hearth::ReadFile(file).value());
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
#endif
