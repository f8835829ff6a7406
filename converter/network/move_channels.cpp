// Where a node reads ChannelsFirst(x), it is rewritten to read x, and a ChannelsFirst follows it.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/network/lower_convolutions.h"
#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "engine/generic/ops/network_ops.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// For each axis of a tensor whose channels are first, where it is with the channels last. As a
// Transpose's order, this moves the channels first.
Shape PlacesOfAxes(int rank) {
  Shape places(rank);
  std::iota(places.begin(), places.end(), 0);
  std::rotate(places.begin() + 1, places.end() - 1, places.end());
  return places;
}

std::optional<Shape> MovedAxes(Shape axes, int rank) {
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return std::nullopt;
    axis = PlacesOfAxes(rank)[(axis + rank) % rank];
  }
  return axes;
}

class LayoutPass {
 public:
  LayoutPass(Graph& graph, const OpContext& context)
      : graph_(graph), editor_(graph), context_(context) {}

  Status Run() {
    return editor_.Run([this](const Node& node) { return Visit(node); });
  }

 private:
  struct Moved {
    ValueId last;
    int rank;
  };

  bool Visit(const Node& node) {
    if (node.op == op::kChannelsLast) {
      const int rank = static_cast<int>(node.Int("rank", 0));
      editor_.Replace(node.outputs[0], node, ToLast(node, node.inputs[0], rank));
      return true;
    }
    if (IsElementwise(node) || node.op == op::kCombine || node.op == "Concat") return MoveAll(node);
    const std::optional<Moved> x = MovedOf(node.Input(0));
    if (!x) return false;
    if (node.op == "Transpose") return JoinTranspose(node, *x);
    if (node.op == "Shape") return ReorderShape(node, *x);
    if (node.op == "BatchNormalization") return Normalize(node, *x);
    if (node.op.ends_with("Pool") || node.op == "ReduceMean") {
      if (Pool(node, *x)) return true;
    }
    Node moved = node;
    moved.inputs[0] = x->last;
    return MoveSettings(moved, x->rank) && Add(std::move(moved), *x);
  }

  // A Transpose of the source counts too, as in the files of tf2onnx. With three axes it would be
  // mistaken in sequence models, whose tensors mostly have their channels last already.
  std::optional<Moved> MovedOf(ValueId id) const {
    const Node* node = editor_.Producer(id);
    if (node == nullptr) return std::nullopt;
    if (node->op == op::kChannelsFirst)
      return Moved{node->inputs[0], static_cast<int>(node->Int("rank", 0))};
    if (MovesChannelsFirst(*node, 4)) return Moved{node->inputs[0], 4};
    return std::nullopt;
  }

  static bool MovesChannelsFirst(const Node& node, int rank) {
    return node.op == "Transpose" && std::ranges::equal(node.Ints("perm"), PlacesOfAxes(rank));
  }

  ValueId ToLast(const Node& origin, ValueId id, int rank) {
    const Node* node = editor_.Producer(id);
    if (node != nullptr && (MovesChannelsFirst(*node, rank) ||
                            (node->op == op::kChannelsFirst && node->Int("rank", 0) == rank))) {
      return node->inputs[0];
    }
    const auto [entry, is_new] = lasts_.try_emplace({id, rank});
    if (is_new) {
      entry->second = editor_.Define(AddLastValue(editor_, editor_.value(id).type, id, rank),
                                     origin, op::kChannelsLast, {id}, RankAttribute(rank));
    }
    return entry->second;
  }

  Result<ValueId> ConstantToLast(ValueId id, int rank) {
    const Constant& constant = *editor_.ConstantOf(id);
    HEARTH_REQUIRE(std::ssize(constant.shape) <= rank, "it has more axes");
    const NodeInfo no_node;
    const OpCall call(no_node, context_, {}, constant.load_error.has_value());
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    HEARTH_ASSIGN(Tensor tensor, constant.ToTensor(context_.memory));
    tensor = tensor.WithShape(Join(Shape(rank - tensor.rank(), 1), tensor.shape()));
    HEARTH_ASSIGN(tensor, Transpose(call, tensor, order));
    Constant moved = Constant::Of(constant.name, tensor);
    if ((moved.load_error = constant.load_error)) moved.bytes = {};
    const ValueId last = editor_.AddConstant(std::make_shared<const Constant>(std::move(moved)));
    editor_.value(last).type = editor_.value(id).type;
    return last;
  }

  // Adds `node`, which has the outputs of the original, with new ones whose channels are last.
  bool Add(Node node, const Moved& x) {
    const Node original = node;
    const bool is_dynamic = node.op == "DynamicQuantizeLinear";
    for (size_t at = 0; at < (is_dynamic ? 1 : node.outputs.size()); ++at) {
      ValueId& id = node.outputs[at];
      if (id != kNone) id = AddLastValue(editor_, TypeOf(node, id, x), id, x.rank);
    }
    editor_.Add(node);
    for (size_t at = 0; at < node.outputs.size(); ++at) {
      if (node.outputs[at] == original.outputs[at]) continue;
      editor_.Define(original.outputs[at], node, op::kChannelsFirst, {node.outputs[at]},
                     RankAttribute(x.rank));
    }
    return true;
  }

  // Evaluate gives no types once its sample picture has become too small.
  ElementType TypeOf(const Node& node, ValueId output, const Moved& x) const {
    constexpr std::string_view kChangeTypes[] = {"Cast", "Equal", "Greater",
                                                 "Less", "Pow",   "Where"};
    const ElementType known = editor_.value(output).type;
    if (known != ElementType::kUndefined || std::ranges::count(kChangeTypes, node.op) > 0 ||
        node.op == op::kTable || node.op.ends_with("QuantizeLinear")) {
      return known;
    }
    return editor_.value(node.op == "DequantizeLinear" ? node.inputs[1] : x.last).type;
  }

  // For the nodes all of whose operands are images, or broadcast against them.
  bool MoveAll(const Node& node) {
    std::optional<Moved> first;
    for (const ValueId id : node.inputs) first = first ? first : MovedOf(id);
    if (!first) return false;
    Node moved = node;
    for (ValueId& id : moved.inputs) {
      if (id == kNone || IsOneNumber(editor_, id)) continue;
      if (editor_.ConstantOf(id) != nullptr) {
        id = ConstantToLast(id, first->rank).value_or(kNone);
      } else {
        const std::optional<Moved> x = MovedOf(id);
        id = (x ? x->rank : editor_.RankOf(id)) == first->rank ? ToLast(node, id, first->rank)
                                                               : kNone;
      }
      if (id == kNone) return false;
    }
    if (node.op == "Concat" && !MoveAxis(moved, first->rank, 0)) return false;
    return Add(std::move(moved), *first);
  }

  static bool MoveAxis(Node& node, int rank, int64_t fallback) {
    const std::optional<Shape> axis = MovedAxes({node.Int("axis", fallback)}, rank);
    if (axis) node.attributes["axis"] = *axis;
    return axis.has_value();
  }

  // Gives the node its axes as input `input`. Without any, it had the first `count`.
  bool MoveAxes(Node& node, int rank, size_t input, int64_t count) {
    std::optional<Shape> axes = IntsOf(graph_, node, "axes", input);
    if (axes && axes->empty()) {
      axes->resize(count);
      std::iota(axes->begin(), axes->end(), 0);
    }
    if (axes) axes = MovedAxes(*axes, rank);
    if (!axes || axes->empty()) return false;
    node.attributes.erase("axes");
    node.inputs.resize(std::max(node.inputs.size(), input + 1), kNone);
    node.inputs[input] = editor_.AddInts(*axes);
    return true;
  }

  // For the nodes whose only image is their first operand.
  bool MoveSettings(Node& node, int rank) {
    if (node.op == op::kTable || node.op == "DynamicQuantizeLinear") return true;
    if (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") {
      return IsOneNumber(editor_, node.inputs[1]) &&
             (node.Input(2) == kNone || IsOneNumber(editor_, node.inputs[2]));
    }
    if (node.op == "Split") return MoveAxis(node, rank, 0);
    if (node.op == "Softmax") return node.opset >= 13 && MoveAxis(node, rank, -1);
    if (node.op == "Pad") return MoveAxes(node, rank, 3, rank);
    if (node.op == "Slice")
      return MoveAxes(node, rank, 3,
                      std::ssize(IntsOf(graph_, node, "starts", 1).value_or(Shape())));
    if (node.op.starts_with("Reduce"))
      return node.Int("keepdims", 1) != 0 && MoveAxes(node, rank, 1, 0);
    if (node.op != "Resize" && node.op != "Upsample") return false;
    const auto given = node.Ints("axes");
    const std::optional<Shape> axes =
        given.empty() ? PlacesOfAxes(rank) : MovedAxes({given.begin(), given.end()}, rank);
    if (!axes) return false;
    node.attributes["axes"] = *axes;
    // The Resize of opset 10 is an Upsample.
    if (std::exchange(node.op, "Resize") == "Upsample") node.opset = 10;
    return true;
  }

  bool JoinTranspose(const Node& node, const Moved& x) {
    const auto given = node.Ints("perm");
    const std::optional<Shape> order = MovedAxes({given.begin(), given.end()}, x.rank);
    if (!order || std::ssize(*order) != x.rank) return false;
    if (std::ranges::is_sorted(*order)) {
      editor_.Replace(node.outputs[0], node, x.last);
    } else {
      editor_.Define(node.outputs[0], node, "Transpose", {x.last}, {{"perm", *order}});
    }
    return true;
  }

  bool ReorderShape(const Node& node, const Moved& x) {
    const auto bound = [&](std::string_view name, int fallback) {
      const int64_t axis = node.Int(name, fallback);
      return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank : axis, 0, x.rank));
    };
    const ValueId sizes =
        editor_.Define(graph_.Add({.type = ElementType::kInt64}), node, "Shape", {x.last});
    const Shape wanted = Dimensions(PlacesOfAxes(x.rank), bound("start", 0), bound("end", x.rank));
    editor_.Define(node.outputs[0], node, "Gather", {sizes, editor_.AddInts(wanted)});
    return true;
  }

  bool HoldsFloats(ValueId id) const {
    return HeldAs(editor_.value(id).type) == ElementType::kFloat32;
  }

  bool Normalize(const Node& node, const Moved& x) {
    std::array<std::vector<float>, 4> vectors;
    for (size_t at = 0; at < vectors.size(); ++at) {
      const Constant* constant = editor_.ConstantOf(node.inputs[at + 1]);
      if (constant == nullptr) return false;
      vectors[at] = constant->Floats();
      if (vectors[at].size() != vectors[0].size()) return false;
    }
    if (!HoldsFloats(x.last)) return false;
    auto& [scale, bias, mean, variance] = vectors;
    for (size_t at = 0; at < scale.size(); ++at) {
      const double factor =
          scale[at] / std::sqrt(double{variance[at]} + node.Float("epsilon", 1e-5f));
      scale[at] = static_cast<float>(factor);
      bias[at] = static_cast<float>(bias[at] - mean[at] * factor);
    }
    Node affine = node;
    affine.op = op::kAffine;
    affine.inputs = {x.last, editor_.AddFloats(scale), editor_.AddFloats(bias)};
    affine.outputs.resize(1);
    affine.attributes = {};
    return Add(std::move(affine), x);
  }

  bool ReducesImages(const Node& node, int rank) const {
    std::optional<Shape> axes = IntsOf(graph_, node, "axes", 1);
    if (axes) axes = MovedAxes(*axes, rank);
    const Shape spatial = Dimensions(PlacesOfAxes(rank), 2);
    return axes && std::ranges::is_permutation(*axes, spatial);
  }

  bool Pool(const Node& node, const Moved& x) {
    const bool takes_max = node.op == "MaxPool" || node.op == "GlobalMaxPool";
    const bool averages = node.op == "AveragePool" || node.op == "GlobalAveragePool" ||
                          (node.op == "ReduceMean" && ReducesImages(node, x.rank));
    const bool has_codes = takes_max && editor_.value(x.last).type == ElementType::kUint8;
    const bool has_window = node.op == "MaxPool" || node.op == "AveragePool";
    if ((!takes_max && !averages) || (!HoldsFloats(x.last) && !has_codes) ||
        node.Output(1) != kNone || has_window != node.Has("kernel_shape")) {
      return false;
    }
    Node pool = node;
    pool.op = takes_max ? op::kMaxPool : op::kAveragePool;
    pool.inputs = {x.last};
    pool.outputs.resize(1);
    pool.attributes.erase("storage_order");
    if (!has_window) pool.attributes = {};
    const Node* dequantize = editor_.Producer(x.last, "DequantizeLinear");
    const auto codes =
        averages && dequantize != nullptr ? ByteQuantizationOf(graph_, *dequantize) : std::nullopt;
    if (codes && !codes->is_signed) {
      pool.inputs = {dequantize->inputs[0],
                     dequantize->inputs[1],
                     kNone,
                     kNone,
                     kNone,
                     kNone,
                     editor_.AddCode(codes->rounding.zero)};
    }
    if (node.Int("keepdims", 1) != 0) return Add(std::move(pool), x);
    const ValueId means = pool.outputs[0] = graph_.Add({.type = editor_.value(x.last).type});
    editor_.Add(std::move(pool));
    editor_.Define(node.outputs[0], node, "Flatten", {means});
    return true;
  }

  Graph& graph_;
  GraphEditor editor_;
  const OpContext& context_;
  std::map<std::pair<ValueId, int>, ValueId> lasts_;  // By value and rank.
};

}  // namespace

Status MoveChannels(Graph& graph, const OpContext& context) {
  return LayoutPass(graph, context).Run();
}

}  // namespace hearth
