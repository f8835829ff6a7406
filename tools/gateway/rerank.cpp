// Reranking, in the form that Jina, Cohere and llama-server share.
#include <numeric>

#include "tools/gateway/routes.h"

namespace hearth::gateway {

void Rerank(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  RefuseUnsupported(body, {"instruction", "max_chunks_per_doc", "max_tokens_per_doc", "rank_fields",
                           "return_embeddings"});
  client::RerankRequest request{Required<std::string>(body, "model"),
                                Required<std::string>(body, "query"),
                                {},
                                exchange.Priority(body),
                                Optional<bool>(body, "truncate").value_or(true)};
  for (const Json& document : ArrayAt(body, "documents")) {
    const Json& text = document.is_object() ? Field(document, "text") : document;
    if (!text.is_string())
      throw ApiError::Invalid("documents", "must be strings, or objects with a text");
    request.documents.push_back(text);
  }
  if (request.documents.empty()) throw ApiError::Invalid("documents", "must have at least one");
  const int wanted = Optional<int>(body, "top_n").value_or(INT32_MAX);
  if (wanted < 1) throw ApiError::Invalid("top_n", "must be at least 1");
  const bool returns_documents = Optional<bool>(body, "return_documents").value_or(false);

  const client::Answer answer = exchange.Collect(Unwrap(exchange.daemon().Start(request)));
  const uint32_t tokens = answer.finish.prompt_tokens;
  exchange.usage = {request.model, tokens};
  std::vector<size_t> order(answer.scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return answer.scores[index]; });
  order.resize(std::min<size_t>(order.size(), wanted));
  Json results = Json::array();
  for (const size_t index : order) {
    Json& result =
        results.emplace_back(Json{{"index", index}, {"relevance_score", answer.scores[index]}});
    if (returns_documents) result["document"] = {{"text", request.documents[index]}};
    if (const uint32_t cut = answer.dropped_tokens[index]) result["dropped_tokens"] = cut;
  }
  exchange.Reply({{"id", NewId("rerank-")},
                  {"model", request.model},
                  {"object", "list"},
                  {"results", std::move(results)},
                  {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace hearth::gateway
