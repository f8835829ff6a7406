// The on-device test. It prints a line for each check, and for a failure, how to fix it.
#include <sys/stat.h>

#include "engine/base/command_line.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/tasks/check/kernel_check.h"
#include "ipc/client/hearth.hpp"
#include "tools/smoke/try_task.h"

namespace hearth {
namespace {

class Checks {
 public:
  explicit Checks(bool json) : json_(json) {}

  void Pass(const std::string& name, const std::string& detail) { Add(name, detail, ""); }
  void Flunk(const std::string& name, const std::string& cause, const std::string& mend) {
    ok_ = false;
    Add(name, cause, mend);
  }

  int Finish() const {
    if (json_) fmt::print("{}\n", Dump({{"ok", ok_}, {"checks", checks_}}));
    return ok_ ? 0 : 1;
  }

 private:
  void Add(const std::string& name, const std::string& detail, const std::string& mend) {
    checks_.push_back({{"name", name}, {"ok", mend.empty()}, {"detail", detail}});
    if (!mend.empty()) {
      checks_.back()["mend"] = mend;
      fmt::print(stderr, "hearth smoke: {}\n", Printable(name + ": " + detail));
    }
    if (json_) return;
    fmt::print("{:<4}  {}\n", mend.empty() ? "ok" : "FAIL",
               Printable(name + ": " + detail + (mend.empty() ? "" : ". Mend: " + mend)));
    std::fflush(stdout);
  }

  const bool json_;
  bool ok_ = true;
  Json checks_ = Json::array();
};

void CheckKernelSets(Checks& checks) {
  for (const KernelSet& kernels : SupportedKernelSets()) {
    const std::string name = fmt::format("kernels {}", kernels.name);
    if (const Status sound = CheckKernels(kernels); !sound) {
      checks.Flunk(name, sound.error().message,
                   "set kernel_set to another in hearthd.toml, and test the CPU and its memory");
    } else {
      checks.Pass(name,
                  kernels.name == "portable" ? "they run" : "they agree with the portable ones");
    }
  }
}

// Whoever may write to its folder can put a socket of their own in its place.
void CheckPermissions(const Path& socket, Checks& checks) {
  const Path folder = std::filesystem::absolute(socket).parent_path();
  struct stat own {
  }, above{};
  if (stat(socket.c_str(), &own) != 0 || stat(folder.c_str(), &above) != 0) {
    return checks.Flunk("permissions", ErrnoFailure("read", socket).value().message,
                        "restart the daemon");
  }
  if ((above.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (above.st_mode & S_ISVTX) == 0) {
    return checks.Flunk("permissions", "other users may replace the socket",
                        "chmod go-w " + folder.string());
  }
  if (above.st_uid != 0 && above.st_uid != own.st_uid) {
    return checks.Flunk("permissions", fmt::format("uid {} may replace the socket", above.st_uid),
                        fmt::format("chown {} {}", own.st_uid, folder.string()));
  }
  const bool is_open = (own.st_mode & S_IWOTH) != 0 && (above.st_mode & S_IXOTH) != 0;
  checks.Pass("permissions",
              fmt::format("mode {:04o}, of uid {}; {}", own.st_mode & 07777, own.st_uid,
                          is_open ? "every user may connect" : "not every user may connect"));
}

std::string MendFor(const client::Error& error, const std::string& otherwise) {
  switch (error.code) {
    case HEARTH_ERROR_UNAVAILABLE:
      return "start it, as with systemctl enable --now hearthd.socket, and see journalctl -u "
             "hearthd";
    case HEARTH_ERROR_PERMISSION_DENIED:
      return "let this user write to the socket, or run as another";
    case HEARTH_ERROR_TIMEOUT: return "restart the daemon, or pass a longer --timeout";
    case HEARTH_ERROR_RESOURCE_EXHAUSTED: return "raise memory_budget, or use a smaller model";
    case HEARTH_ERROR_NUMERICAL:
      return "try kernel_set = \"portable\" in hearthd.toml; if it still fails, convert the model "
             "again";
    default: return otherwise;
  }
}

void CheckTasks(client::Client& daemon, const std::string& name, Checks& checks) {
  const auto shown = daemon.ShowModel(name);
  if (!shown)
    return checks.Flunk("model " + name, shown.error().message,
                        MendFor(shown.error(), "add it again"));
  const hearth_model_info& model = **shown;
  const bool has_tokenizer = model.has_tokenizer;
  std::vector<std::string> tasks(model.tasks, model.tasks + model.task_count);
  if (model.takes_pictures) tasks.emplace_back("see");
  for (const std::string& task : tasks) {
    const std::string check = fmt::format("{} with {}", task, name);
    if (const auto outcome = TryTask(daemon, name, has_tokenizer, task)) {
      checks.Pass(check, *outcome);
    } else {
      const bool lacks_phonemes =
          task == "speak" && outcome.error().code == HEARTH_ERROR_UNSUPPORTED;
      checks.Flunk(check, outcome.error().message,
                   MendFor(outcome.error(),
                           lacks_phonemes ? "install espeak-ng" : "see journalctl -u hearthd"));
    }
  }
}

// The model has just run, so it is loaded, and its known answers were computed on this device.
void CheckDevice(client::Client& daemon, const std::string& name, Checks& checks) {
  const auto status = daemon.GetStatus();
  if (!status) return;
  for (const hearth_model_device* each : std::span((*status)->devices, (*status)->device_count)) {
    if (each->model != name) continue;
    const std::string detail = fmt::format("{}, since {}", each->device, each->why);
    if (!each->gpu_failed) return checks.Pass("device of " + name, detail);
    return checks.Flunk("device of " + name, detail,
                        "update the GPU's driver, or set device = \"cpu\" in hearthd.toml");
  }
}

void CheckModels(client::Client& daemon, std::vector<std::string> names, Checks& checks) {
  const auto flunk = [&](const std::string& name, const client::Error& error,
                         const std::string& mend) {
    checks.Flunk(name, error.message, MendFor(error, mend));
  };
  const auto registry = daemon.CheckRegistry();
  const auto models = daemon.ListModels();
  if (registry && models) {
    checks.Pass("registry", fmt::format("intact, with {} model{}", models->size(),
                                        models->size() == 1 ? "" : "s"));
  } else {
    flunk("registry", registry ? models.error() : registry.error(),
          "add a model again if its package is at fault; restore a damaged database from a backup");
  }
  if (names.empty() && models) {
    for (const hearth_model_info* model : *models) names.emplace_back(model->name);
  }
  for (const std::string& name : names) {
    const auto had_answers = daemon.CheckModel(name);
    if (!had_answers) {
      flunk("model " + name, had_answers.error(),
            fmt::format("hearth add {} FILE.hearth, from a sound copy", name));
    } else {
      checks.Pass("model " + name, *had_answers ? "it matches its hash and its known answers"
                                                : "it matches its hash; it has no known answers");
      CheckTasks(daemon, name, checks);
      CheckDevice(daemon, name, checks);
    }
  }
}

Result<int> Main(int argc, char** argv) {
  std::string socket;
  std::vector<std::string> names;
  bool json = false;
  uint32_t seconds = 300;
  CLI::App app(
      "Checks this device's kernels, the daemon, its registry, and each model and its tasks.",
      "hearth smoke");
  app.add_option("NAME", names, "Only these models, which must be there");
  app.add_option("--socket", socket, "The daemon's socket");
  app.add_option("--timeout", seconds, "Seconds for each check")
      ->check(CLI::Range(1, 86400))
      ->capture_default_str();
  app.add_flag("--json", json, "Print one JSON value");
  app.footer("Example:\n  hearth smoke --json > result.json");
  if (const auto status = Parse(app, argc, argv)) return *status;

  Checks checks(json);
  CheckKernelSets(checks);
  auto daemon = client::Client::Connect(socket, seconds * 1000);
  const auto status = daemon ? daemon->GetStatus() : daemon.error();
  if (!status) {
    checks.Flunk("socket", status.error().message,
                 MendFor(status.error(), "install one version of Hearth"));
    return checks.Finish();
  }
  checks.Pass("socket",
              fmt::format("hearthd {} answers at {}", (*status)->version, (*status)->socket_path));
  CheckPermissions((*status)->socket_path, checks);
  CheckModels(*daemon, std::move(names), checks);
  return checks.Finish();
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth smoke", [&] { return hearth::Main(argc, argv); });
}
