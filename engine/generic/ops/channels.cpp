// The operators around convolutions: changes of layout, and functions of single floats or codes.
#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/generic/ops/tile_writer.h"

namespace hearth {
namespace {

// A block of [rows][columns] becomes one of [columns][rows].
template <class T>
void TransposeBlock(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
                    int64_t to_stride) {
  if (rows == 3) {  // A picture's colours.
    for (int64_t column = 0; column < columns; ++column, ++from, to += to_stride) {
      const T red = from[0], green = from[from_stride], blue = from[2 * from_stride];
      to[0] = red;
      to[1] = green;
      to[2] = blue;
    }
    return;
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

Status MoveChannels(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_REQUIRE(x.rank() == call.node().Int("rank", 0) && x.rank() > 2, "it takes {} axes, not {}",
                 call.node().Int("rank", 0), Describe(x.shape()));
  const int split = call.node().op == op::kChannelsLast ? 2 : x.rank() - 1;
  const int64_t rows = Extent(x.shape(), 1, split), columns = Extent(x.shape(), split);
  Shape shape = x.shape();
  std::rotate(shape.begin() + 1, shape.begin() + split, shape.end());
  if (rows == 1 || columns == 1) return call.Give(x.WithShape(std::move(shape)));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), std::move(shape)));
  if (y.data() == nullptr) return call.Give(y);
  constexpr int64_t kBlockRows = 16, kBlockColumns = 256;
  const int64_t down = CeilDiv(rows, kBlockRows), across = CeilDiv(columns, kBlockColumns);
  const int64_t cost = std::min(rows, kBlockRows) * std::min(columns, kBlockColumns);
  VisitWidth(x, [&]<class T>(T) {
    call.ForRanges(x.dim(0) * down * across, cost, [&](int64_t block, int64_t end) {
      for (; block < end; ++block) {
        // Blocks follow the longer side, so that each thread has its own pixels.
        const int64_t start = block / (down * across) * rows * columns;
        const int64_t row = (rows > columns ? block / across % down : block % down) * kBlockRows;
        const int64_t column =
            (rows > columns ? block % across : block / down % across) * kBlockColumns;
        TransposeBlock(x.data<T>() + start + row * columns + column, columns,
                       std::min(kBlockRows, rows - row), std::min(kBlockColumns, columns - column),
                       y.data<T>() + start + column * rows + row, rows);
      }
    });
  });
  return call.Give(y);
}

Status ApplyEpilogue(OpCall& call) {
  HEARTH_TRY(InputZero(call, /*has_codes=*/false));
  HEARTH_ASSIGN(const TileWriter writer, TileWriter::Create(call, call.in(0).shape()));
  writer.WriteAll(call, call.in(0));
  return call.Give(writer.Output(call));
}

// A Mul that is quick where each image has a factor for each channel, as in squeeze-and-excitation.
Status ScaleChannels(OpCall& call) {
  const Tensor& x = call.in(0);
  const Tensor& factors = call.in(1);
  if (x.type() != ElementType::kFloat32 || x.rank() != 4 || x.dim(3) > INT32_MAX ||
      factors.shape() != Shape{x.dim(0), 1, 1, x.dim(3)}) {
    return call.Give(Multiply(call, x, factors));
  }
  const Tensor spare = call.With(call.inputs().first(1)).SpareInput(x.type(), x.shape());
  HEARTH_ASSIGN(const Tensor y, spare.present() ? spare : call.New(x.type(), x.shape()));
  if (call.dry() || y.size() == 0) return call.Give(y);
  // The kernel goes down each vector of channels, so its rows must stay in the L1 cache.
  constexpr int64_t kRows = 8;
  const int64_t channels = x.dim(3), pixels = x.dim(1) * x.dim(2);
  call.ForRanges(x.dim(0) * pixels, channels, [&](int64_t first, int64_t end) {
    for (int64_t rows = 0; first < end; first += rows) {
      rows = std::min({kRows, end - first, pixels - first % pixels});
      call.kernels().networks.finish({},
                                     {.sums = x.data<float>() + first * channels,
                                      .sums_stride = static_cast<size_t>(channels),
                                      .pixels = static_cast<int>(rows),
                                      .channels = static_cast<int>(channels),
                                      .scales = factors.data<float>() + first / pixels * channels,
                                      .out = y.data<float>() + first * channels,
                                      .stride = static_cast<size_t>(channels)});
    }
  });
  return call.Give(y);
}

Status LookUpCodes(OpCall& call) {
  const Tensor& x = call.in(0);
  const Tensor& table = call.in(1);
  HEARTH_REQUIRE(x.element_bytes() == 1 && table.element_bytes() == 1 && table.size() == 256,
                 "its table {} does not fit {}", Describe(table), Describe(x));
  HEARTH_ASSIGN(const Tensor y, call.New(table.type(), x.shape()));
  call.ForRanges(call.dry() ? 0 : y.size(), 1, [&](int64_t first, int64_t end) {
    call.kernels().networks.look_up(table.data<uint8_t>(), x.data<uint8_t>() + first, 1,
                                    end - first, 0, y.data<uint8_t>() + first);
  });
  return call.Give(y);
}

Status CombineCodes(OpCall& call) {
  const NodeInfo& node = call.node();
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  HEARTH_REQUIRE(a.type() == ElementType::kUint8, "it does not take {}", Name(a.type()));
  HEARTH_ASSIGN(const Shape shape, Broadcast(a.shape(), b.shape()));
  HEARTH_ASSIGN(const Tensor y, call.New(a.type(), shape));
  if (y.data() == nullptr) return call.Give(y);
  const float a_scale = node.Float("a_scale", 1), b_scale = node.Float("b_scale", 1);
  const int a_zero = CodeAttribute(node, "a_zero"), b_zero = CodeAttribute(node, "b_zero");
  const bool multiplies = node.Int("multiplies", 0) != 0;
  const Rounding rounding = OutputRounding(node);
  ForEachStretch(call, shape,
                 {BroadcastStrides(a.shape(), shape), BroadcastStrides(b.shape(), shape)},
                 [&](const Stretch& stretch) {
                   call.kernels().networks.combine(
                       {a.data<uint8_t>() + stretch.at[0], stretch.step[0] == 0, a_scale, a_zero},
                       {b.data<uint8_t>() + stretch.at[1], stretch.step[1] == 0, b_scale, b_zero},
                       multiplies, stretch.count, rounding, y.data<uint8_t>() + stretch.first);
                 });
  return call.Give(y);
}

constexpr OpSpec kChannelOps[] = {
    {op::kAffine, 1, HEARTH_EPILOGUE_INPUTS, 1, HEARTH_EPILOGUE_ATTRIBUTES, ApplyEpilogue},
    {op::kChannelsFirst, 1, "A", 1, "rank!", MoveChannels},
    {op::kChannelsLast, 1, "A", 1, "rank!", MoveChannels},
    {op::kCombine, 1, "Z Z", 1,
     "a_scale! a_zero! b_scale! b_zero! multiplies " HEARTH_ROUNDING_ATTRIBUTES, CombineCodes},
    {op::kScaleChannels, 1, "F F", 1, "", ScaleChannels},
    {op::kTable, 1, "A A", 1, "", LookUpCodes},
};

}  // namespace

std::span<const OpSpec> ChannelOps() { return kChannelOps; }

}  // namespace hearth
