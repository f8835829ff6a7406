// The gateway's HTTP routes, by dialect. Each throws an ApiError to refuse the request, which its
// dialect's SendError then reports: as the response, or as the end of one that has begun.
#pragma once

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

// The routes that show one model have its name after this.
inline constexpr std::string_view kModelPath = "/v1/models/";

namespace openai {
void SendError(Exchange& exchange, const ApiError& error);
void ListModels(Exchange& exchange);
void ShowModel(Exchange& exchange);
void Embeddings(Exchange& exchange);
void ChatCompletions(Exchange& exchange);
void Completions(Exchange& exchange);
void Responses(Exchange& exchange);
void CountInputTokens(Exchange& exchange);
void Transcriptions(Exchange& exchange);
void Translations(Exchange& exchange);
void Speech(Exchange& exchange);
}  // namespace openai

namespace ollama {
void SendError(Exchange& exchange, const ApiError& error);
void Chat(Exchange& exchange);
void Generate(Exchange& exchange);
void Embed(Exchange& exchange);
void EmbedOne(Exchange& exchange);
void Tags(Exchange& exchange);
void Show(Exchange& exchange);
void Running(Exchange& exchange);
void Version(Exchange& exchange);

// The body's model. Ollama's clients add ":latest" to a name.
std::string ModelOf(Exchange& exchange, const Json& body);
}  // namespace ollama

namespace anthropic {
void SendError(Exchange& exchange, const ApiError& error);
void Messages(Exchange& exchange);
void CountTokens(Exchange& exchange);
void ListModels(Exchange& exchange);
void ShowModel(Exchange& exchange);
}  // namespace anthropic

// Its errors are OpenAI's.
void Rerank(Exchange& exchange);

// As RFC 3339 has it, in UTC.
std::string Timestamp(std::time_t unix_seconds);

}  // namespace hearth::gateway
