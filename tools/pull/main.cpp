#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/base/command_line.h"
#include "engine/base/json.h"
#include "tools/cli/terminal.h"
#include "tools/pull/choose_files.h"
#include "tools/pull/fetch_source.h"
#include "tools/pull/run_converter.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

struct Arguments {
  std::string repository, revision = "main", name, quantization = "auto", socket, output;
  Path within;  // What follows OWNER/MODEL.
  SourceOptions source;
  bool keep = false, json = false;
};

Result<Path> CacheFolder() {
  for (const auto& [variable, within] :
       {std::pair("XDG_CACHE_HOME", "."), std::pair("HOME", ".cache")}) {
    const char* base = std::getenv(variable);
    if (base != nullptr && *base == '/')
      return (Path(base) / within / "hearth/pull").lexically_normal();
  }
  return Fail(ErrorCode::kNotFound, "there is no place for downloads: set XDG_CACHE_HOME or HOME");
}

Result<Path> FetchAndConvert(const Arguments& arguments, const Hub& hub,
                             const std::vector<HubFile>& all, const Path& work) {
  HEARTH_ASSIGN(const Path source, FetchSource(hub, all, arguments.source, work));
  Path package = arguments.output.empty() ? work / "model.hearth" : fs::absolute(arguments.output);
  std::vector<std::string> flags = {source, "-o", package};
  std::ranges::copy(arguments.source.converter_flags, std::back_inserter(flags));
  const Result<std::string> summary = RunConverter(std::move(flags));
  if (!summary)
    return Fail(summary.error().code, "{}; the download is in {}, for hearth-convert",
                summary.error().message, source.string());
  fmt::print(stderr, "{}", *summary);
  return package;
}

// Before the download, so that a missing daemon or a name that it refuses costs nothing.
Status CheckDaemon(const Arguments& arguments) {
  auto daemon = client::Client::Connect(arguments.socket);
  const auto shown = daemon ? daemon->ShowModel(arguments.name) : daemon.error();
  if (shown || (daemon && shown.error().code != HEARTH_ERROR_INVALID_ARGUMENT)) return {};
  return Fail(ErrorCode::kIo, "{}", shown.error().message);
}

// A voice is named after its file, since its folder is only "medium".
std::string DefaultName(const Arguments& arguments, const std::vector<HubFile>& all) {
  for (const HubFile& file : all) {
    if (!arguments.within.empty() && IsGraph(file) &&
        file.path.parent_path() == arguments.source.folder &&
        std::ranges::count(all, Path(file.path.string() + ".json"), &HubFile::path) > 0)
      return file.path.stem();
  }
  return Path(arguments.repository).filename();
}

Status Run(Arguments arguments) {
  HEARTH_ASSIGN(const Hub hub, Hub::Open(arguments.repository, arguments.revision));
  HEARTH_ASSIGN(std::vector<HubFile> all, hub.List());
  if (!arguments.within.empty()) {
    HEARTH_ASSIGN(arguments.source.folder, NarrowTo(arguments.within, all));
  }
  if (arguments.name.empty()) arguments.name = DefaultName(arguments, all);
  HEARTH_TRY(CheckHasSource(hub, all, arguments.source));
  if (arguments.output.empty()) HEARTH_TRY(CheckDaemon(arguments));
  HEARTH_ASSIGN(const Path cache, CacheFolder());
  const Path work = cache / arguments.repository;
  fs::create_directories(work);
  const UniqueFd lock(open(work.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return Fail(ErrorCode::kAlreadyExists, "another pull of {} is running", arguments.repository);
  }
  HEARTH_ASSIGN(const Path package, FetchAndConvert(arguments, hub, all, work));
  if (arguments.output.empty()) {
    auto daemon = client::Client::Connect(arguments.socket);
    const auto added = daemon ? daemon->AddModel(arguments.name, package) : daemon.error();
    if (!added) {
      return Fail(ErrorCode::kIo, "{}; the package is kept, for hearth add {} {}",
                  added.error().message, arguments.name, package.string());
    }
    cli::Print(arguments.json
                   ? Dump({{"name", arguments.name}, {"content_hash", (*added)->content_hash}}) +
                         "\n"
                   : fmt::format("added {}\n", arguments.name));
    fs::remove(package);
  } else if (arguments.json) {
    cli::Print(Dump({{"package", package.string()}}) + "\n");
  }
  if (!arguments.keep) fs::remove_all(work);
  return {};
}

Result<int> Main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Downloads a model from Hugging Face, converts it, and adds the package.",
               "hearth pull");
  app.add_option("OWNER/MODEL", arguments.repository,
                 "The repository. /PATH may follow, to a folder or an ONNX file")
      ->required();
  app.add_option("--name", arguments.name, "By default, MODEL or the voice's name");
  app.add_option("--revision", arguments.revision, "A branch, tag or commit")
      ->capture_default_str();
  auto* variant = app.add_option("--variant", arguments.source.variant,
                                 "A word of the ONNX files' names, such as q4 or fp16");
  app.add_flag("--safetensors", arguments.source.safetensors,
               "Take the checkpoint, even if there are ONNX files")
      ->excludes(variant);
  app.add_option_function<std::string>(
      "--folder", [&](const std::string& folder) { arguments.source.folder = folder; },
      "Of the ONNX files if there are several, or of the checkpoint");
  app.add_option("--quant", arguments.quantization, "As for hearth-convert")
      ->transform(CLI::IsMember({"auto", "f32", "q8", "q4"}, CLI::ignore_case));
  std::vector<std::string>& passed_on = arguments.source.converter_flags;
  for (const std::string flag : {"--calibrate", "--pooling", "--max-tokens"}) {
    app.add_option_function<std::string>(
        flag,
        [&, flag](const std::string& value) {
          passed_on.insert(passed_on.end(), {flag, value});
        },
        "As for hearth-convert");
  }
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [&](int64_t count) { passed_on.emplace_back(count > 0 ? "--normalize" : "--no-normalize"); },
      "As for hearth-convert");
  app.add_option("-o,--output", arguments.output, "Write the package here, instead of adding it");
  app.add_flag("--keep", arguments.keep, "Keep the download, in ~/.cache/hearth/pull");
  app.add_option("--socket", arguments.socket, "The daemon's socket");
  app.add_flag("--json", arguments.json, "Print one JSON value");
  app.footer(
      "It honours HF_ENDPOINT, HF_HUB_OFFLINE, HF_TOKEN and `hf auth login`.\n\nExamples:\n  "
      "hearth "
      "pull HuggingFaceTB/SmolLM2-1.7B-Instruct --name smollm\n  hearth pull "
      "Xenova/all-MiniLM-L6-v2 "
      "--name minilm\n  hearth pull rhasspy/piper-voices/en_US-ljspeech-medium --name voice");
  app.callback([&] {
    std::string& repository = arguments.repository;
    const size_t end = repository.find('/', repository.find('/') + 1);
    // A URL stays whole, and is refused as such.
    if (end == std::string::npos || repository.find("//") != std::string::npos) return;
    if (arguments.source.folder)
      throw CLI::ValidationError("--folder", "OWNER/MODEL has a path already");
    arguments.within = repository.substr(end + 1);
    repository.resize(end);
  });
  if (const auto status = Parse(app, argc, argv)) return *status;
  passed_on.insert(passed_on.end(), {"--quant", arguments.quantization});
  HEARTH_TRY(Run(std::move(arguments)));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth pull", [&] { return hearth::Main(argc, argv); });
}
