// The C functions that embed and rerank.
#include "ipc/client/handles.h"

namespace ipc = hearth::ipc;

hearth_code hearth_request_add_text_to_embed(hearth_request* request, const char* text,
                                             size_t size) {
  return ipc::Set({request, text}, [&] { request->embed.add_texts(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_truncate(hearth_request* request, bool enabled) {
  return ipc::Set({request}, [&] { request->embed.set_truncate(enabled); });
}

hearth_code hearth_request_set_prompt_name(hearth_request* request, const char* name) {
  return ipc::Set({request, name}, [&] { request->embed.set_prompt_name(name); });
}

hearth_code hearth_request_set_query(hearth_request* request, const char* text, size_t size) {
  return ipc::Set({request, text}, [&] { request->rerank.set_query(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_add_document(hearth_request* request, const char* text, size_t size) {
  return ipc::Set({request, text}, [&] { request->rerank.add_documents(ipc::TextOf(text, size)); });
}

hearth_code hearth_embed(hearth_client* client, const hearth_request* request,
                         hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&] {
    ipc::Request message = request->envelope;
    *message.mutable_embed() = request->Addressed(request->embed);
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}

hearth_code hearth_rerank(hearth_client* client, const hearth_request* request,
                          hearth_stream** stream) {
  return ipc::Enter({client, request, stream}, [&] {
    ipc::Request message = request->envelope;
    *message.mutable_rerank() = request->Addressed(request->rerank);
    message.mutable_rerank()->set_truncate(request->embed.truncate());
    return ipc::OpenStream(*client, std::move(message), stream);
  });
}
