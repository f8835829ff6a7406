// The C functions that run a graph on tensors.
#include "ipc/client/bulk_file.h"
#include "ipc/client/handles.h"

namespace hearth::ipc {
namespace {

// Copies the inputs into `run`, or if they are large, their elements into `file`.
Outcome<void> AddInputs(const std::map<std::string, Tensor>& inputs, Run& run, BulkFile& file) {
  size_t bytes = 0;
  for (const auto& [name, input] : inputs) bytes += input.data().size();
  for (const auto& [name, input] : inputs) {
    Tensor& placed = *run.add_inputs();
    if (bytes <= kMostInlineBytes) {
      placed = input;
      continue;
    }
    const Outcome<uint64_t> offset = file.Append(input.data());
    if (!offset) return tl::unexpected(offset.error());
    placed.set_name(input.name());
    placed.set_type(input.type());
    *placed.mutable_shape() = input.shape();
    placed.set_offset(*offset);
  }
  return {};
}

Outcome<void> Collect(Session& session, Exchange& exchange, Tensors& outputs) {
  outputs = Tensors();
  for (;;) {
    Outcome<Event> event = session.Await(exchange);
    if (!event) {
      session.Abandon(exchange);
      return tl::unexpected(event.error());
    }
    if (event->has_finish())
      return Fail(HEARTH_ERROR_DEADLINE, "the graph did not finish by its deadline");
    if (event->tensor().has_name()) {
      *outputs.Add() = std::move(*event->mutable_tensor());
    } else if (!outputs.empty()) {
      outputs.rbegin()->mutable_data()->append(event->tensor().data());
    }
    if (event->last()) return {};
  }
}

// 0 for a type that this header does not have.
size_t BytesOfElement(hearth_type type) {
  switch (type) {
    case HEARTH_UINT8:
    case HEARTH_INT8:
    case HEARTH_BOOL: return 1;
    case HEARTH_UINT16:
    case HEARTH_INT16:
    case HEARTH_FLOAT16:
    case HEARTH_BFLOAT16: return 2;
    case HEARTH_FLOAT32:
    case HEARTH_INT32:
    case HEARTH_UINT32: return 4;
    case HEARTH_INT64:
    case HEARTH_FLOAT64:
    case HEARTH_UINT64: return 8;
  }
  return 0;
}

}  // namespace

TensorViews::TensorViews(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    Add({tensor.name().c_str(), static_cast<hearth_type>(tensor.type()), tensor.shape().data(),
         static_cast<size_t>(tensor.shape_size()), tensor.data().data(), tensor.data().size()});
  }
}

}  // namespace hearth::ipc

namespace ipc = hearth::ipc;

hearth_code hearth_request_set_input(hearth_request* request, const char* name, hearth_type type,
                                     const int64_t* shape, size_t rank, const void* data,
                                     size_t bytes) {
  return ipc::Enter(
      {request, name, rank > 0 ? shape : static_cast<const void*>(name), bytes > 0 ? data : name},
      [&]() -> ipc::Outcome<void> {
        size_t needed = ipc::BytesOfElement(type);
        bool sound = needed > 0;
        for (size_t axis = 0; axis < rank; ++axis)
          sound = sound && !__builtin_mul_overflow(needed, shape[axis], &needed);
        if (!sound || needed != bytes) {
          return ipc::Fail(HEARTH_ERROR_INVALID_ARGUMENT,
                           std::string("the type and shape of input ") + name + " do not fit its " +
                               std::to_string(bytes) + " bytes");
        }
        ipc::Tensor& input = request->inputs[name];
        input.set_name(name);
        input.set_type(type);
        input.mutable_shape()->Assign(shape, shape + rank);
        input.mutable_data()->assign(static_cast<const char*>(data), bytes);
        return {};
      });
}

hearth_code hearth_run(hearth_client* client, const hearth_request* request,
                       const hearth_tensor* const** outputs, size_t* count) {
  return ipc::Enter({client, request, outputs, count}, [&] {
    ipc::Request message = request->envelope;
    ipc::Run& run = *message.mutable_run() = request->Addressed(ipc::Run());
    ipc::BulkFile file;
    return ipc::AddInputs(request->inputs, run, file)
        .and_then([&] { return client->session->Begin(std::move(message), file.descriptor()); })
        .and_then([&](const auto& exchange) {
          return ipc::Collect(*client->session, *exchange, client->outputs);
        })
        .map([&] {
          client->tensors.clear();
          const ipc::TensorViews& views = client->tensors.emplace_back(client->outputs);
          *outputs = views.pointers();
          *count = views.count();
        });
  });
}
