// Builds a flat graph from an ONNX file. import.cpp reads nodes and functions, and
// import_control_flow.cpp flattens If, Loop and Scan.
#pragma once

#include <unordered_map>

#include "converter/graph/graph.h"
#include "converter/onnx/model_file.h"
#include "converter/onnx/weight_source.h"

namespace hearth {

class Importer {
 public:
  Importer(std::shared_ptr<const ModelFile> file, WeightSource weights)
      : file_(std::move(file)), weights_(std::move(weights)) {}

  Result<Graph> Import();

 private:
  using SourceAttributes = std::map<std::string, const onnx::AttributeProto*>;

  // The names of the main graph, of a subgraph, or of one call of a function.
  struct Scope {
    const Opsets& opsets;
    const SourceAttributes& arguments;  // Of the function that it is in.
    std::string prefix;                 // Of the names in that function.
    int depth = 0;
    std::unordered_map<std::string, ValueId> ids;

    // A subgraph reads the values of the scope around it through gates, which are copies of `gate`.
    Scope* outer = nullptr;
    Node gate;
  };

  // What a Loop and a Scan have in common.
  struct Iteration;

  ValueId Declare(const std::string& name, Scope& scope);
  ValueId Find(const std::string& name, Scope& scope);
  Status SetConstant(ValueId id, ElementType type, Constant constant);
  Status SetConstant(ValueId id, const onnx::TensorProto& tensor, bool initializer);
  Status AddInitializers(const onnx::GraphProto& source, Scope& scope);
  Status AddInput(const onnx::ValueInfoProto& input, Scope& scope);
  Status AddConstantNode(ValueId id, const std::string& name,
                         const onnx::AttributeProto& attribute);
  Status AddCall(const LocalFunction& function, const Node& call, SourceAttributes arguments,
                 int depth);
  Result<Node> ReadNode(const onnx::NodeProto& source, Scope& scope);
  Status AddNode(const onnx::NodeProto& source, Scope& scope);

  // Adds a node that stands for part of `whole`, with `outputs` new values.
  std::vector<ValueId> AddPart(const Node& whole, std::string_view op, std::vector<ValueId> inputs,
                               Attributes attributes = {}, size_t outputs = 1);
  // Adds the nodes of a subgraph that runs if `condition` equals `when`, and gives its results.
  Result<std::vector<ValueId>> AddSubgraph(const Node& whole, const onnx::GraphProto& source,
                                           ValueId condition, bool when,
                                           std::span<const ValueId> inputs, Scope& outer);
  Status AddControlFlow(Node node, const SourceAttributes& attributes, Scope& scope);
  Status AddIf(const Node& node, const SourceAttributes& branches, Scope& scope);
  Status AddLoop(const Node& node, const onnx::GraphProto& body, Scope& scope);
  Status AddScan(const Node& node, const onnx::GraphProto& body, Scope& scope);
  Result<Iteration> BeginLoop(const Node& node, ValueId trips, ValueId condition,
                              std::span<const ValueId> states);
  void EndLoop(const Node& node, const onnx::GraphProto& body, const Iteration& iteration,
               ValueId condition, std::span<const ValueId> results);

  std::shared_ptr<const ModelFile> file_;
  WeightSource weights_;
  Graph graph_;
  size_t copied_bytes_ = 0;
};

}  // namespace hearth
