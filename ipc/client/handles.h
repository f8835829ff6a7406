// The structs behind the C API's handles, and the wrapper that keeps C++ exceptions from escaping
// through that API.
#pragma once

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ipc/client/hearth.h"
#include "ipc/client/session.h"

namespace hearth::ipc {

using Tensors = google::protobuf::RepeatedPtrField<Tensor>;

// Owns C structs, and the array of pointers through which the API returns them.
template <class View>
class Views {
 public:
  Views() = default;
  Views(const Views&) = delete;

  void Add(const View& view) { pointers_.push_back(&views_.emplace_back(view)); }
  void Clear() {
    views_.clear();
    pointers_.clear();
  }

  const View* const* pointers() const { return pointers_.data(); }
  size_t count() const { return pointers_.size(); }

 private:
  std::deque<View> views_;
  std::vector<const View*> pointers_;
};

// The views point into `tensors`, which must outlive them.
struct TensorViews : Views<hearth_tensor> {
  explicit TensorViews(const Tensors& tensors);
};

struct CallViews : Views<hearth_tool_call> {
  explicit CallViews(const google::protobuf::RepeatedPtrField<ToolCall>& calls) {
    for (const ToolCall& call : calls) {
      Add({call.id().c_str(), call.name().c_str(), call.arguments_json().c_str()});
    }
  }
};

}  // namespace hearth::ipc

struct hearth_client {
  std::shared_ptr<hearth::ipc::Session> session;

  // The latest reply, and the C views that point into it.
  hearth::ipc::Event reply;
  hearth_daemon_status status;
  hearth_backup_contents backup_contents;
  std::vector<const char*> loaded_models;
  std::deque<std::vector<const char*>> names;
  hearth::ipc::Views<hearth_app_status> apps;
  hearth::ipc::Views<hearth_model_device> devices;
  hearth::ipc::Views<hearth_model_info> models;
  hearth::ipc::Views<hearth_conversation> conversations;
  hearth::ipc::Views<hearth_message> messages;
  std::deque<hearth::ipc::CallViews> calls;
  std::deque<hearth::ipc::Views<hearth_picture>> pictures;
  hearth::ipc::Tensors outputs;
  std::deque<hearth::ipc::TensorViews> tensors;
};

struct hearth_request {
  hearth::ipc::Generate generate;
  std::map<std::string, hearth::ipc::Tensor> inputs;
  hearth::ipc::Transcribe transcribe;
  hearth::ipc::Embed embed;
  hearth::ipc::Rerank rerank;
  hearth::ipc::Speak speak;
  hearth::ipc::Request envelope;  // The request's outer message, without its body.

  // Returns `body` with the model and the priority, which `generate` holds for every task.
  template <class Body>
  Body Addressed(Body body) const {
    body.set_model(generate.model());
    body.set_priority(generate.priority());
    return body;
  }
};

struct hearth_stream {
  std::shared_ptr<hearth::ipc::Session> session;
  std::shared_ptr<hearth::ipc::Exchange> exchange;

  // The latest event, and the C views that point into it.
  hearth::ipc::Event received;
  hearth_event event;
  hearth_finish finish;
  hearth_segment segment;
  hearth_embedding embedding;
  hearth_score score;
  hearth_sound sound;
  hearth::ipc::Views<hearth_word> words;
  std::optional<hearth::ipc::CallViews> calls, call_parts;
  std::deque<hearth::ipc::Views<hearth_logprob>> logprobs;
};

namespace hearth::ipc {

// Sends one request, waits for its reply, and stores the reply in the client.
Outcome<void> Ask(hearth_client& client, Request request, int descriptor = -1);

Outcome<void> OpenStream(hearth_client& client, Request request, hearth_stream** stream);

// Stores `message` for hearth_last_error, and returns `code`.
hearth_code Report(hearth_code code, const char* message) noexcept;

// Runs the body of a C function, and turns its Outcome<void> or its exception into a hearth_code.
// Fails without running the body if any `required` pointer is null.
template <class Body>
hearth_code Enter(std::initializer_list<const void*> required, const Body& body) {
  for (const void* pointer : required) {
    if (pointer == nullptr) return Report(HEARTH_ERROR_INVALID_ARGUMENT, "an argument is NULL");
  }
  try {
    const Outcome<void> outcome = body();
    return outcome ? HEARTH_OK : Report(outcome.error().code, outcome.error().message.c_str());
  } catch (const std::bad_alloc&) {
    return Report(HEARTH_ERROR_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Report(HEARTH_ERROR_INTERNAL, error.what());
  }
}

// Enter, for a change to a request that cannot fail.
template <class Change>
hearth_code Set(std::initializer_list<const void*> required, const Change& change) {
  return Enter(required, [&] {
    change();
    return Outcome<void>();
  });
}

inline std::string TextOf(const char* text, size_t size) {
  return size == HEARTH_NUL_TERMINATED ? std::string(text) : std::string(text, size);
}

}  // namespace hearth::ipc
