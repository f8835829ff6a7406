// The gateway's HTTP routes. Each throws an ApiError to refuse the request.
#pragma once

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

struct Route {
  const httplib::Request& request;
  httplib::Response& response;
  std::shared_ptr<Exchange> exchange;
};

void ListModels(const Route& route);
void ShowModel(const Route& route);
void Embeddings(const Route& route);
void ChatCompletions(const Route& route);
void Completions(const Route& route);
void Transcriptions(const Route& route);
void Translations(const Route& route);

}  // namespace hearth::gateway
