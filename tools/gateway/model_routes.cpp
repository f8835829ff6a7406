// The routes for models and for embeddings.
#include <openssl/evp.h>

#include <cmath>
#include <numeric>

#include "engine/base/file.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway {
namespace {

Json Describe(const hearth_model_info& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", model.added_unix_seconds},
          {"owned_by", "hearth"}};
}

std::vector<std::string> TextsOf(const Json& input) {
  const Json list = input.is_string() ? Json::array({input}) : input;
  if (!list.is_array() || list.empty() ||
      !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string))) {
    throw ApiError::Invalid(
        "input", "must be a string or an array of strings; token ids are another model's");
  }
  std::vector<std::string> texts = list;
  if (std::ranges::count(texts, "") > 0)
    throw ApiError::Invalid("input", "may have no empty string");
  return texts;
}

// OpenAI refuses a text that is too long. Other servers cut it on request, under these names.
bool AsksToTruncate(const Json& body) {
  const std::optional<int> tokens = Optional<int>(body, "truncate_prompt_tokens");
  if (tokens && *tokens != -1)
    throw ApiError::Invalid("truncate_prompt_tokens", "may only be -1, for the model's own limit");
  return tokens || Optional<bool>(body, "truncate") == true;
}

// As for models that were trained so that a vector's start stands for all of it.
void Shorten(std::vector<float>& values, int count) {
  if (count < 1 || count > std::ssize(values)) {
    throw ApiError::Invalid("dimensions", fmt::format("must be from 1 to {}", values.size()));
  }
  values.resize(count);
  const double norm =
      std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  for (float& value : values) value = norm > 0 ? static_cast<float>(value / norm) : 0;
}

std::string Base64(std::span<const float> values) {
  const Bytes bytes = std::as_bytes(values);
  std::string text(4 * ((bytes.size() + 2) / 3), '=');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

}  // namespace

void ListModels(const Route& route) {
  Json data = Json::array();
  for (const auto* model : Unwrap(route.exchange->daemon().ListModels()))
    data.push_back(Describe(*model));
  Reply(route.response, {{"object", "list"}, {"data", data}});
}

void ShowModel(const Route& route) {
  const std::string name = route.request.path.substr(std::string_view("/v1/models/").size());
  Reply(route.response, Describe(*Unwrap(route.exchange->daemon().ShowModel(name))));
}

void Embeddings(const Route& route) {
  const Json body = JsonBody(route.request);
  const client::EmbeddingRequest request{Required<std::string>(body, "model"),
                                         TextsOf(Field(body, "input")), HEARTH_PRIORITY_NORMAL,
                                         AsksToTruncate(body)};
  const std::string encoding = Optional<std::string>(body, "encoding_format").value_or("float");
  if (encoding != "float" && encoding != "base64")
    throw ApiError::Invalid("encoding_format", "must be float or base64");
  const std::optional<int> dimensions = Optional<int>(body, "dimensions");
  client::Stream stream = Unwrap(route.exchange->daemon().Start(request));
  client::Answer answer = route.exchange->Collect(stream);
  Json data = Json::array();
  for (std::vector<float>& values : answer.embeddings) {
    if (dimensions) Shorten(values, *dimensions);
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", encoding == "float" ? Json(values) : Json(Base64(values))}});
    if (const uint32_t cut = answer.dropped_tokens[data.size() - 1])
      data.back()["dropped_tokens"] = cut;
  }
  const uint32_t tokens = answer.finish.prompt_tokens;
  Reply(route.response, {{"object", "list"},
                         {"data", std::move(data)},
                         {"model", request.model},
                         {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace hearth::gateway
