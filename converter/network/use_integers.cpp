// In QDQ form a graph computes in floats, between nodes that round each value to 8 bits and back.
// This pass computes the same from the codes themselves. It holds all codes as unsigned bytes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/network/integer_weights.h"
#include "converter/network/lower_convolutions.h"
#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "engine/generic/ops/network_ops.h"

namespace hearth {
namespace {

constexpr int kCodeCount = 256;
constexpr int kSignBit = 0x80;
// How far a QuantizeLinear is moved up. Real graphs need two or three nodes.
constexpr int kMostRise = 8;

using CodeTable = std::vector<uint8_t>;

// A float value that is (codes - zero) * scale.
struct Dequantized {
  ValueId codes;
  Rounding rounding;
};

// A float value whose every element is the entry in `table` for the byte at its place in `source`.
struct Tabulated {
  ValueId source;
  std::vector<float> table;
};

int CodeFor(float x, const Rounding& rounding) {
  const float code = std::nearbyint(x / rounding.scale) + static_cast<float>(rounding.zero);
  // NaN gives the lowest code, as in the kernels.
  return static_cast<int>(
      std::min<float>(rounding.highest, std::max<float>(rounding.lowest, code)));
}

CodeTable CodesXor(int bits) {
  CodeTable table(kCodeCount);
  for (int code = 0; code < kCodeCount; ++code) table[code] = code ^ bits;
  return table;
}

class IntegerPass {
 public:
  IntegerPass(Graph& graph, const OperatorSet& operators, const OpContext& context,
              WeightCache& cache)
      : graph_(graph), editor_(graph), operators_(operators), context_(context), cache_(cache) {}

  Status Run() {
    return editor_.Run([this](const Node& node) {
      if (node.op == "QuantizeLinear") return Quantize(node);
      if (node.op == "DequantizeLinear") return DequantizeUnsigned(node);
      if (node.op == "Conv" || node.op == "Gemm" || node.op == "MatMul") return Multiply(node);
      if (node.op == "ConvInteger" || node.op == "MatMulInteger") return MultiplyIntegers(node);
      if (node.op == "Cast") return CastSums(node);
      if (node.op == "Shape") return MeasureCodes(node);
      if (MovesElements(node) || node.op == "Pad") return MoveCodes(node);
      if (IsElementwise(node)) Tabulate(node);
      return false;
    });
  }

 private:
  // ---- Codes

  ValueId AddBytes(ElementType type, Shape shape, CodeTable bytes) {
    return editor_.AddConstant(
        std::make_shared<const Constant>(Constant::Of(type, std::move(shape), std::move(bytes))));
  }

  ValueId LookUp(const Node& origin, ValueId source, CodeTable table) {
    if (table == CodesXor(0) && editor_.value(source).type != ElementType::kInt8) return source;
    return editor_.Define(editor_.AddValue(ElementType::kUint8, source), origin, op::kTable,
                          {source, AddBytes(ElementType::kUint8, {kCodeCount}, std::move(table))});
  }

  void DefineSigned(ValueId output, const Node& origin, ValueId codes) {
    if (to_signed_ == kNone)
      to_signed_ = AddBytes(ElementType::kInt8, {kCodeCount}, CodesXor(kSignBit));
    editor_.Define(output, origin, op::kTable, {codes, to_signed_});
    unsigned_[output] = codes;
  }

  ValueId Unsigned(const Node& origin, ValueId bytes) {
    const auto [entry, is_new] = unsigned_.try_emplace(bytes);
    if (!is_new) return entry->second;
    editor_.value(bytes).type = ElementType::kInt8;
    const Constant* constant = editor_.ConstantOf(bytes);
    if (constant == nullptr) return entry->second = LookUp(origin, bytes, CodesXor(kSignBit));
    CodeTable codes(constant->size());
    for (int64_t at = 0; at < constant->size(); ++at)
      codes[at] = constant->StoredInt(at) + kSignBit;
    return entry->second = AddBytes(ElementType::kUint8, constant->shape, std::move(codes));
  }

  void DefineDequantized(ValueId output, const Node& origin, const Dequantized& x) {
    editor_.value(output).type = ElementType::kFloat32;
    editor_.Define(
        output, origin, "DequantizeLinear",
        {x.codes, editor_.AddFloats({x.rounding.scale}), editor_.AddCode(x.rounding.zero)});
  }

  std::optional<Dequantized> DequantizedOf(ValueId id) {
    const Node* node = editor_.Producer(id, "DequantizeLinear");
    const auto quantization = node != nullptr ? ByteQuantizationOf(graph_, *node) : std::nullopt;
    if (!quantization) return std::nullopt;
    const ValueId bytes = node->inputs[0];
    return Dequantized{quantization->is_signed ? Unsigned(*node, bytes) : bytes,
                       quantization->rounding};
  }

  bool DequantizeUnsigned(const Node& node) {
    const auto quantization = ByteQuantizationOf(graph_, node);
    const auto codes = unsigned_.find(node.inputs[0]);
    if (!quantization || codes == unsigned_.end()) return false;
    DefineDequantized(node.outputs[0], node, {codes->second, quantization->rounding});
    return true;
  }

  // ---- Functions of one code

  std::optional<Tabulated> TableOf(ValueId id) {
    if (const auto found = tables_.find(id); found != tables_.end()) return found->second;
    const std::optional<Dequantized> x = DequantizedOf(id);
    if (!x) return std::nullopt;
    const Node* earlier = editor_.Producer(x->codes, op::kTable);
    Tabulated result{earlier != nullptr ? earlier->inputs[0] : x->codes};
    for (int byte = 0; byte < kCodeCount; ++byte) {
      const int64_t code =
          earlier != nullptr ? editor_.ConstantOf(earlier->inputs[1])->StoredInt(byte) : byte;
      result.table.push_back(static_cast<float>(code - x->rounding.zero) * x->rounding.scale);
    }
    return result;
  }

  // Runs the node on all 256 codes, if its operands are numbers and functions of the same codes.
  void Tabulate(const Node& node) {
    ValueId source = kNone;
    int number_rank = 0;
    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) {
      if (id == kNone) {
        inputs.emplace_back();
      } else if (const std::optional<float> number = NumberOf(graph_, id)) {
        inputs.push_back(Tensor::Of<float>({}, {*number}));
        number_rank = std::max(number_rank, editor_.RankOf(id));
      } else {
        std::optional<Tabulated> x = TableOf(id);
        if (!x || (source != kNone && source != x->source)) return;
        source = x->source;
        inputs.push_back(Tensor::Of({kCodeCount}, std::move(x->table)));
      }
    }
    const Result<CheckedNode> checked = operators_.Check(node);
    if (source == kNone || number_rank > editor_.RankOf(source) || !checked) return;
    const Result<std::vector<Tensor>> outputs = checked->Call(context_, inputs);
    if (!outputs || (*outputs)[0].type() != ElementType::kFloat32) return;
    const float* table = (*outputs)[0].data<float>();
    tables_[node.outputs[0]] = {source, {table, table + kCodeCount}};
  }

  // ---- Quantizing

  bool Quantize(const Node& node) {
    const auto quantization = ByteQuantizationOf(graph_, node);
    if (!quantization) return false;
    const ValueId codes = Quantized(node, node.inputs[0], quantization->rounding, kMostRise);
    if (quantization->is_signed) {
      DefineSigned(node.outputs[0], node, codes);
    } else {
      editor_.Replace(node.outputs[0], node, codes);
    }
    return true;
  }

  // The codes of `x`, from other codes where that is possible.
  ValueId Quantized(const Node& origin, ValueId x, const Rounding& rounding, int rise) {
    const Node* producer = editor_.Producer(x);
    if (const std::optional<Tabulated> function = TableOf(x)) {
      CodeTable table;
      for (const float value : function->table) table.push_back(CodeFor(value, rounding));
      return LookUp(*producer, function->source, std::move(table));
    }
    const ValueId codes = editor_.AddValue(ElementType::kUint8, x);
    if (producer != nullptr && DefineCombination(codes, *producer, rounding)) return codes;
    if (producer != nullptr && rise > 0 && editor_.HasOneReader(x) && LetsRoundingRise(*producer)) {
      Node moved = *producer;
      for (size_t at = 0; at < (moved.op == "Concat" ? moved.inputs.size() : 1); ++at)
        moved.inputs[at] = Quantized(origin, moved.inputs[at], rounding, rise - 1);
      moved.outputs = {codes};
      editor_.Add(std::move(moved));
      return codes;
    }
    return editor_.Define(codes, origin, "QuantizeLinear",
                          {x, editor_.AddFloats({rounding.scale}), editor_.AddCode(rounding.zero)});
  }

  // Not past a node that picks a small part of its input.
  bool LetsRoundingRise(const Node& node) const {
    return node.op == "Concat" ||
           (MovesElements(node) && node.op != "Gather" && node.op != "Slice" &&
            node.op != "Split" && editor_.HasOneReader(node.inputs[0]));
  }

  // A sum, difference or product of two quantized values, and any Relu or Clip after it.
  bool DefineCombination(ValueId output, const Node& last, Rounding rounding) {
    const Node* node = &last;
    if (const std::optional<Bounds> bounds = BoundsOf(graph_, last)) {
      rounding = {rounding.scale, rounding.zero, CodeFor(bounds->min, rounding),
                  CodeFor(bounds->max, rounding)};
      node = editor_.Producer(last.inputs[0]);
    }
    if (node == nullptr || (node->op != "Add" && node->op != "Sub" && node->op != "Mul"))
      return false;
    const auto a = DequantizedOf(node->inputs[0]), b = DequantizedOf(node->inputs[1]);
    if (!a || !b) return false;
    Attributes attributes = RoundingAttributes(rounding);
    attributes.insert(
        {{"a_scale", FloatAttribute(a->rounding.scale)},
         {"a_zero", IntAttribute(a->rounding.zero)},
         {"b_scale", FloatAttribute(node->op == "Sub" ? -b->rounding.scale : b->rounding.scale)},
         {"b_zero", IntAttribute(b->rounding.zero)},
         {"multiplies", IntAttribute(node->op == "Mul" ? 1 : 0)}});
    editor_.Define(output, *node, op::kCombine, {a->codes, b->codes}, std::move(attributes));
    return true;
  }

  // ---- Nodes that do not compute

  bool MoveCodes(const Node& node) {
    // Multiply reads the views of weights as they are.
    const Node* producer = editor_.Producer(node.inputs[0], "DequantizeLinear");
    if (producer != nullptr && editor_.ConstantOf(producer->inputs[0]) != nullptr &&
        node.op != "Gather") {
      return false;
    }
    const std::optional<Dequantized> x = DequantizedOf(node.inputs[0]);
    const auto codes = unsigned_.find(node.inputs[0]);
    if (!x && (codes == unsigned_.end() || node.op == "Pad")) return false;
    Node moved = node;
    moved.inputs[0] = x ? x->codes : codes->second;
    if (node.op == "Pad") {
      if (node.Text("mode", "constant") == "constant" && PadValueOf(graph_, node) != 0)
        return false;
      moved.inputs.resize(std::max<size_t>(moved.inputs.size(), 3), kNone);
      moved.inputs[2] = editor_.AddCode(x->rounding.zero);
    }
    for (ValueId& id : moved.outputs)
      id = id != kNone ? editor_.AddValue(ElementType::kUint8, id) : kNone;
    editor_.Add(moved);
    for (size_t at = 0; at < node.outputs.size(); ++at) {
      if (node.outputs[at] == kNone) continue;
      x ? DefineDequantized(node.outputs[at], node, {moved.outputs[at], x->rounding})
        : DefineSigned(node.outputs[at], node, moved.outputs[at]);
    }
    return true;
  }

  bool MeasureCodes(const Node& node) {
    const Node* producer = editor_.Producer(node.inputs[0], "DequantizeLinear");
    if (producer == nullptr) return false;
    editor_.Define(node.outputs[0], node, node.op, {producer->inputs[0]}, node.attributes);
    return true;
  }

  // ---- Products

  struct Product {
    int rank;  // Of a convolution's input, or else 0.
    ConvGeometry geometry;
    const PackedWeights* weights;
  };

  // `id` is the product's second operand, whose integers are `constant`.
  std::optional<Product> Pack(const Node& node, const QuantizedConstant& constant) {
    const ValueId id = node.inputs[1];
    const Constant* stored = editor_.ConstantOf(id);
    const Shape shape =
        stored != nullptr ? stored->shape : editor_.value(id).shape.value_or(Shape());
    const bool convolves = node.op.starts_with("Conv");
    const bool by_columns = !convolves && node.Int("transB", 0) == 0;
    std::optional<ConvGeometry> geometry;
    if (convolves) {
      geometry = ConvGeometry::Of(node, shape);
    } else if (shape.size() == 2) {
      geometry = {.outputs = shape[by_columns ? 1 : 0],
                  .group_channels = shape[by_columns ? 0 : 1]};
    }
    if (!geometry) return std::nullopt;
    const WeightCache::key_type key = {id, 2 * constant.zeros + (by_columns ? 1 : 0), *geometry};
    if (!cache_.contains(key)) {
      const Result<IntegerWeights> weights =
          constant.Read(graph_, by_columns, operators_, context_);
      if (!weights) return std::nullopt;
      cache_[key] = PackIntegerWeights(*geometry, *weights);
    }
    return Product{convolves ? static_cast<int>(shape.size()) : 0, *geometry, &cache_[key]};
  }

  void DefineProduct(ValueId output, const Node& node, const Product& product,
                     const ProductOperands& operands) {
    editor_.value(output).type =
        operands.keeps_integers ? ElementType::kInt32 : ElementType::kFloat32;
    if (product.rank == 0)
      return DefineIntegerDense(editor_, output, node, product.geometry, *product.weights,
                                operands);
    DefineConvolution(editor_, output, node, product.rank, product.geometry, *product.weights,
                      operands);
  }

  bool Multiply(const Node& node) {
    const auto constant = QuantizedConstant::Behind(
        graph_, node.inputs[1], [this](ValueId id) { return editor_.Producer(id); });
    if (!constant || node.Int("transA", 0) != 0) return false;
    const std::optional<Dequantized> x = DequantizedOf(node.inputs[0]);
    const std::optional<Product> product = x ? Pack(node, *constant) : std::nullopt;
    if (!product) return false;
    std::vector<float> scales = product->weights->scales;
    for (float& scale : scales) scale *= x->rounding.scale * node.Float("alpha", 1);
    ProductOperands operands{x->codes, editor_.AddCode(x->rounding.zero),
                             editor_.AddFloats(std::move(scales))};
    if (node.op != "Gemm" || node.Input(2) == kNone || node.Float("beta", 1) == 0) {
      if (node.op == "Conv") operands.bias = node.Input(2);
      DefineProduct(node.outputs[0], node, *product, operands);
      return true;
    }
    // A Gemm's bias may have any shape. FuseEpilogues joins it if it is one row.
    const ValueId sums = editor_.AddValue(ElementType::kFloat32, node.outputs[0]);
    DefineProduct(sums, node, *product, operands);
    ValueId bias = node.inputs[2];
    if (const float beta = node.Float("beta", 1); beta != 1) {
      bias = editor_.Define(editor_.AddValue(ElementType::kFloat32, bias), node, "Mul",
                            {bias, editor_.AddFloats({beta})});
    }
    editor_.Define(node.outputs[0], node, "Add", {sums, bias});
    return true;
  }

  // The products of a dynamically quantized graph, whose zero point comes with each input.
  bool MultiplyIntegers(const Node& node) {
    const ValueId x = node.inputs[0], zeros = node.Input(3);
    ValueId zero = node.Input(2);
    const Constant* fixed_zero = editor_.ConstantOf(zero);
    const Node* quantizer = editor_.Producer(zero, "DynamicQuantizeLinear");
    const bool has_one_zero = zero == kNone || (fixed_zero != nullptr && fixed_zero->size() == 1) ||
                              (quantizer != nullptr && zero == quantizer->Output(2));
    if (!has_one_zero || (quantizer == nullptr && editor_.value(x).type != ElementType::kUint8) ||
        editor_.ConstantOf(node.inputs[1]) == nullptr ||
        (zeros != kNone && (editor_.ConstantOf(zeros) == nullptr || editor_.RankOf(zeros) > 1))) {
      return false;
    }
    const std::optional<Product> product = Pack(
        node, {.codes = node.inputs[1], .zeros = zeros, .axis = node.op == "ConvInteger" ? 0 : 1});
    if (!product) return false;
    if (zero == kNone) zero = editor_.AddCode(0);
    const ValueId output = node.outputs[0],
                  floats = editor_.AddValue(ElementType::kFloat32, output);
    DefineProduct(floats, node, *product, {x, zero});
    float_sums_[output] = floats;
    if (product->weights->method == "depthwise") {
      editor_.Define(output, node, "Cast", {floats},
                     {{"to", IntAttribute(static_cast<int>(ElementType::kInt32))}});
    } else {
      DefineProduct(output, node, *product, {.x = x, .zero = zero, .keeps_integers = true});
    }
    return true;
  }

  bool CastSums(const Node& node) {
    const auto floats = float_sums_.find(node.inputs[0]);
    if (floats == float_sums_.end() || node.Int("to", 0) != static_cast<int>(ElementType::kFloat32))
      return false;
    editor_.Replace(node.outputs[0], node, floats->second);
    return true;
  }

  Graph& graph_;
  GraphEditor editor_;
  const OperatorSet& operators_;
  const OpContext& context_;
  WeightCache& cache_;
  std::map<ValueId, ValueId> unsigned_;    // The codes of values that are signed bytes.
  std::map<ValueId, Tabulated> tables_;    // For the outputs of elementwise nodes.
  std::map<ValueId, ValueId> float_sums_;  // An integer product's sums, as floats.
  ValueId to_signed_ = kNone;
};

}  // namespace

Status UseIntegers(Graph& graph, const OperatorSet& operators, const OpContext& context,
                   WeightCache& cache) {
  return IntegerPass(graph, operators, context, cache).Run();
}

}  // namespace hearth
