// The operators whose weights the converter has laid out in panels.
#include <algorithm>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/conv_window.h"
#include "engine/generic/ops/indices.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/gpu/offload.h"
#include "engine/matmul/expert_bank.h"
#include "engine/matmul/float_product.h"
#include "engine/matmul/matrix_attributes.h"
#include "engine/matmul/product.h"
#include "engine/package/description.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// So that a product has work for every thread, however small its inputs look.
constexpr int64_t kHeavy = 1 << 20;

Result<Weights> MatrixAt(const OpCall& call, size_t input) {
  const NodeInfo& node = call.node();
  return MatrixAttributes{node.Ints(kFloatActivations), node.Ints(kScaleExponents)}.Apply(
      *call.in(input).weights(), input);
}

Status CheckOperands(const OpCall& call, int64_t depth) {
  const Weights& weights = *call.in(1).weights();
  HEARTH_REQUIRE(depth == weights.columns, "its weights take {} values, which does not fit {}",
                 weights.columns, Describe(call.in(0).shape()));
  HEARTH_REQUIRE(!call.has(2) || call.in(2).size() == weights.rows, "its bias does not fit");
  if (HeldAs(call.in(0).type()) == ElementType::kFloat32) return {};
  return Fail(ErrorCode::kUnsupported, "it does not take {}", Name(call.in(0).type()));
}

void Run(const OpCall& call, const FloatProduct& product) {
  call.ForRanges(product.tasks(), kHeavy, [&](int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) product.RunTask(call.kernels(), task);
  });
}

Result<Tensor> NewScratch(const OpCall& call, size_t bytes) {
  return call.New(ElementType::kUint8, {static_cast<int64_t>(bytes)});
}

// Multiplies the input's rows from `first`.
Status MultiplyRows(const OpCall& call, const ProductPart& part, int64_t first, int64_t rows) {
  const int threads = call.threads().threads();
  const bool by_rows = SplitsByRows(*part.weights, rows, threads);
  HEARTH_ASSIGN(
      const Tensor scratch,
      NewScratch(call, by_rows ? RowSplitScratchBytes(call.kernels(), *part.weights, threads)
                               : ProductScratchBytes(call.kernels(), {&part, 1}, rows)));
  const auto loop = [&](int64_t count, TaskBody body) { call.ForTasks(count, body); };
  const auto input = [&](int64_t row) {
    return call.in(0).data<float>() + (first + row) * part.weights->columns;
  };
  const ProductContext context{call.kernels(), loop, scratch.data()};
  if (by_rows) {
    MultiplyByRows(context, {rows, input}, part, threads);
  } else {
    Multiply(context, {rows, input}, {&part, 1});
  }
  return {};
}

Status Dense(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(const Weights weights, MatrixAt(call, 1));
  HEARTH_TRY(CheckOperands(call, x.rank() > 0 ? x.dim(-1) : 0));
  HEARTH_ASSIGN(const Tensor y,
                call.New(x.type(), Join(Dimensions(x.shape(), 0, x.rank() - 1), {weights.rows})));
  if (y.data() == nullptr) return call.Give(y);
  const int64_t rows = y.size() / weights.rows;
  const size_t width = weights.rows, padded = RoundUp(width, kPanelRows);
  const float* bias = call.in(2).data<float>();
  // The GPU keeps what it has read, so a bias must be a constant too.
  if (const OpContext& context = call.context();
      context.gpu != nullptr && context.package != nullptr && rows >= gpu::kLeastOffloadedRows &&
      (bias == nullptr || context.package->Holds(bias))) {
    HEARTH_TRY(gpu::OffloadProduct(*context.gpu, *context.package, weights,
                                   {bias, bias != nullptr ? width : 0}, x.data<float>(), rows,
                                   y.data<float>()));
    return call.Give(y);
  }
  if (!weights.quantized || width == padded) {
    HEARTH_TRY(MultiplyRows(call, {&weights, y.data<float>(), width, bias}, 0, rows));
    return call.Give(y);
  }
  HEARTH_ASSIGN(const Tensor panels,
                call.New(ElementType::kFloat32,
                         {std::min<int64_t>(rows, kPassRows), static_cast<int64_t>(padded)}));
  for (int64_t first = 0; first < rows; first += kPassRows) {
    const int64_t count = std::min<int64_t>(kPassRows, rows - first);
    HEARTH_TRY(MultiplyRows(call, {&weights, panels.data<float>(), padded, bias}, first, count));
    for (int64_t row = 0; row < count; ++row)
      std::copy_n(panels.data<float>() + row * padded, width,
                  y.data<float>() + (first + row) * width);
  }
  return call.Give(y);
}

// Each position of the kernel is a row, whose columns are read where they lie in the input.
Status PackedConv(OpCall& call) {
  const Tensor& x = call.in(0);
  const Weights& weights = *call.in(1).weights();
  const auto kernel = call.node().Ints("kernel_shape");
  HEARTH_ASSIGN(const ConvWindow window,
                ConvWindow::Over(call.node(), x, {kernel.begin(), kernel.end()}));
  const Shape patch = Join({x.dim(1)}, window.kernel);
  HEARTH_TRY(CheckOperands(call, ElementCount(patch).value_or(0)));
  HEARTH_REQUIRE(!weights.quantized, "its weights are quantized");
  HEARTH_ASSIGN(const Tensor padded, Surround(call, x, window.before, window.padded, 0));
  HEARTH_ASSIGN(const Tensor y,
                call.New(x.type(), Join({x.dim(0), weights.rows}, window.positions)));
  if (y.data() == nullptr) return call.Give(y);
  const int64_t plane = Extent(window.padded, 0), pixels = Extent(window.positions, 0);
  const auto taps = Offsets(patch, Join({plane}, window.TapStrides()));
  const Strides steps = window.PositionStrides();
  for (int64_t image = 0; image < x.dim(0); ++image) {
    const float* in = padded.data<float>() + image * x.dim(1) * plane;
    Run(call,
        {.weights = weights,
         .rows = pixels,
         .input = [&](int64_t pixel) { return in + OffsetOf(pixel, window.positions, steps); },
         .out = y.data<float>() + image * weights.rows * pixels,
         .row_stride = 1,
         .output_stride = static_cast<size_t>(pixels),
         .bias = call.in(2).data<float>(),
         .offsets = taps.data()});
  }
  return call.Give(y);
}

Status Lookup(OpCall& call) {
  const Tensor& indices = call.in(0);
  HEARTH_ASSIGN(const Weights table, MatrixAt(call, 1));
  HEARTH_ASSIGN(const ElementType type, call.Type("dtype", ElementType::kFloat32));
  HEARTH_ASSIGN(const Tensor y,
                call.New(ElementType::kFloat32, Join(indices.shape(), {table.columns})));
  for (int64_t at = 0; at < indices.size() && !call.dry(); ++at) {
    HEARTH_ASSIGN(const int64_t row, CheckIndex(indices.Int(at), table.rows));
    table.ReadRow(static_cast<int>(row), y.data<float>() + at * table.columns);
  }
  return call.Give(Convert(call, y, type));
}

Result<ExpertBank> BankOf(const OpCall& call) {
  const NodeInfo& node = call.node();
  HEARTH_ASSIGN(const Activation activation, ParseActivation(node.Text("function", "")));
  ExpertBank::Biases biases;
  for (size_t part = 0; part < biases.size(); ++part) {
    const Tensor& bias = call.in(expert_input::kBiases + part);
    if (!bias.shape_only()) biases[part] = std::span(bias.data<float>(), bias.size());
  }
  std::vector<Weights> matrices;
  for (size_t input = expert_input::kMatrices; input < call.inputs().size(); ++input) {
    HEARTH_ASSIGN(matrices.emplace_back(), MatrixAt(call, input));
  }
  return ExpertBank::Create({activation, node.Int("gated", 1) != 0, node.Float("alpha", 1),
                             node.Float("beta", 0), node.Float("limit", 0)},
                            std::move(matrices), biases);
}

Status Experts(OpCall& call) {
  const Tensor& x = call.in(expert_input::kX);
  const Tensor& shares = call.in(expert_input::kShares);
  HEARTH_ASSIGN(const ExpertBank bank, BankOf(call));
  const int64_t width = bank.width(), rows = x.size() / width;
  HEARTH_REQUIRE(HeldAs(x.type()) == ElementType::kFloat32 && x.rank() > 0 && x.dim(-1) == width,
                 "its experts take {} floats, which does not fit {}", width, Describe(x));
  HEARTH_REQUIRE(shares.rank() > 0 && shares.dim(-1) <= kMaxDimension &&
                     shares.size() == rows * shares.dim(-1) &&
                     shares.size() == call.in(expert_input::kChoices).size(),
                 "its routing {} does not fit {}", Describe(shares.shape()), Describe(x.shape()));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), x.shape()));
  if (y.data() == nullptr) return call.Give(y);
  HEARTH_ASSIGN(const Tensor choices,
                Convert(call, call.in(expert_input::kChoices), ElementType::kFloat32));
  const size_t bytes =
      bank.ScratchBytes(call.kernels(), static_cast<int>(std::min<int64_t>(rows, kPassRows)));
  HEARTH_ASSIGN(const Tensor scratch, NewScratch(call, bytes));
  for (int64_t start = 0; start < rows; start += kPassRows) {
    call.YieldIfDue();
    const auto of = [&](const Tensor& tensor) {
      const int64_t stride = tensor.size() / rows;
      return StridedRows{tensor.data<float>() + start * stride, static_cast<size_t>(stride)};
    };
    bank.Run({call.kernels(), PoolLoop(call.threads()), scratch.data()},
             {static_cast<int>(std::min<int64_t>(kPassRows, rows - start)),
              static_cast<int>(shares.dim(-1)), of(x), of(shares), of(choices), of(y)});
  }
  return call.Give(y);
}

constexpr OpSpec kPackedOps[] = {
    {op::kConv, 1, "F W F?", 1, HEARTH_WINDOW_ATTRIBUTES, PackedConv},
    {op::kDense, 1, "F W F?", 1, "float_activations scale_exponents", Dense},
    {op::kExperts, 1, "F F I F? F? F? W*", 1,
     "alpha beta float_activations function! gated limit scale_exponents", Experts},
    {op::kLookup, 1, "I W", 1, "dtype float_activations scale_exponents", Lookup},
};

}  // namespace

std::span<const OpSpec> PackedOps() { return kPackedOps; }

}  // namespace hearth
