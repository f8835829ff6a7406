// Sequences of tensors, which exported loops use as lists. None is ever folded to a constant.
#include <algorithm>

#include "engine/base/memory.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {

// The first `length` items of a list. Sequences share the list for as long as each only appends to
// the last, so a loop that collects its results takes linear time.
struct TensorSequence {
  struct List {
    std::vector<Tensor> items;
    // TensorMemory does not count small tensors, so the list takes blocks that it never touches in
    // their stead.
    std::vector<Tensor> deposits;
    int64_t deposit_left = 0;
  };

  std::shared_ptr<List> list = std::make_shared<List>();
  int64_t length = 0;

  std::span<const Tensor> items() const { return std::span(list->items).first(length); }
};

namespace {

// `sequence` must end where its list does.
Status Append(const OpCall& call, TensorSequence& sequence, std::span<const Tensor> items) {
  constexpr int64_t kDepositBytes = 64 << 10;
  constexpr int64_t kItemOverheadBytes = 256;
  TensorSequence::List& list = *sequence.list;
  for (const Tensor& item : items) {
    HEARTH_REQUIRE(list.items.empty() || HeldAs(item.type()) == HeldAs(list.items[0].type()),
                   "its sequence mixes {} and {}", Name(list.items[0].type()), Name(item.type()));
    list.deposit_left -= kItemOverheadBytes;
    if (item.bytes() < TensorMemory::kCountedBytes)
      list.deposit_left -= static_cast<int64_t>(item.bytes());
    if (list.deposit_left < -kDepositBytes) {
      call.YieldIfDue();
      HEARTH_ASSIGN(list.deposits.emplace_back(), call.New(ElementType::kUint8, {kDepositBytes}));
      list.deposit_left += kDepositBytes;
    }
    list.items.push_back(item);
    ++sequence.length;
  }
  return {};
}

Status GiveSequence(OpCall& call, TensorSequence sequence) {
  return call.Give(Tensor::Sequence(std::make_shared<const TensorSequence>(std::move(sequence))));
}

Status GiveJoined(OpCall& call, std::initializer_list<std::span<const Tensor>> parts) {
  TensorSequence sequence;
  for (const auto part : parts) HEARTH_TRY(Append(call, sequence, part));
  return GiveSequence(call, std::move(sequence));
}

// The position that `input` gives, at most `last`, which is also the default.
Result<size_t> PositionAt(const OpCall& call, size_t input, int64_t last) {
  const int64_t length = call.in(0).sequence()->length;
  if (call.has(input)) HEARTH_TRY(Reshape(call.in(input), {}));
  const int64_t given = call.has(input) ? call.in(input).Int() : last;
  HEARTH_REQUIRE(given >= -length && given <= last && last >= 0,
                 "position {} is outside a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

// While shapes are inferred, a sequence is a placeholder whose items are unknown.
template <Status (*kRun)(OpCall&)>
Status MakesSequence(OpCall& call) {
  return call.dry() ? GiveJoined(call, {}) : kRun(call);
}

template <Status (*kRun)(OpCall&)>
Status ReadsSequence(OpCall& call) {
  return call.dry() ? call.GiveUp() : kRun(call);
}

Status Construct(OpCall& call) { return GiveJoined(call, {call.inputs()}); }

Status Insert(OpCall& call) {
  TensorSequence sequence = *call.in(0).sequence();
  const auto items = sequence.items(), item = call.inputs().subspan(1, 1);
  HEARTH_ASSIGN(const size_t at, PositionAt(call, 2, sequence.length));
  if (at < sequence.list->items.size()) {
    return GiveJoined(call, {items.first(at), item, items.subspan(at)});
  }
  HEARTH_TRY(Append(call, sequence, item));
  return GiveSequence(call, std::move(sequence));
}

Status Erase(OpCall& call) {
  const auto items = call.in(0).sequence()->items();
  HEARTH_ASSIGN(const size_t at, PositionAt(call, 1, std::ssize(items) - 1));
  return GiveJoined(call, {items.first(at), items.subspan(at + 1)});
}

Status At(OpCall& call) {
  const auto items = call.in(0).sequence()->items();
  HEARTH_ASSIGN(const size_t at, PositionAt(call, 1, std::ssize(items) - 1));
  return call.Give(items[at]);
}

Status Length(OpCall& call) {
  return call.Give(Tensor::Of<int64_t>({}, {call.in(0).sequence()->length}));
}

Status SplitToSequence(OpCall& call) {
  const Tensor &x = call.in(0), &sizes = call.in(1);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), x.rank()));
  const bool is_listed = sizes.present() && sizes.rank() > 0;
  const int64_t usual = sizes.present() && !is_listed ? sizes.Int() : 1;
  HEARTH_REQUIRE(usual > 0, "its parts have {} elements", usual);
  const bool drops_axis = !sizes.present() && call.node().Int("keepdims", 1) == 0;
  TensorSequence sequence;
  int64_t first = 0;
  while (is_listed ? sequence.length < sizes.size() : first < x.dim(axis)) {
    const int64_t size =
        is_listed ? sizes.Int(sequence.length) : std::min(usual, x.dim(axis) - first);
    HEARTH_ASSIGN(Tensor part, Narrow(call, x, axis, first, size));
    if (drops_axis) {
      part = part.WithShape(Join(Dimensions(x.shape(), 0, axis), Dimensions(x.shape(), axis + 1)));
    }
    HEARTH_TRY(Append(call, sequence, {&part, 1}));
    first += size;
  }
  HEARTH_REQUIRE(first == x.dim(axis), "its parts do not make up axis {} of {}", axis,
                 Describe(x.shape()));
  return GiveSequence(call, std::move(sequence));
}

// Joins the items along a new axis.
Status Stack(OpCall& call) {
  const NodeInfo& node = call.node();
  const auto items = call.in(0).sequence()->items();
  const auto declared = node.Ints("shape");
  const Shape each = items.empty() ? Shape(declared.begin(), declared.end()) : items[0].shape();
  HEARTH_ASSIGN(const ElementType type,
                items.empty() ? call.Type("dtype", ElementType::kFloat32) : items[0].type());
  HEARTH_ASSIGN(const int axis, CheckAxis(node.Int("axis", 0), static_cast<int>(each.size()) + 1));
  Shape shape = each;
  shape.insert(shape.begin() + axis, std::ssize(items));
  HEARTH_ASSIGN(const Tensor y, call.New(type, shape));
  Strides strides = StridesOf(shape);
  const int64_t step = strides[axis];
  strides.erase(strides.begin() + axis);
  const bool reverses = node.Int("reverse", 0) != 0;
  for (int64_t at = 0; at < std::ssize(items); ++at) {
    const Tensor& item = items[reverses ? items.size() - 1 - at : at];
    HEARTH_REQUIRE(item.shape() == each, "it stacks {} on {}", Describe(item.shape()),
                   Describe(each));
    CopyStrided(call, each, {item, StridesOf(each)}, {y, strides, at * step});
  }
  return call.Give(y);
}

Status ConcatFromSequence(OpCall& call) {
  const auto items = call.in(0).sequence()->items();
  HEARTH_REQUIRE(!items.empty(), "its sequence is empty");
  if (call.node().Int("new_axis", 0) != 0) return Stack(call);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), items[0].rank()));
  return call.Give(Concatenate(call, items, axis));
}

constexpr OpSpec kSequenceOps[] = {
    {"ConcatFromSequence", 11, "S", 1, "axis! new_axis", ReadsSequence<ConcatFromSequence>},
    {"SequenceAt", 11, "S I", 1, "", ReadsSequence<At>},
    {"SequenceConstruct", 11, "T*", 1, "", MakesSequence<Construct>},
    {"SequenceEmpty", 11, "", 1, "dtype", MakesSequence<Construct>},
    {"SequenceErase", 11, "S I?", 1, "", MakesSequence<Erase>},
    {"SequenceInsert", 11, "S A I?", 1, "", MakesSequence<Insert>},
    {"SequenceLength", 11, "S", 1, "", ReadsSequence<Length>},
    {"SplitToSequence", 11, "A I?", 1, "axis keepdims", MakesSequence<SplitToSequence>},
    {op::kStack, 1, "S", 1, "axis dtype reverse shape", ReadsSequence<Stack>},
};

}  // namespace

std::span<const OpSpec> SequenceOps() { return kSequenceOps; }

}  // namespace hearth
