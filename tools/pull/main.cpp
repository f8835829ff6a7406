#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/base/command_line.h"
#include "engine/base/json.h"
#include "tools/cli/terminal.h"
#include "tools/pull/choose_files.h"
#include "tools/pull/original.h"
#include "tools/pull/run_converter.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

struct Arguments {
  std::string repository, revision = "main", name, variant, quantization = "auto", socket, output;
  std::optional<Path> folder;
  std::vector<std::string> embedding;  // Flags for the converter.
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

Status DownloadAll(const Hub& hub, const std::vector<HubFile>& files, const Path& folder) {
  const bool to_terminal = isatty(STDERR_FILENO) != 0;
  for (const HubFile& file : files) {
    const std::string title =
        fmt::format("{} ({})", Printable(file.path.string()), cli::FormatBytes(file.bytes));
    fmt::print(stderr, "{}", title);
    // A log gets a few figures on the line, and a terminal one that changes.
    const uint64_t step = to_terminal ? 1 : 25;
    uint64_t shown = 0;
    const Status got = hub.Download(file, folder / file.path, [&](uint64_t bytes) {
      const uint64_t percent = 100 * bytes / file.bytes / step * step;
      if (std::exchange(shown, percent) == percent) return;
      fmt::print(stderr, "{} {}%", to_terminal ? "\r" + title : "", percent);
    });
    fmt::print(stderr, "\n");
    if (!got)
      return Fail(got.error().code, "{}; the same command goes on from here", got.error().message);
  }
  return {};
}

Result<Path> FetchAndConvert(const Arguments& arguments, const Hub& hub,
                             const std::vector<HubFile>& all, const Path& work) {
  HEARTH_ASSIGN(const ChosenFiles chosen,
                ChooseFiles(all, arguments.folder, arguments.variant, work / "names"));
  // What an earlier pull of other files left would be read too.
  const Path files = work / "files";
  fs::create_directories(files);
  for (const Path& path : std::vector<Path>(fs::recursive_directory_iterator(files), {})) {
    if (fs::is_regular_file(path) && path.extension() != ".partial" &&
        std::ranges::count(chosen.files, path.lexically_relative(files), &HubFile::path) == 0)
      fs::remove(path);
  }
  HEARTH_TRY(DownloadAll(hub, chosen.files, files));
  HEARTH_ASSIGN(const auto original, AddOriginalsSettings(hub, chosen, files));
  if (original) fmt::print(stderr, "the settings for embedding are those of {}\n", *original);
  Path package = arguments.output.empty() ? work / "model.hearth" : fs::absolute(arguments.output);
  std::vector<std::string> flags = {files / chosen.folder, "-o", package, "--quant",
                                    arguments.quantization};
  flags.insert(flags.end(), arguments.embedding.begin(), arguments.embedding.end());
  const Result<std::string> summary = RunConverter(std::move(flags));
  if (!summary)
    return Fail(summary.error().code, "{}; the download is in {}, for hearth-convert",
                summary.error().message, files.string());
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

Status Run(const Arguments& arguments) {
  HEARTH_ASSIGN(const Hub hub, Hub::Open(arguments.repository, arguments.revision));
  HEARTH_ASSIGN(const std::vector<HubFile> all, hub.List());
  if (std::ranges::none_of(all, IsGraph)) {
    return Fail(
        ErrorCode::kUnsupported,
        "{0} has no ONNX files. Export them with: pip install 'optimum-onnx[onnxruntime]' && "
        "optimum-cli export onnx -m {0} export && hearth-convert export -o model.hearth",
        arguments.repository);
  }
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
  CLI::App app(
      "Downloads a model's ONNX files from Hugging Face, converts them, and adds the package.",
      "hearth pull");
  app.add_option("OWNER/MODEL", arguments.repository, "The repository")->required();
  app.add_option("--name", arguments.name, "By default, MODEL");
  app.add_option("--revision", arguments.revision, "A branch, tag or commit")
      ->capture_default_str();
  app.add_option("--variant", arguments.variant, "A word of the files' names, such as q4 or fp16");
  app.add_option_function<std::string>(
      "--folder", [&](const std::string& folder) { arguments.folder = folder; },
      "Of the ONNX files, if there are several");
  app.add_option("--quant", arguments.quantization, "As for hearth-convert")
      ->transform(CLI::IsMember({"auto", "f32", "q8", "q4"}, CLI::ignore_case));
  for (const std::string flag : {"--pooling", "--max-tokens"}) {
    app.add_option_function<std::string>(
        flag,
        [&, flag](const std::string& value) {
          arguments.embedding.insert(arguments.embedding.end(), {flag, value});
        },
        "As for hearth-convert");
  }
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [&](int64_t count) {
        arguments.embedding.emplace_back(count > 0 ? "--normalize" : "--no-normalize");
      },
      "As for hearth-convert");
  app.add_option("-o,--output", arguments.output, "Write the package here, instead of adding it");
  app.add_flag("--keep", arguments.keep, "Keep the download, in ~/.cache/hearth/pull");
  app.add_option("--socket", arguments.socket, "The daemon's socket");
  app.add_flag("--json", arguments.json, "Print one JSON value");
  app.footer(
      "It honours HF_ENDPOINT, HF_HUB_OFFLINE, HF_TOKEN and `hf auth login`.\n\nExample:\n  hearth "
      "pull Xenova/all-MiniLM-L6-v2 "
      "--name minilm");
  if (const auto status = Parse(app, argc, argv)) return *status;
  if (arguments.name.empty()) arguments.name = Path(arguments.repository).filename();
  HEARTH_TRY(Run(arguments));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth pull", [&] { return hearth::Main(argc, argv); });
}
