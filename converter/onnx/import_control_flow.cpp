// Flattens If, Loop and Scan, so that the passes and the executor see one list of nodes. The
// operators that replace them are described in engine/generic/ops/op_tables.h.
#include <algorithm>

#include "converter/onnx/importer.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {
namespace {

Failure Malformed(const Node& node, std::string_view what) {
  return Fail(ErrorCode::kBadFile, "node {} ({}): {}", node.name, node.op, what);
}

// Entry `index` of one of Scan's lists, all of which default to zeros.
int64_t EntryOf(const Node& node, std::string_view list, size_t index) {
  const auto entries = node.Ints(list);
  return index < entries.size() ? entries[index] : 0;
}

// How a scan output is stacked. Its declared type and shape serve if there is no iteration.
Attributes StackingOf(const Node& node, size_t index, const onnx::ValueInfoProto& declared) {
  Shape shape;
  for (const auto& size : declared.type().tensor_type().shape().dim())
    shape.push_back(std::max<int64_t>(size.dim_value(), 0));
  return {{"axis", IntAttribute(EntryOf(node, "scan_output_axes", index))},
          {"reverse", IntAttribute(EntryOf(node, "scan_output_directions", index))},
          {"dtype", IntAttribute(declared.type().tensor_type().elem_type())},
          {"shape", shape}};
}

}  // namespace

// The node's own states come first. After them, each scan output has a sequence to collect it.
struct Importer::Iteration {
  ValueId trips, number, runs;
  size_t own_states;
  std::vector<ValueId> first_states, states;
};

std::vector<ValueId> Importer::AddPart(const Node& whole, std::string_view op,
                                       std::vector<ValueId> inputs, Attributes attributes,
                                       size_t outputs) {
  Node part{
      {whole.name, std::string(op), std::move(inputs), {}, std::move(attributes), kNewestOpset},
      whole.source_op,
      whole.origin};
  while (part.outputs.size() < outputs) {
    copied_bytes_ += sizeof(Node) + sizeof(Value) + 2 * whole.name.size();
    part.outputs.push_back(
        graph_.Add({.name = fmt::format("{}/{}", whole.name, graph_.values.size())}));
  }
  return graph_.nodes.emplace_back(std::move(part)).outputs;
}

Result<std::vector<ValueId>> Importer::AddSubgraph(const Node& whole,
                                                   const onnx::GraphProto& source,
                                                   ValueId condition, bool when,
                                                   std::span<const ValueId> inputs, Scope& outer) {
  const Node gate{
      {whole.name, std::string(op::kGate), {condition}, {}, {{"when", IntAttribute(when ? 1 : 0)}}},
      whole.source_op,
      whole.origin};
  Scope scope{outer.opsets, outer.arguments, outer.prefix, outer.depth + 1, {}, &outer, gate};
  HEARTH_TRY(AddInitializers(source, scope));
  if (source.input_size() < std::ssize(inputs)) return Malformed(whole, "its body lacks inputs");
  for (int index = 0; index < std::ssize(inputs); ++index)
    scope.ids[source.input(index).name()] = inputs[index];
  for (const onnx::NodeProto& node : source.node()) {
    for (const std::string& name : node.output()) Declare(name, scope);
  }
  for (const onnx::NodeProto& node : source.node()) HEARTH_TRY(AddNode(node, scope));
  std::vector<ValueId> results;
  for (const onnx::ValueInfoProto& output : source.output())
    results.push_back(Find(output.name(), scope));
  return results;
}

Status Importer::AddControlFlow(Node node, const SourceAttributes& attributes, Scope& scope) {
  for (const auto& [name, attribute] : attributes) {
    node.attributes[name] = attribute->has_g() ? IntAttribute(0) : ConvertAttribute(*attribute);
  }
  const bool is_scan = node.op == "Scan";
  if (is_scan && node.opset < 9) {
    return Fail(ErrorCode::kUnsupported,
                "node {} (Scan): it is implemented from opset 9, without the batch axis and "
                "sequence_lens, and the model has opset {}",
                node.name, node.opset);
  }
  const Status known = CheckAttributes(
      node, is_scan           ? "body! num_scan_inputs! scan_input_axes scan_input_directions "
                                "scan_output_axes scan_output_directions"
            : node.op == "If" ? "then_branch! else_branch!"
                              : "body!");
  if (!known) return InContext(fmt::format("node {} ({})", node.name, node.op), known.error());
  if (node.op == "If") return AddIf(node, attributes, scope);
  const onnx::GraphProto& body = attributes.at("body")->g();
  return is_scan ? AddScan(node, body, scope) : AddLoop(node, body, scope);
}

Status Importer::AddIf(const Node& node, const SourceAttributes& branches, Scope& scope) {
  const onnx::GraphProto& then = branches.at("then_branch")->g();
  const onnx::GraphProto& otherwise = branches.at("else_branch")->g();
  if (node.Input(0) == kNone || then.output_size() != std::ssize(node.outputs) ||
      otherwise.output_size() != then.output_size()) {
    return Malformed(node, "it lacks a condition, or a branch lacks its outputs");
  }
  HEARTH_ASSIGN(const auto yes, AddSubgraph(node, then, node.inputs[0], true, {}, scope));
  HEARTH_ASSIGN(const auto no, AddSubgraph(node, otherwise, node.inputs[0], false, {}, scope));
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    AddPart(node, op::kMerge, {node.inputs[0], yes[index], no[index]}, {}, 0);
    graph_.nodes.back().outputs = {node.outputs[index]};
  }
  return {};
}

Result<Importer::Iteration> Importer::BeginLoop(const Node& node, ValueId trips, ValueId condition,
                                                std::span<const ValueId> states) {
  if (std::ranges::count(states, kNone) > 0) return Malformed(node, "a state has no first value");
  std::vector<ValueId> first(states.begin(), states.end());
  while (first.size() < node.outputs.size()) first.push_back(AddPart(node, "SequenceEmpty", {})[0]);
  std::vector<ValueId> inputs = {trips, condition};
  inputs.insert(inputs.end(), first.begin(), first.end());
  const auto outputs = AddPart(node, op::kWhile, inputs, {}, inputs.size());
  return Iteration{
      trips,         outputs[loop::kIteration], outputs[loop::kRuns],
      states.size(), std::move(first),          {outputs.begin() + loop::kStates, outputs.end()}};
}

// `results` are the body's next states, and then its scan outputs.
void Importer::EndLoop(const Node& node, const onnx::GraphProto& body, const Iteration& iteration,
                       ValueId condition, std::span<const ValueId> results) {
  std::vector<ValueId> inputs = {iteration.trips, condition, iteration.number};
  for (size_t index = 0; index < iteration.states.size(); ++index) {
    inputs.push_back(
        index < iteration.own_states
            ? results[index]
            : AddPart(node, "SequenceInsert", {iteration.states[index], results[index]})[0]);
  }
  const auto last = AddPart(node, op::kRepeat, inputs, {}, loop::kStates + iteration.states.size());
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index] == kNone) continue;
    const auto merged =
        AddPart(node, op::kMerge,
                {iteration.runs, last[loop::kStates + index], iteration.first_states[index]});
    if (index >= iteration.own_states) {
      const auto& declared =
          body.output(body.output_size() - static_cast<int>(results.size() - index));
      AddPart(node, op::kStack, merged, StackingOf(node, index - iteration.own_states, declared));
    }
    graph_.nodes.back().outputs = {node.outputs[index]};
  }
}

Status Importer::AddLoop(const Node& node, const onnx::GraphProto& body, Scope& scope) {
  const auto states = std::span(node.inputs).subspan(std::min<size_t>(2, node.inputs.size()));
  if (body.output_size() <= std::max(std::ssize(states), std::ssize(node.outputs)))
    return Malformed(node, "its body lacks outputs");
  HEARTH_ASSIGN(const Iteration iteration, BeginLoop(node, node.Input(0), node.Input(1), states));
  std::vector<ValueId> inputs = {iteration.number, iteration.runs};
  // As in ONNX Runtime, a body that declares either of these as a vector gets one.
  for (int index = 0; index < std::min(2, body.input_size()); ++index) {
    if (body.input(index).type().tensor_type().shape().dim_size() == 1)
      inputs[index] = AddPart(node, "Unsqueeze", {inputs[index]}, {{"axes", Shape{0}}})[0];
  }
  std::copy_n(iteration.states.begin(), states.size(), std::back_inserter(inputs));
  HEARTH_ASSIGN(const auto results, AddSubgraph(node, body, iteration.runs, true, inputs, scope));
  // A loop with only a trip count ignores its body's condition.
  const bool only_counts = node.Input(0) != kNone && node.Input(1) == kNone;
  EndLoop(node, body, iteration, only_counts ? kNone : results[0], std::span(results).subspan(1));
  return {};
}

Status Importer::AddScan(const Node& node, const onnx::GraphProto& body, Scope& scope) {
  const int64_t count = node.Int("num_scan_inputs", 0);
  if (count < 1 || count > std::ssize(node.inputs))
    return Malformed(node, "its num_scan_inputs does not fit its inputs");
  const auto states = std::span(node.inputs).first(node.inputs.size() - count);
  const std::vector<ValueId> scanned(node.inputs.end() - count, node.inputs.end());
  if (body.output_size() < std::max(std::ssize(states), std::ssize(node.outputs)))
    return Malformed(node, "its body lacks outputs");
  Shape axes;
  while (axes.size() < scanned.size())
    axes.push_back(EntryOf(node, "scan_input_axes", axes.size()));
  const ValueId trips = AddPart(node, op::kScanLength, scanned, {{"axes", axes}})[0];
  HEARTH_ASSIGN(const Iteration iteration, BeginLoop(node, trips, kNone, states));

  std::vector<ValueId> inputs(iteration.states.begin(),
                              iteration.states.begin() + std::ssize(states));
  for (size_t index = 0; index < scanned.size(); ++index) {
    // The complement, -1 - n, counts from the end.
    const ValueId step = EntryOf(node, "scan_input_directions", index) == 0
                             ? iteration.number
                             : AddPart(node, "BitwiseNot", {iteration.number})[0];
    inputs.push_back(
        AddPart(node, "Gather", {scanned[index], step}, {{"axis", IntAttribute(axes[index])}})[0]);
  }
  HEARTH_ASSIGN(const auto results, AddSubgraph(node, body, iteration.runs, true, inputs, scope));
  EndLoop(node, body, iteration, kNone, results);
  return {};
}

}  // namespace hearth
