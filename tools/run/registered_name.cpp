#include "tools/run/registered_name.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "ipc/client/hearth.hpp"

namespace hearth {
namespace {

// It is only for a hint, so a daemon that hangs must not hold up the usual error.
constexpr uint32_t kTimeoutMs = 2000;

std::string ShellWord(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_.:/").find(letter) != std::string::npos;
  };
  if (std::ranges::all_of(name, is_plain)) return name;
  std::string word = "'";
  for (const char letter : name) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

std::string Advice(const hearth_model_info& model, const std::string& name) {
  if (model.transcribes) return fmt::format("To use it, type: hearth transcribe {} FILE", name);
  if (model.embedding_width > 0) return "To use it, type: hearth embed " + name;
  if (model.has_chat_template) return "To chat with it, type: hearth chat " + name;
  if (model.vocabulary_size > 0) {
    return fmt::format("To use it, type: hearth generate {} {}", name,
                       model.has_tokenizer ? "--prompt TEXT" : "--tokens 1,2,3");
  }
  return "Give the file that was added. Apps run it by name; for its inputs, type: hearth show " +
         name;
}

}  // namespace

Status RefuseRegisteredName(const std::string& package) {
  std::error_code unknown;
  if (std::filesystem::is_regular_file(package, unknown)) return {};
  auto daemon = client::Client::Connect("", kTimeoutMs);
  if (!daemon) return {};
  const auto model = daemon->ShowModel(package);
  if (!model) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "'{}' is a registered model, and this command takes a .hearth file. {}", package,
              Advice(**model, ShellWord(package)));
}

}  // namespace hearth
