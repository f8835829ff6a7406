#include "tools/gateway/embedding.h"

#include <cmath>
#include <numeric>

namespace hearth::gateway {
namespace {

std::vector<std::string> TextsOf(const Json& body, const char* key) {
  const Json& input = Field(body, key);
  const Json list = input.is_string() ? Json::array({input}) : input;
  if (!list.is_array() || list.empty() ||
      !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string))) {
    throw ApiError::Invalid(
        key,
        "must be a string or an array of strings; token ids are another model's. "
        "LangChain sends text with check_embedding_ctx_length=False");
  }
  std::vector<std::string> texts = list;
  if (std::ranges::count(texts, "") > 0) throw ApiError::Invalid(key, "may have no empty string");
  return texts;
}

// `prompt_name` is sentence-transformers' word, and `input_type` that of Voyage, Cohere and NVIDIA.
std::optional<std::string> PromptNameOf(const Json& body) {
  if (auto name = Optional<std::string>(body, "prompt_name")) return name;
  std::optional<std::string> type = Optional<std::string>(body, "input_type");
  if (type == "search_query") return "query";
  if (type == "search_document" || type == "passage") return "document";
  return type;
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

}  // namespace

client::Answer Embed(Exchange& exchange, const std::string& model, const Json& body,
                     const char* key, bool truncates) {
  const std::optional<int> dimensions = Optional<int>(body, "dimensions");
  client::Answer answer = exchange.Collect(Unwrap(exchange.daemon().Start(client::EmbeddingRequest{
      model, TextsOf(body, key), exchange.Priority(body), truncates, PromptNameOf(body)})));
  exchange.usage = {model, answer.finish.prompt_tokens};
  for (std::vector<float>& values : answer.embeddings) {
    if (dimensions) Shorten(values, *dimensions);
  }
  return answer;
}

}  // namespace hearth::gateway
