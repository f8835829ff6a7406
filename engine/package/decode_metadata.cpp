#include <algorithm>

#include "engine/package/header.h"
#include "engine/package/metadata.h"
#include "engine/package/package_generated.h"

namespace hearth {
namespace {

template <class... Args>
Failure Damaged(fmt::format_string<Args...> format, Args&&... args) {
  return Fail(ErrorCode::kBadFile, "the package is damaged: {}",
              fmt::format(format, std::forward<Args>(args)...));
}

template <class Enum>
Status CheckKnown(Enum value, std::string_view what) {
  if (value <= Enum::MAX) return {};
  return Fail(ErrorCode::kUnsupported, "the package uses {} {}, which needs a newer Hearth", what,
              static_cast<int>(value));
}

// Tables can share strings and lists, so copies are bounded to keep memory in step with the file.
std::string DecodeName(const flatbuffers::String* name) {
  return {name->c_str(), std::min<size_t>(name->size(), kMaxNameBytes)};
}

template <class T>
Result<std::vector<T>> DecodeList(const flatbuffers::Vector<T>* list) {
  if (list->size() > kMaxOperands) return Damaged("a list has {} entries", list->size());
  // The verifier checks only the alignment of the length, so the elements are copied as bytes.
  std::vector<T> items(list->size());
  std::copy_n(list->Data(), items.size() * sizeof(T), reinterpret_cast<uint8_t*>(items.data()));
  return items;
}

Result<TensorInfo> DecodeTensor(const schema::Tensor& stored, uint64_t weights_bytes) {
  TensorInfo tensor{.name = DecodeName(stored.name()),
                    .type = static_cast<ElementType>(stored.type()),
                    .offset = stored.offset()};
  HEARTH_ASSIGN(tensor.shape, DecodeList(stored.shape()));
  HEARTH_TRY(CheckKnown(stored.layout(), "weight layout"));
  bool sound = StorageBytes(tensor.type, tensor.shape).has_value();
  tensor.panels = stored.layout() != schema::Layout::Plain;
  if (tensor.panels) {
    sound = sound && tensor.shape.size() == 2 && std::min(tensor.shape[0], tensor.shape[1]) > 0 &&
            std::max(tensor.shape[0], tensor.shape[1]) <= kMaxDimension;
  }
  if (stored.layout() == schema::Layout::Panels) {
    tensor.quantized = {stored.bits(), stored.group(), stored.zero_points(), stored.residuals()};
    sound = sound && tensor.quantized->valid();
  }
  if (!sound || tensor.bytes() != stored.bytes()) {
    return Damaged("tensor {} has an impossible type, shape or size", tensor.name);
  }
  if (tensor.offset % kTensorAlignment != 0 || tensor.offset > weights_bytes ||
      stored.bytes() > weights_bytes - tensor.offset) {
    return Damaged("tensor {} lies outside the weights", tensor.name);
  }
  return tensor;
}

Result<Attribute> DecodeAttribute(const schema::Attribute& stored) {
  if (stored.ints() != nullptr) return DecodeList(stored.ints());
  if (stored.floats() != nullptr) return DecodeList(stored.floats());
  if (stored.text() != nullptr) return DecodeName(stored.text());
  return Damaged("an attribute has no value");
}

Result<NodeInfo> DecodeNode(const schema::Node& stored, int values) {
  NodeInfo node{DecodeName(stored.name()), DecodeName(stored.op())};
  HEARTH_ASSIGN(node.inputs, DecodeList(stored.inputs()));
  HEARTH_ASSIGN(node.outputs, DecodeList(stored.outputs()));
  const auto within = [&](const std::vector<int>& ids, int lowest) {
    return std::all_of(ids.begin(), ids.end(), [&](int id) { return id >= lowest && id < values; });
  };
  if (!within(node.inputs, kNone) || !within(node.outputs, 0)) {
    return Damaged("node {} names a value that does not exist", node.name);
  }
  for (const auto* attribute : *stored.attributes()) {
    HEARTH_ASSIGN(node.attributes[DecodeName(attribute->name())], DecodeAttribute(*attribute));
  }
  return node;
}

Result<std::map<Role, int>> DecodePorts(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Port>>& stored, int values) {
  std::map<Role, int> ports;
  for (const auto* port : stored) {
    HEARTH_TRY(CheckKnown(port->role(), "role"));
    if (port->value() < 0 || port->value() >= values) return Damaged("a port has no value");
    ports[static_cast<Role>(port->role())] = port->value();
  }
  return ports;
}

Result<GraphInfo> DecodeGraph(const schema::Graph& stored, int tensors) {
  HEARTH_TRY(CheckKnown(stored.kind(), "graph kind"));
  GraphInfo graph{DecodeName(stored.name())};
  for (const auto* value : *stored.values()) {
    if (value->tensor() < kNone || value->tensor() >= tensors) {
      return Damaged("a constant has no tensor");
    }
    HEARTH_ASSIGN(Shape shape, DecodeList(value->shape()));
    graph.values.push_back(
        {static_cast<ElementType>(value->type()), std::move(shape), value->tensor()});
  }
  const int values = static_cast<int>(graph.values.size());
  for (const auto* node : *stored.nodes()) {
    HEARTH_ASSIGN(graph.nodes.emplace_back(), DecodeNode(*node, values));
  }
  HEARTH_ASSIGN(graph.inputs, DecodePorts(*stored.inputs(), values));
  HEARTH_ASSIGN(graph.outputs, DecodePorts(*stored.outputs(), values));
  return graph;
}

Result<GenerationInfo> DecodeGeneration(const schema::Generation& stored) {
  HEARTH_TRY(CheckKnown(stored.kv_type(), "KV type"));
  if (stored.context_length() < 1 || stored.context_length() > kMaxContextLength) {
    return Damaged("its context length is {}", stored.context_length());
  }
  return GenerationInfo{stored.context_length(),
                        static_cast<KvType>(stored.kv_type()),
                        {{stored.temperature(), stored.top_k(), stored.top_p(), stored.min_p(),
                          stored.repetition_penalty()},
                         {stored.end_tokens()->begin(), stored.end_tokens()->end()}}};
}

}  // namespace

Result<PackageDescription> DecodeMetadata(Bytes metadata, uint64_t weights_bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(metadata.data());
  if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return Damaged("its metadata is too large");
  flatbuffers::Verifier verifier(data, metadata.size());
  if (!schema::VerifyPackageBuffer(verifier)) return Damaged("its metadata does not verify");
  const schema::Package& stored = *schema::GetPackage(data);

  PackageDescription description;
  for (const auto* tensor : *stored.tensors()) {
    HEARTH_ASSIGN(description.tensors.emplace_back(), DecodeTensor(*tensor, weights_bytes));
  }
  for (const auto* graph : *stored.graphs()) {
    HEARTH_ASSIGN(description.graphs.emplace_back(),
                  DecodeGraph(*graph, static_cast<int>(description.tensors.size())));
  }
  if (stored.generation() != nullptr) {
    HEARTH_ASSIGN(description.generation, DecodeGeneration(*stored.generation()));
  }
  if (stored.text() != nullptr) {
    description.text = std::as_bytes(std::span(stored.text()->data(), stored.text()->size()));
  }
  return description;
}

}  // namespace hearth
