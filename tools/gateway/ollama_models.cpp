// Ollama's routes for models and for embeddings.
#include "tools/gateway/embedding.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::ollama {
namespace {

// Clients compare this with the release of Ollama that brought a feature. It is not Hearth's own.
constexpr std::string_view kProtocolRelease = "0.12.0";

Json DetailsOf(const hearth_model_info& model) {
  const auto millions = static_cast<double>(model.parameters) / 1e6;
  return {{"parent_model", model.base},
          {"format", "hearth"},
          {"family", "hearth"},
          {"families", Json::array({"hearth"})},
          {"parameter_size", millions < 1000 ? fmt::format("{:.0f}M", millions)
                                             : fmt::format("{:.1f}B", millions / 1000)},
          {"quantization_level", model.quantization}};
}

Json EntryOf(const hearth_model_info& model) {
  return {{"name", model.name},
          {"model", model.name},
          {"modified_at", Timestamp(model.added_unix_seconds)},
          {"size", model.file_bytes},
          {"digest", model.content_hash},
          {"details", DetailsOf(model)}};
}

}  // namespace

std::string ModelOf(Exchange& exchange, const Json& body) {
  constexpr std::string_view kTag = ":latest";
  const std::string name = Required<std::string>(body, "model");
  const bool is_tagged = name.ends_with(kTag) && !exchange.daemon().ShowModel(name);
  return name.substr(0, name.size() - (is_tagged ? kTag.size() : 0));
}

void Tags(Exchange& exchange) {
  Json models = Json::array();
  for (const auto* model : Unwrap(exchange.daemon().ListModels()))
    models.push_back(EntryOf(*model));
  exchange.Reply({{"models", models}});
}

void Running(Exchange& exchange) {
  const hearth_daemon_status& status = *Unwrap(exchange.daemon().GetStatus());
  const std::vector<std::string> loaded(status.loaded_models,
                                        status.loaded_models + status.loaded_model_count);
  Json models = Json::array();
  for (const auto* model : Unwrap(exchange.daemon().ListModels())) {
    if (std::ranges::count(loaded, model->name) == 0) continue;
    models.emplace_back(EntryOf(*model))
        .update({{"size_vram", 0}, {"context_length", model->context_length}});
  }
  exchange.Reply({{"models", models}});
}

void Show(Exchange& exchange) {
  Json body = exchange.JsonBody();
  body.emplace("model", Json(Field(body, "name")));
  const hearth_model_info& model = *Unwrap(exchange.daemon().ShowModel(ModelOf(exchange, body)));
  Json capabilities = Json::array();
  if (std::ranges::count(std::span(model.tasks, model.task_count), std::string_view("generate")) >
      0)
    capabilities.push_back("completion");
  if (model.has_chat_template && !capabilities.empty()) capabilities.push_back("tools");
  if (model.takes_pictures) capabilities.push_back("vision");
  if (model.embedding_width > 0) capabilities.push_back("embedding");
  Json info = {{"general.architecture", "hearth"},
               {"general.parameter_count", model.parameters},
               {"hearth.context_length", model.context_length}};
  if (model.embedding_width > 0) info["hearth.embedding_length"] = model.embedding_width;
  exchange.Reply({{"modified_at", Timestamp(model.added_unix_seconds)},
                  {"modelfile", ""},
                  {"parameters", ""},
                  {"template", ""},
                  {"details", DetailsOf(model)},
                  {"model_info", info},
                  {"capabilities", capabilities}});
}

void Version(Exchange& exchange) { exchange.Reply({{"version", kProtocolRelease}}); }

void Embed(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  const client::Answer answer = gateway::Embed(exchange, ModelOf(exchange, body), body, "input",
                                               Optional<bool>(body, "truncate").value_or(true));
  exchange.Reply({{"model", body["model"]},
                  {"embeddings", answer.embeddings},
                  {"prompt_eval_count", answer.finish.prompt_tokens}});
}

void EmbedOne(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  Required<std::string>(body, "prompt");
  exchange.Reply(
      {{"embedding",
        gateway::Embed(exchange, ModelOf(exchange, body), body, "prompt", true).embeddings[0]}});
}

}  // namespace hearth::gateway::ollama
