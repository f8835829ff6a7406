// OpenAI's routes for models and for embeddings.
#include "tools/gateway/base64.h"
#include "tools/gateway/embedding.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::openai {
namespace {

Json Describe(const hearth_model_info& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", model.added_unix_seconds},
          {"owned_by", "hearth"}};
}

// OpenAI refuses a text that is too long. Other servers cut it on request, under these names.
bool AsksToTruncate(const Json& body) {
  const std::optional<int> tokens = Optional<int>(body, "truncate_prompt_tokens");
  if (tokens && *tokens != -1)
    throw ApiError::Invalid("truncate_prompt_tokens", "may only be -1, for the model's own limit");
  return tokens || Optional<bool>(body, "truncate") == true;
}

}  // namespace

void ListModels(Exchange& exchange) {
  Json data = Json::array();
  for (const auto* model : Unwrap(exchange.daemon().ListModels())) data.push_back(Describe(*model));
  exchange.Reply({{"object", "list"}, {"data", data}});
}

void ShowModel(Exchange& exchange) {
  const std::string name = exchange.request().path.substr(kModelPath.size());
  exchange.Reply(Describe(*Unwrap(exchange.daemon().ShowModel(name))));
}

void Embeddings(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  const std::string model = Required<std::string>(body, "model");
  const std::string encoding = Optional<std::string>(body, "encoding_format").value_or("float");
  if (encoding != "float" && encoding != "base64")
    throw ApiError::Invalid("encoding_format", "must be float or base64");
  const client::Answer answer = Embed(exchange, model, body, "input", AsksToTruncate(body));
  Json data = Json::array();
  for (const std::vector<float>& values : answer.embeddings) {
    data.push_back(
        {{"object", "embedding"},
         {"index", data.size()},
         {"embedding",
          encoding == "float" ? Json(values) : Json(ToBase64(std::as_bytes(std::span(values))))}});
    if (const uint32_t cut = answer.dropped_tokens[data.size() - 1])
      data.back()["dropped_tokens"] = cut;
  }
  const uint32_t tokens = answer.finish.prompt_tokens;
  exchange.Reply({{"object", "list"},
                  {"data", std::move(data)},
                  {"model", model},
                  {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace hearth::gateway::openai
