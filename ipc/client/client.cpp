// The C functions that connect, and those that make one request and wait for its reply.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "ipc/client/bulk_file.h"
#include "ipc/client/handles.h"

namespace hearth::ipc {
namespace {

// Of fixed size, so that running out of memory can be reported too.
thread_local char last_error[2048];

hearth_model_info ViewOf(const ModelInfo& model, hearth_client& client) {
  const TensorViews& inputs = client.tensors.emplace_back(model.inputs());
  const TensorViews& outputs = client.tensors.emplace_back(model.outputs());
  const auto names = [&](const google::protobuf::RepeatedPtrField<std::string>& list) {
    std::vector<const char*>& pointers = client.names.emplace_back();
    for (const std::string& name : list) pointers.push_back(name.c_str());
    return pointers.data();
  };
  const Sampling& sampling = model.default_sampling();
  return {.name = model.name().c_str(),
          .content_hash = model.content_hash().c_str(),
          .quantization = model.quantization().c_str(),
          .kv_type = model.kv_type().c_str(),
          .added_unix_seconds = model.added_unix_seconds(),
          .file_bytes = model.file_bytes(),
          .parameters = model.parameters(),
          .format_version = model.format_version(),
          .vocabulary_size = model.vocabulary_size(),
          .context_length = model.context_length(),
          .layers = model.layers(),
          .has_tokenizer = model.has_tokenizer(),
          .has_chat_template = model.has_chat_template(),
          .temperature = sampling.temperature(),
          .top_k = sampling.top_k(),
          .top_p = sampling.top_p(),
          .min_p = sampling.min_p(),
          .repetition_penalty = sampling.repetition_penalty(),
          .end_tokens = model.end_tokens().data(),
          .end_token_count = static_cast<size_t>(model.end_tokens_size()),
          .inputs = inputs.pointers(),
          .input_count = inputs.count(),
          .outputs = outputs.pointers(),
          .output_count = outputs.count(),
          .version = model.version(),
          .read_only = model.read_only(),
          .transcribes = model.transcribes(),
          .languages = names(model.languages()),
          .language_count = static_cast<size_t>(model.languages_size()),
          .embedding_width = model.embedding_width(),
          .base = model.base().c_str(),
          .draft = model.draft().c_str(),
          .draft_refusal = model.draft_refusal().c_str(),
          .tasks = names(model.tasks()),
          .task_count = static_cast<size_t>(model.tasks_size()),
          .why_no_task = model.why_no_task().c_str(),
          .takes_pictures = model.takes_pictures(),
          .prompt_names = names(model.prompt_names()),
          .prompt_name_count = static_cast<size_t>(model.prompt_names_size()),
          .voices = names(model.voices()),
          .voice_count = static_cast<size_t>(model.voices_size()),
          .sample_rate = model.sample_rate()};
}

const hearth_model_info* RepliedModel(hearth_client& client) {
  client.models.Clear();
  client.models.Add(ViewOf(client.reply.model(), client));
  return client.models.pointers()[0];
}

const hearth_daemon_status* RepliedStatus(hearth_client& client) {
  const DaemonStatus& status = client.reply.status();
  client.loaded_models.clear();
  for (const std::string& name : status.loaded_models()) {
    client.loaded_models.push_back(name.c_str());
  }
  client.apps.Clear();
  for (const AppStatus& app : status.apps()) {
    client.apps.Add({app.uid(), app.name().c_str(), app.queued_requests(), app.running_requests(),
                     app.paused_requests(), app.kv_bytes(), app.finished_requests(),
                     app.prompt_tokens(), app.cached_tokens(), app.generated_tokens(),
                     app.prefill_seconds(), app.decoded_tokens(), app.decode_seconds(),
                     app.draft_guesses(), app.draft_hits()});
  }
  client.devices.Clear();
  for (const ModelDevice& each : status.devices()) {
    client.devices.Add(
        {each.model().c_str(), each.device().c_str(), each.why().c_str(), each.gpu_failed()});
  }
  client.status = {.version = status.version().c_str(),
                   .socket_path = client.session->path().c_str(),
                   .kernel_set = status.kernel_set().c_str(),
                   .pid = status.pid(),
                   .threads = status.threads(),
                   .loaded_models = client.loaded_models.data(),
                   .loaded_model_count = client.loaded_models.size(),
                   .kv_bytes = status.kv_bytes(),
                   .memory_budget_bytes = status.memory_budget_bytes(),
                   .private_memory_bytes = status.private_memory_bytes(),
                   .active_requests = status.active_requests(),
                   .paused_requests = status.paused_requests(),
                   .queued_requests = status.queued_requests(),
                   .model_bytes = status.model_bytes(),
                   .tensor_bytes = status.tensor_bytes(),
                   .snapshot_bytes = status.snapshot_bytes(),
                   .apps = client.apps.pointers(),
                   .app_count = client.apps.count(),
                   .snapshot_written_bytes = status.snapshot_written_bytes(),
                   .request_bytes = status.request_bytes(),
                   .devices = client.devices.pointers(),
                   .device_count = client.devices.count(),
                   .gpu_bytes = status.gpu_bytes()};
  return &client.status;
}

Outcome<void> Connect(const char* path, uint32_t timeout_ms, Hello hello, hearth_client** client) {
  *client = nullptr;
  auto session = std::make_shared<Session>(path == nullptr ? "" : path, std::move(hello));
  session->SetTimeout(timeout_ms);
  return session->Connect().map([&] { *client = new hearth_client{std::move(session)}; });
}

Outcome<void> SendPackage(hearth_client& client, const char* name, const std::string& path) {
  // O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    const int cause = errno;
    return Fail(cause == ENOENT   ? HEARTH_ERROR_NOT_FOUND
                : cause == EACCES ? HEARTH_ERROR_PERMISSION_DENIED
                                  : HEARTH_ERROR_IO,
                "cannot open " + path + ": " + std::generic_category().message(cause));
  }
  const auto close_file = [](const int* fd) { close(*fd); };
  const std::unique_ptr<const int, decltype(close_file)> closer(&file);
  Request request;
  request.mutable_add_model()->set_name(name);
  return Ask(client, std::move(request), file).map_error([&](const Problem& problem) {
    return Problem{problem.code, "cannot add " + path + ": " + problem.message};
  });
}

}  // namespace

Outcome<void> Ask(hearth_client& client, Request request, int descriptor) {
  return client.session->Call(std::move(request), descriptor).map([&](Event reply) {
    client.reply = std::move(reply);
    client.tensors.clear();
    client.names.clear();
  });
}

hearth_code Report(hearth_code code, const char* message) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return code;
}

}  // namespace hearth::ipc

namespace ipc = hearth::ipc;

const char* hearth_last_error() { return ipc::last_error; }

const char* hearth_version() { return HEARTH_VERSION; }

hearth_code hearth_connect(const char* socket_path, hearth_client** client) {
  return hearth_connect_with_timeout(socket_path, 0, client);
}

hearth_code hearth_connect_with_timeout(const char* socket_path, uint32_t timeout_ms,
                                        hearth_client** client) {
  return ipc::Enter({client}, [&] { return ipc::Connect(socket_path, timeout_ms, {}, client); });
}

hearth_code hearth_connect_for_user(const char* socket_path, uint32_t uid, const uint32_t* groups,
                                    size_t group_count, hearth_client** client) {
  if (groups == nullptr && group_count > 0)
    return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the groups are NULL");
  return ipc::Enter({client}, [&] {
    ipc::Hello hello;
    hello.set_for_uid(uid);
    hello.mutable_for_groups()->Assign(groups, groups + group_count);
    return ipc::Connect(socket_path, 0, std::move(hello), client);
  });
}

hearth_code hearth_client_set_timeout(hearth_client* client, uint32_t timeout_ms) {
  return ipc::Enter({client}, [&] {
    client->session->SetTimeout(timeout_ms);
    return ipc::Outcome<void>();
  });
}

void hearth_client_interrupt(hearth_client* client) {
  if (client != nullptr) client->session->Interrupt();
}

hearth_code hearth_client_reconnect(hearth_client* client) {
  return ipc::Enter({client}, [&] { return client->session->Connect(); });
}

void hearth_client_free(hearth_client* client) { delete client; }

hearth_code hearth_get_status(hearth_client* client, const hearth_daemon_status** status) {
  return ipc::Enter({client, status}, [&] {
    ipc::Request request;
    request.mutable_get_status();
    return ipc::Ask(*client, std::move(request)).map([&] {
      *status = ipc::RepliedStatus(*client);
    });
  });
}

hearth_code hearth_add_model(hearth_client* client, const char* name, const char* path,
                             const hearth_model_info** model) {
  return ipc::Enter({client, name, path}, [&] {
    return ipc::SendPackage(*client, name, path).map([&] {
      if (model != nullptr) *model = ipc::RepliedModel(*client);
    });
  });
}

hearth_code hearth_show_model(hearth_client* client, const char* name,
                              const hearth_model_info** model) {
  return ipc::Enter({client, name, model}, [&] {
    ipc::Request request;
    request.mutable_show_model()->set_name(name);
    return ipc::Ask(*client, std::move(request)).map([&] { *model = ipc::RepliedModel(*client); });
  });
}

hearth_code hearth_list_models(hearth_client* client, const hearth_model_info* const** models,
                               size_t* count) {
  return ipc::Enter({client, models, count}, [&] {
    ipc::Request request;
    request.mutable_list_models();
    return ipc::Ask(*client, std::move(request)).map([&] {
      client->models.Clear();
      for (const auto& model : client->reply.models().models())
        client->models.Add(ipc::ViewOf(model, *client));
      *models = client->models.pointers();
      *count = client->models.count();
    });
  });
}

hearth_code hearth_remove_model(hearth_client* client, const char* name) {
  return ipc::Enter({client, name}, [&] {
    ipc::Request request;
    request.mutable_remove_model()->set_name(name);
    return ipc::Ask(*client, std::move(request));
  });
}

hearth_code hearth_roll_back_model(hearth_client* client, const char* name,
                                   const hearth_model_info** model) {
  return ipc::Enter({client, name}, [&] {
    ipc::Request request;
    request.mutable_roll_back_model()->set_name(name);
    return ipc::Ask(*client, std::move(request)).map([&] {
      if (model != nullptr) *model = ipc::RepliedModel(*client);
    });
  });
}

hearth_code hearth_tokenize(hearth_client* client, const char* model, const char* text, size_t size,
                            const int32_t** tokens, size_t* count) {
  return ipc::Enter({client, model, text, tokens, count}, [&] {
    ipc::Request request;
    request.mutable_tokenize()->set_model(model);
    request.mutable_tokenize()->set_text(ipc::TextOf(text, size));
    return ipc::Ask(*client, std::move(request)).map([&] {
      *tokens = client->reply.output().tokens().data();
      *count = client->reply.output().tokens_size();
    });
  });
}

hearth_code hearth_count_tokens(hearth_client* client, const hearth_request* request,
                                size_t* count) {
  return ipc::Enter({client, request, count}, [&] {
    const ipc::Generate& generate = request->generate;
    *count = generate.tokens().ids_size();
    if (generate.has_tokens()) return ipc::Outcome<void>();
    ipc::Request message;
    ipc::Tokenize& tokenize = *message.mutable_tokenize();
    tokenize.set_model(generate.model());
    tokenize.set_text(generate.text());
    if (generate.has_chat()) *tokenize.mutable_chat() = generate.chat();
    ipc::BulkFile file;
    return file.TakePictures(message)
        .and_then([&] { return ipc::Ask(*client, std::move(message), file.descriptor()); })
        .map([&] { *count = client->reply.output().tokens_size(); });
  });
}

hearth_code hearth_check_model(hearth_client* client, const char* name, bool* had_answers) {
  return ipc::Enter({client, name}, [&] {
    ipc::Request request;
    request.mutable_check_model()->set_name(name);
    return ipc::Ask(*client, std::move(request)).map([&] {
      if (had_answers != nullptr) *had_answers = client->reply.checked().had_answers();
    });
  });
}

hearth_code hearth_check_registry(hearth_client* client) {
  return ipc::Enter({client}, [&] {
    ipc::Request request;
    request.mutable_check_registry();
    return ipc::Ask(*client, std::move(request));
  });
}
