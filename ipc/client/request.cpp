// The C functions that fill in a request.
#include "ipc/client/handles.h"

namespace {

namespace ipc = hearth::ipc;

static_assert(int{ipc::Priority_MAX} == HEARTH_PRIORITY_BACKGROUND, "the enums mirror each other");

template <class Change>
hearth_code Edit(hearth_request* request, std::initializer_list<const void*> required,
                 const Change& change) {
  if (request == nullptr) return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the request is NULL");
  return ipc::Set(required, [&] { change(request->generate); });
}

template <class Value>
hearth_code SetSampling(hearth_request* request, void (ipc::Sampling::*set)(Value), Value value) {
  return Edit(request, {}, [&](auto& generate) { (generate.mutable_sampling()->*set)(value); });
}

template <class Change>
hearth_code EditLastMessage(hearth_request* request, std::initializer_list<const void*> required,
                            const Change& change) {
  if (request != nullptr && request->generate.chat().messages().empty()) {
    return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the request has no message yet");
  }
  return Edit(request, required, [&](auto& generate) {
    change(*generate.mutable_chat()->mutable_messages()->rbegin());
  });
}

}  // namespace

hearth_code hearth_request_new(const char* model, hearth_request** request) {
  return ipc::Enter({model, request}, [&] {
    auto created = std::make_unique<hearth_request>();
    created->generate.set_model(model);
    *request = created.release();
    return ipc::Outcome<void>();
  });
}

void hearth_request_free(hearth_request* request) { delete request; }

hearth_code hearth_request_set_text(hearth_request* request, const char* text, size_t size) {
  return Edit(request, {text}, [&](auto& generate) { generate.set_text(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_tokens(hearth_request* request, const int32_t* tokens,
                                      size_t count) {
  if (tokens == nullptr && count > 0) {
    return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the tokens are NULL");
  }
  return Edit(request, {}, [&](auto& generate) {
    generate.mutable_tokens()->mutable_ids()->Assign(tokens, tokens + count);
  });
}

hearth_code hearth_request_add_message(hearth_request* request, const char* role,
                                       const char* content, size_t size) {
  return Edit(request, {role, content}, [&](auto& generate) {
    ipc::ChatMessage* message = generate.mutable_chat()->add_messages();
    message->set_role(role);
    message->set_content(ipc::TextOf(content, size));
  });
}

hearth_code hearth_request_set_template_variables(hearth_request* request, const char* json) {
  return Edit(request, {json},
              [&](auto& generate) { generate.mutable_chat()->set_variables_json(json); });
}

hearth_code hearth_request_set_conversation(hearth_request* request, const char* id) {
  return Edit(request, {id}, [&](auto& generate) { generate.set_conversation(id); });
}

hearth_code hearth_request_set_drop_oldest_turns(hearth_request* request, bool enabled) {
  return Edit(request, {}, [&](auto& generate) { generate.set_drop_oldest_turns(enabled); });
}

hearth_code hearth_request_set_deadline_ms(hearth_request* request, uint32_t milliseconds) {
  return Edit(request, {}, [&](auto&) { request->envelope.set_deadline_ms(milliseconds); });
}

hearth_code hearth_request_set_max_tokens(hearth_request* request, int32_t max_tokens) {
  return Edit(request, {}, [&](auto& generate) { generate.set_max_tokens(max_tokens); });
}

hearth_code hearth_request_add_stop(hearth_request* request, const char* text, size_t size) {
  return Edit(request, {text}, [&](auto& generate) { generate.add_stop(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_temperature(hearth_request* request, float temperature) {
  return SetSampling(request, &ipc::Sampling::set_temperature, temperature);
}

hearth_code hearth_request_set_top_k(hearth_request* request, int32_t top_k) {
  return SetSampling(request, &ipc::Sampling::set_top_k, top_k);
}

hearth_code hearth_request_set_top_p(hearth_request* request, float top_p) {
  return SetSampling(request, &ipc::Sampling::set_top_p, top_p);
}

hearth_code hearth_request_set_min_p(hearth_request* request, float min_p) {
  return SetSampling(request, &ipc::Sampling::set_min_p, min_p);
}

hearth_code hearth_request_set_repetition_penalty(hearth_request* request, float penalty) {
  return SetSampling(request, &ipc::Sampling::set_repetition_penalty, penalty);
}

hearth_code hearth_request_set_seed(hearth_request* request, uint64_t seed) {
  return Edit(request, {}, [&](auto& generate) { generate.set_seed(seed); });
}

hearth_code hearth_request_set_priority(hearth_request* request, hearth_priority priority) {
  if (!ipc::Priority_IsValid(priority)) {
    return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the priority is not a hearth_priority");
  }
  return Edit(request, {},
              [&](auto& generate) { generate.set_priority(static_cast<ipc::Priority>(priority)); });
}

hearth_code hearth_request_set_speculation(hearth_request* request, bool enabled) {
  return Edit(request, {}, [&](auto& generate) { generate.set_speculate(enabled); });
}

hearth_code hearth_request_set_same_prompt(hearth_request* request, bool enabled) {
  return Edit(request, {}, [&](auto& generate) { generate.set_same_prompt(enabled); });
}

hearth_code hearth_request_set_pattern(hearth_request* request, const char* pattern, size_t size) {
  return Edit(request, {pattern},
              [&](auto& generate) { generate.set_pattern(ipc::TextOf(pattern, size)); });
}

hearth_code hearth_request_set_continue_last(hearth_request* request, bool enabled) {
  return Edit(request, {},
              [&](auto& generate) { generate.mutable_chat()->set_continue_last(enabled); });
}

hearth_code hearth_request_set_reasoning_budget(hearth_request* request, int32_t tokens) {
  return Edit(request, {}, [&](auto& generate) { generate.set_reasoning_budget(tokens); });
}

hearth_code hearth_request_set_stream_tool_calls(hearth_request* request, bool enabled) {
  return Edit(request, {}, [&](auto& generate) { generate.set_stream_tool_calls(enabled); });
}

hearth_code hearth_request_set_tools(hearth_request* request, const char* json) {
  return Edit(request, {json},
              [&](auto& generate) { generate.mutable_chat()->set_tools_json(json); });
}

hearth_code hearth_request_set_tool_choice(hearth_request* request, hearth_tool_choice choice,
                                           const char* name) {
  if (!ipc::Chat::ToolChoice_IsValid(choice)) {
    return ipc::Report(HEARTH_ERROR_INVALID_ARGUMENT, "the choice is not a hearth_tool_choice");
  }
  return Edit(request, {}, [&](auto& generate) {
    generate.mutable_chat()->set_tool_choice(static_cast<ipc::Chat::ToolChoice>(choice));
    generate.mutable_chat()->set_required_tool(name == nullptr ? "" : name);
  });
}

hearth_code hearth_request_add_tool_call(hearth_request* request, const char* id, const char* name,
                                         const char* arguments) {
  return EditLastMessage(request, {id, name, arguments}, [&](ipc::ChatMessage& message) {
    ipc::ToolCall& call = *message.add_tool_calls();
    call.set_id(id);
    call.set_name(name);
    call.set_arguments_json(arguments);
  });
}

hearth_code hearth_request_set_tool_call_id(hearth_request* request, const char* id) {
  return EditLastMessage(request, {id}, [&](auto& message) { message.set_tool_call_id(id); });
}

hearth_code hearth_request_set_reasoning(hearth_request* request, const char* text, size_t size) {
  return EditLastMessage(request, {text},
                         [&](auto& message) { message.set_reasoning(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_json_schema(hearth_request* request, const char* json, size_t size) {
  return Edit(request, {json},
              [&](auto& generate) { generate.set_json_schema(ipc::TextOf(json, size)); });
}

hearth_code hearth_request_add_choice(hearth_request* request, const char* text, size_t size) {
  return Edit(request, {text},
              [&](auto& generate) { generate.add_choices(ipc::TextOf(text, size)); });
}

hearth_code hearth_request_set_presence_penalty(hearth_request* request, float penalty) {
  return Edit(request, {}, [&](auto& generate) { generate.set_presence_penalty(penalty); });
}

hearth_code hearth_request_set_frequency_penalty(hearth_request* request, float penalty) {
  return Edit(request, {}, [&](auto& generate) { generate.set_frequency_penalty(penalty); });
}

hearth_code hearth_request_set_logit_bias(hearth_request* request, int32_t token, float bias) {
  return Edit(request, {}, [&](auto& generate) { (*generate.mutable_logit_bias())[token] = bias; });
}

hearth_code hearth_request_set_logprobs(hearth_request* request, int32_t top) {
  return Edit(request, {}, [&](auto& generate) { generate.set_top_logprobs(top); });
}

hearth_code hearth_request_add_picture(hearth_request* request, uint32_t width, uint32_t height,
                                       const void* rgb, size_t bytes, size_t position,
                                       uint32_t max_tiles) {
  return ipc::Enter({request, rgb}, [&]() -> ipc::Outcome<void> {
    const auto refuse = [&](const std::string& problem) {
      return ipc::Fail(HEARTH_ERROR_INVALID_ARGUMENT, "a picture of " + std::to_string(width) +
                                                          " by " + std::to_string(height) +
                                                          " pixels " + problem);
    };
    const uint64_t pixels = uint64_t{width} * height;
    if (pixels == 0 || pixels > ipc::kMaxPicturePixels)
      return refuse("is outside the limits of 1 and " + std::to_string(ipc::kMaxPicturePixels));
    if (bytes != 3 * pixels)
      return refuse("has " + std::to_string(bytes) + " bytes, but needs 3 for each pixel");
    if (request->generate.chat().messages().empty()) return refuse("needs a message first");
    ipc::ChatMessage& message = *request->generate.mutable_chat()->mutable_messages()->rbegin();
    if (position > message.content().size()) return refuse("is beyond its message's content");
    ipc::Picture& picture = *message.add_pictures();
    picture.set_width(width);
    picture.set_height(height);
    picture.set_rgb(rgb, bytes);
    picture.set_position(position);
    if (max_tiles > 0) picture.set_max_tiles(max_tiles);
    return {};
  });
}
