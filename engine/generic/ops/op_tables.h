// The operators of the generic path, a table for each file of this folder.
#pragma once

#include <span>
#include <string_view>

#include "engine/generic/ops/op_call.h"

namespace hearth {

// Operators that the converter emits for attention, and for products and look-ups with constant
// weights.
namespace op {
inline constexpr std::string_view kAttend = "hearth.Attend";
inline constexpr std::string_view kAttention = "hearth.Attention";
inline constexpr std::string_view kConv = "hearth.Conv";
inline constexpr std::string_view kConv1d = "hearth.Conv1d";
inline constexpr std::string_view kDense = "hearth.Dense";
inline constexpr std::string_view kLookup = "hearth.Lookup";

// An If is flattened into gates and merges. A gate passes its input on only in the branch that is
// taken, a node that reads a value which was not passed on is skipped, and a merge returns the
// result of the branch that ran.
inline constexpr std::string_view kGate = "hearth.Gate";
inline constexpr std::string_view kMerge = "hearth.Merge";

// A Loop or a Scan is flattened too: a while, the nodes of its body, and a repeat. See `loop`.
inline constexpr std::string_view kWhile = "hearth.While";
inline constexpr std::string_view kRepeat = "hearth.Repeat";
inline constexpr std::string_view kScanLength = "hearth.ScanLength";
inline constexpr std::string_view kStack = "hearth.Stack";
}  // namespace op

// The operands of both ends of a loop. A while takes the first states from input kStates on. A
// repeat takes its while's iteration number, and then the next states. If another iteration runs,
// the repeat's outputs become those of the while.
namespace loop {
enum Input : size_t { kTrips, kCondition, kEndingIteration };
enum Output : size_t { kIteration, kRuns, kStates };
}  // namespace loop

inline bool IsBranching(std::string_view name) { return name == op::kGate || name == op::kMerge; }

inline bool IsLooping(std::string_view name) { return name == op::kWhile || name == op::kRepeat; }

// Limits of hearth.Conv1d. Each of its tasks copies the positions that the kernel spans.
inline constexpr int64_t kMaxConv1dSpan = 512;
inline constexpr size_t kMaxConv1dAddends = 2;

// Where a scale gives a fractional size, Resize's align_corners uses the whole size from this opset
// on, as PyTorch and ONNX Runtime always do. ONNX's tests of earlier opsets use the fraction.
inline constexpr int kWholeCornersOpset = 19;

std::span<const OpSpec> AttendOps();
std::span<const OpSpec> AttentionOps();
std::span<const OpSpec> BinaryOps();
std::span<const OpSpec> BoxOps();
std::span<const OpSpec> BranchOps();
std::span<const OpSpec> CastOps();
std::span<const OpSpec> ChannelOps();
std::span<const OpSpec> ContribAttentionOps();
std::span<const OpSpec> Conv1dOps();
std::span<const OpSpec> Conv2dOps();
std::span<const OpSpec> ConvOps();
std::span<const OpSpec> EinsumOps();
std::span<const OpSpec> GatherOps();
std::span<const OpSpec> GenerateOps();
std::span<const OpSpec> GridSampleOps();
std::span<const OpSpec> HybridOps();
std::span<const OpSpec> LoopOps();
std::span<const OpSpec> MatMulOps();
std::span<const OpSpec> NormOps();
std::span<const OpSpec> PackedOps();
std::span<const OpSpec> Pool2dOps();
std::span<const OpSpec> PoolOps();
std::span<const OpSpec> QLinearOps();
std::span<const OpSpec> QuantizeOps();
std::span<const OpSpec> RearrangeOps();
std::span<const OpSpec> RecurrentOps();
std::span<const OpSpec> ReduceOps();
std::span<const OpSpec> ReshapeOps();
std::span<const OpSpec> ResizeOps();
std::span<const OpSpec> RoiAlignOps();
std::span<const OpSpec> RotaryOps();
std::span<const OpSpec> ScanOps();
std::span<const OpSpec> ScatterOps();
std::span<const OpSpec> SequenceOps();
std::span<const OpSpec> SignalOps();
std::span<const OpSpec> SoftmaxOps();
std::span<const OpSpec> SpectrogramOps();
std::span<const OpSpec> UnaryOps();

}  // namespace hearth
