#include "tools/bench/read_ceiling.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

constexpr size_t kPieceBytes = 1 << 20;
constexpr size_t kReadAheadBytes = 2048;
constexpr int kReadings = 32;

// What a step's products read, without experts and residuals.
std::vector<Bytes> MultipliedPieces(const Package& package) {
  const GraphInfo& graph = package.description().graphs[0];
  std::vector<Bytes> pieces;
  for (const NodeInfo& node : graph.nodes) {
    for (size_t input = 1; node.op == op::kLinear && input < node.inputs.size(); ++input) {
      const int tensor = graph.values[node.inputs[input]].tensor;
      const Weights matrix = package.Matrix(tensor);
      const size_t bytes =
          matrix.quantized ? matrix.quantized->layout.residuals_offset() : matrix.float_bytes();
      for (size_t at = 0; at < bytes; at += kPieceBytes)
        pieces.emplace_back(package.Data(tensor) + at, std::min(kPieceBytes, bytes - at));
    }
  }
  return pieces;
}

// Touches every cache line, in `streams` places at once.
void Touch(Bytes piece, size_t streams) {
  const size_t length = piece.size() / streams;
  for (size_t at = 0; at < length; at += kCacheLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const std::byte* line = piece.data() + stream * length + at;
      __builtin_prefetch(line + kReadAheadBytes);
      [[maybe_unused]] const std::byte first = *static_cast<const volatile std::byte*>(line);
    }
  }
}

}  // namespace

Result<double> MeasureReadCeiling(const BenchSetup& setup) {
  HEARTH_ASSIGN(const auto model, Model::Load(setup.package));
  if (model->fused() == nullptr)
    return Fail(ErrorCode::kUnsupported, "--read-ceiling is for a decoder on the fused path");
  const std::vector<Bytes> pieces = MultipliedPieces(model->package());
  ThreadPool threads(setup.threads);
  const auto speed = [&](size_t streams, int readings) {
    const auto start = std::chrono::steady_clock::now();
    for (int reading = 0; reading < readings; ++reading) {
      threads.For(static_cast<int>(pieces.size()),
                  [&](int piece, int /*thread*/) { Touch(pieces[piece], streams); });
    }
    return readings /
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  speed(1, 1);
  std::map<double, size_t> streams_by_speed;
  for (const size_t streams : {1, 2, 4}) streams_by_speed[speed(streams, kReadings / 4)] = streams;
  // Measured afresh, since the best of several noisy figures is too high.
  return speed(streams_by_speed.rbegin()->second, kReadings);
}

}  // namespace hearth
