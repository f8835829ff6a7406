#include "tools/wyoming/models.h"

#include <algorithm>

namespace hearth::wyoming {
namespace {

std::vector<std::string> Strings(const char* const* list, size_t count) {
  return {list, list + count};
}

// Packages do not say who made their models.
Json Artifact(const std::string& name) {
  return {{"name", name},
          {"description", name},
          {"attribution", {{"name", ""}, {"url", ""}}},
          {"installed", true},
          {"version", nullptr}};
}

// A list of one program, or of none without models.
Json Programs(const Models& models, const char* key, const Json& features) {
  if (models.empty()) return Json::array();
  Json program = Artifact("hearth");
  program["version"] = hearth_version();
  program.update(features);
  for (const hearth_model_info* model : models) {
    Json& described = program[key].emplace_back(Artifact(model->name));
    described["languages"] = Strings(model->languages, model->language_count);
    if (model->voice_count < 2) continue;
    for (const char* voice : std::span(model->voices, model->voice_count))
      described["speakers"].push_back({{"name", voice}});
  }
  return Json::array({program});
}

// "en_US" and "en-us" are the same. Without the region, both are "en".
std::string Normalized(std::string code, bool keeps_region) {
  for (char& letter : code)
    letter = letter == '_' ? '-' : static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return keeps_region ? code : code.substr(0, code.find('-'));
}

}  // namespace

Models Offered(const Models& all, std::span<const std::string> names, std::string_view task) {
  const auto rank = [&](const hearth_model_info* model) {
    return std::ranges::find(names, model->name);
  };
  Models offered;
  std::ranges::copy_if(all, std::back_inserter(offered), [&](const hearth_model_info* model) {
    return std::ranges::count(std::span(model->tasks, model->task_count), task) > 0 &&
           (names.empty() || rank(model) != names.end());
  });
  std::ranges::stable_sort(offered, {}, rank);
  return offered;
}

Json Describe(const Models& transcribers, const Models& voices) {
  return {{"asr", Programs(transcribers, "models", {{"supports_transcript_streaming", false}})},
          {"tts", Programs(voices, "voices", {{"supports_synthesize_streaming", true}})}};
}

Result<const hearth_model_info*> Choose(const Models& offered, std::string_view task,
                                        const std::string& name, const std::string& language) {
  for (const bool keeps_region : {true, false}) {
    const auto is_wanted = [&](const char* code) {
      return Normalized(code, keeps_region) == Normalized(language, keeps_region);
    };
    for (const hearth_model_info* model : offered) {
      if (!name.empty() ? name == model->name
                        : language.empty() ||
                              std::ranges::any_of(
                                  std::span(model->languages, model->language_count), is_wanted))
        return model;
    }
  }
  if (!name.empty())
    return Fail(ErrorCode::kNotFound, "no model named '{:.200}' is offered to {}", name, task);
  return Fail(ErrorCode::kNotFound, "no model is offered to {}{:.40}", task,
              language.empty() ? "" : " the language " + language);
}

}  // namespace hearth::wyoming
