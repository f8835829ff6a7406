#include "tools/pull/fetch_source.h"

#include <unistd.h>

#include <algorithm>

#include "engine/base/json.h"
#include "tools/cli/terminal.h"
#include "tools/pull/choose_files.h"
#include "tools/pull/original.h"
#include "tools/pull/run_converter.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

Status DownloadAll(const Hub& hub, const std::vector<HubFile>& files, const Path& folder) {
  const bool to_terminal = isatty(STDERR_FILENO) != 0;
  for (const HubFile& file : files) {
    const std::string title =
        fmt::format("{} ({})", cli::Printable(file.path.string()), cli::FormatBytes(file.bytes));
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

// What an earlier pull of other files left would be read too.
void RemoveOthers(const ChosenFiles& chosen, const Path& root) {
  fs::create_directories(root);
  for (const Path& path : std::vector<Path>(fs::recursive_directory_iterator(root), {})) {
    const auto is_in = [&](const std::vector<HubFile>& files) {
      return std::ranges::count(files, path.lexically_relative(root), &HubFile::path) > 0;
    };
    if (fs::is_regular_file(path) && path.extension() != ".partial" && !is_in(chosen.files) &&
        !is_in(chosen.weights)) {
      fs::remove(path);
    }
  }
}

void ReplaceAll(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

bool HasGraphs(const std::vector<HubFile>& all, const SourceOptions& options) {
  return !options.safetensors && std::ranges::any_of(all, IsGraph);
}

class Fetcher {
 public:
  Fetcher(const Hub& hub, const std::vector<HubFile>& all, const SourceOptions& options,
          const Path& work)
      : hub_(hub), all_(all), options_(options), work_(work) {}

  Result<Path> Fetch() const {
    const std::optional<ChosenFiles> checkpoint = ChooseCheckpoint(all_, options_.folder);
    if (!HasGraphs(all_, options_)) {
      HEARTH_ASSIGN(const std::string refusal, StartCheckpoint(*checkpoint));
      if (!refusal.empty()) return Fail(ErrorCode::kUnsupported, "{}", refusal);
      return Finish(*checkpoint, CheckpointRoot());
    }
    // A --variant asks for ONNX.
    const bool has_choice = checkpoint && options_.variant.empty();
    const Result<ChosenFiles> graphs =
        ChooseFiles(all_, options_.folder, options_.variant, work_ / "names", has_choice);
    if (graphs) HEARTH_TRY(StartGraphs(*graphs));
    if (has_choice) {
      HEARTH_ASSIGN(const std::string misfit, graphs ? FirstProblem(GraphRoot() / graphs->folder)
                                                     : "none is the obvious one");
      HEARTH_ASSIGN(const bool is_better, misfit.empty() ? false : CheckpointFits(*checkpoint));
      if (is_better) {
        fmt::print(stderr, "taking the safetensors, since the ONNX files do not fit: {}\n",
                   cli::Printable(misfit));
        return Finish(*checkpoint, CheckpointRoot());
      }
    }
    if (!graphs) return Failure(graphs.error());
    return Finish(*graphs, GraphRoot());
  }

 private:
  Path GraphRoot() const { return work_ / "files"; }
  Path CheckpointRoot() const { return work_ / "checkpoint"; }

  Status StartGraphs(const ChosenFiles& chosen) const {
    RemoveOthers(chosen, GraphRoot());
    HEARTH_TRY(DownloadAll(hub_, chosen.files, GraphRoot()));
    HEARTH_ASSIGN(const auto original, AddOriginalsSettings(hub_, chosen, GraphRoot()));
    if (original) fmt::print(stderr, "the settings for embedding are those of {}\n", *original);
    return {};
  }

  // Returns why the checkpoint would not convert, or nothing.
  Result<std::string> StartCheckpoint(const ChosenFiles& chosen) const {
    RemoveOthers(chosen, CheckpointRoot());
    HEARTH_TRY(DownloadAll(hub_, chosen.files, CheckpointRoot()));
    const Path folder = chosen.folder.empty() ? CheckpointRoot() : CheckpointRoot() / chosen.folder;
    HEARTH_ASSIGN(std::string refusal, FirstProblem(folder, /*must_lift=*/false));
    // An export command must name the repository, since the folder has no weights.
    ReplaceAll(refusal, "'" + folder.string() + "'", hub_.repository());
    ReplaceAll(refusal, folder, hub_.repository());
    return refusal;
  }

  Result<bool> CheckpointFits(const ChosenFiles& chosen) const {
    return StartCheckpoint(chosen).map([](const std::string& refusal) { return refusal.empty(); });
  }

  Result<Path> Finish(const ChosenFiles& chosen, const Path& root) const {
    HEARTH_TRY(DownloadAll(hub_, chosen.weights, root));
    return root / chosen.folder;
  }

  // What `hearth-convert --check` has against the folder, or nothing. With `must_lift`, it counts
  // that a decoder would stay on the slow path.
  Result<std::string> FirstProblem(const Path& folder, bool must_lift = true) const {
    const Path file = work_ / "check.json";
    fs::remove(file);
    std::vector<std::string> flags = {folder, "--check", "--report", file};
    flags.insert(flags.end(), options_.converter_flags.begin(), options_.converter_flags.end());
    const Result<std::string> checked = RunConverter(flags, /*quiet=*/true);
    const Result<std::string> text = ReadTextFile(file);
    // Without a report, as after a bad flag, only the converter's own message has the cause.
    if (!text) return RunConverter(flags).map([](const std::string&) { return std::string(); });
    fs::remove(file);
    HEARTH_ASSIGN(const Json report, ParseJson(*text, "the converter's report"));
    for (const Json& problem : Field(report, "problems")) {
      if (must_lift || (!checked && Field(problem, "stage") != "lift"))
        return problem.value("reason", "");
    }
    return "";
  }

  const Hub& hub_;
  const std::vector<HubFile>& all_;
  const SourceOptions& options_;
  const Path& work_;
};

}  // namespace

Status CheckHasSource(const Hub& hub, const std::vector<HubFile>& all,
                      const SourceOptions& options) {
  if (HasGraphs(all, options)) return {};
  HEARTH_REQUIRE(options.variant.empty(), "--variant chooses among ONNX files, but {} has none",
                 hub.repository());
  if (ChooseCheckpoint(all, options.folder)) return {};
  HEARTH_REQUIRE(std::ranges::count(all, Path("adapter_config.json"), &HubFile::path) == 0,
                 "{0} is an adapter. Get it with: hf download {0} --local-dir adapter && "
                 "hearth-convert adapter --base BASE.hearth -o adapter.hearth",
                 hub.repository());
  return Fail(ErrorCode::kUnsupported,
              "{0} has {1}no config.json with safetensors. Export it with: pip install "
              "'optimum-onnx[onnxruntime]' && optimum-cli export onnx -m {0} export && "
              "hearth-convert export -o model.hearth",
              hub.repository(), options.safetensors ? "" : "no ONNX files, and ");
}

Result<Path> FetchSource(const Hub& hub, const std::vector<HubFile>& all,
                         const SourceOptions& options, const Path& work) {
  HEARTH_TRY(CheckHasSource(hub, all, options));
  return Fetcher(hub, all, options, work).Fetch();
}

}  // namespace hearth
