#include "converter/calibrate/matrix_sweep.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/calibrate/divergence.h"
#include "converter/calibrate/input_moments.h"
#include "converter/quantize/pack.h"
#include "engine/matmul/expert_bank.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// The texts' values are kept only where they are narrow enough for this, or as narrow as they get.
// Elsewhere, the nodes since the last such place are run again.
constexpr size_t kKeptValueBytes = 400 << 20;

// A node's inputs are gathered in as many rounds as this needs. Only experts need several.
constexpr size_t kMomentBytes = 400 << 20;

// A matrix is tried on the starts of a few texts.
constexpr size_t kProbes = 4;
constexpr size_t kProbeTokens = 64;

// Any change sets off the noise of the teacher's own rounding, which would hide one matrix's error.
// So that error is magnified. The divergence grows with its square.
constexpr float kMagnification = 4;

// Matrices that multiply the same rows.
struct Siblings {
  std::vector<int> inputs;  // Their places among the node's inputs.
  int columns;
};

class Sweep {
 public:
  Sweep(PackagePlan& plan, NodeRunner& runner, AtomicFile& scratch, ThreadPool& threads)
      : plan_(plan),
        teacher_(runner.model()),
        runner_(runner),
        scratch_(scratch),
        threads_(threads) {}

  Result<std::map<int, CalibratedMatrix>> Run(const Texts& texts,
                                              const std::function<void(double)>& progress) {
    size_t all_tokens = 0;
    for (const std::vector<TokenId>& tokens : texts) {
      texts_.push_back({tokens});
      all_tokens += tokens.size();
    }
    kept_floats_ = std::max(kKeptValueBytes / sizeof(float) / all_tokens, runner_.CarriedFloats());
    for (size_t index = 0; index < texts.size(); index += CeilDiv(texts.size(), kProbes)) {
      probes_.push_back(texts_[index]);
      probes_.back().tokens.resize(std::min(kProbeTokens, texts[index].size()));
      HEARTH_ASSIGN(expected_.emplace_back(), runner_.Logits(probes_.back()));
    }
    const int nodes = static_cast<int>(runner_.graph().nodes.size());
    for (node_ = 0; node_ < nodes; ++node_) {
      progress(static_cast<double>(node_) / nodes);
      const std::vector<Siblings> all = FindSiblings();
      for (auto first = all.begin(), end = first; first != all.end(); first = end) {
        size_t bytes = InputMoments::BytesFor(end++->columns);
        while (end != all.end() && (bytes += InputMoments::BytesFor(end->columns)) <= kMomentBytes)
          ++end;
        HEARTH_TRY(CalibrateRound({first, end}, /*is_last=*/end == all.end()));
      }
    }
    return std::move(matrices_);
  }

 private:
  const NodeInfo& node() const { return runner_.graph().nodes[node_]; }
  int TensorAt(int input) const {
    return node().Input(input) == kNone ? kNone
                                        : runner_.graph().values[node().inputs[input]].tensor;
  }

  // Of a matrix that several nodes read, only the first one's inputs count.
  std::vector<Siblings> FindSiblings() const {
    const bool has_experts = node().op == op::kExperts;
    if (!has_experts && node().op != op::kLinear) return {};
    const int parts = has_experts ? 2 + static_cast<int>(node().Int("gated", 1)) : 0;
    std::map<int, Siblings> by_input;
    for (int input = 0; input < std::ssize(node().inputs); ++input) {
      const int tensor = TensorAt(input);
      if (tensor == kNone || matrices_.contains(tensor)) continue;
      const TensorInfo& info = plan_.description().tensors[tensor];
      if (!CalibratedFormat(info)) continue;
      // An expert's last matrix has an input of its own.
      const int index = input - expert_input::kMatrices;
      Siblings& siblings =
          by_input[has_experts ? index / parts * 2 + (index % parts + 1) / parts : 0];
      siblings.inputs.push_back(input);
      siblings.columns = static_cast<int>(info.shape[1]);
    }
    std::vector<Siblings> all;
    all.reserve(by_input.size());
    for (auto& [input, siblings] : by_input) all.push_back(std::move(siblings));
    return all;
  }

  bool Fits(int node) const { return runner_.LiveFloats(node) <= kept_floats_; }

  Status CalibrateRound(std::span<const Siblings> round, bool is_last) {
    std::map<const std::byte*, InputMoments> moments;
    const auto data_of = [&](const Siblings& siblings) {
      return teacher_.package().Data(TensorAt(siblings.inputs[0]));
    };
    for (const Siblings& siblings : round)
      moments.try_emplace(data_of(siblings), siblings.columns, threads_);
    const auto watch = [&](const Weights& weights, const ProductInput& input) {
      const auto found = moments.find(weights.quantized ? weights.quantized->data : nullptr);
      if (found != moments.end()) found->second.Add(input);
    };
    const ProductWatcher watcher(watch);
    int kept = node_;
    while (kept > 0 && !Fits(kept)) --kept;
    const bool keeps_result = is_last && Fits(node_ + 1);
    for (TextState& text : texts_) {
      HEARTH_TRY(runner_.Advance(text, kept));
      TextState further = text;
      HEARTH_TRY(runner_.Advance(further, node_));
      HEARTH_TRY(runner_.Advance(further, node_ + 1, &watcher));
      if (keeps_result) text = std::move(further);
    }
    for (const Siblings& siblings : round) {
      const InputStatistics statistics = moments.at(data_of(siblings)).Finish();
      for (const int input : siblings.inputs) HEARTH_TRY(Quantize(input, statistics));
    }
    return {};
  }

  Status Quantize(int input, const InputStatistics& statistics) {
    TensorInfo info = plan_.description().tensors[TensorAt(input)];
    info.quantized = CalibratedFormat(info);
    HEARTH_ASSIGN(const Buffer bytes, Buffer::Allocate(info.bytes()));
    HEARTH_TRY(PackMatrix(*plan_.MatrixOf(TensorAt(input)), info.quantized, threads_,
                          {bytes.data(), bytes.size()}, 0, statistics));
    CalibratedMatrix& matrix = matrices_[TensorAt(input)] = {
        scratch_.size(), {statistics.squares.begin(), statistics.squares.end()}};
    if (node().op == op::kLinear && !info.quantized->residuals) {
      HEARTH_ASSIGN(matrix.divergence, TryAlone(info.AsWeights(bytes.data()), input));
    }
    return scratch_.Append({bytes.data(), bytes.size()});
  }

  // The mean divergence of the teacher with `weights` as the node's input `input`.
  Result<double> TryAlone(const Weights& weights, int input) {
    const KernelSet& kernels = SupportedKernelSets().front();
    const int x = node().inputs[0], y = node().outputs[input - 1];
    double total = 0, rows = 0;
    for (size_t index = 0; index < probes_.size(); ++index) {
      HEARTH_TRY(runner_.Advance(probes_[index], node_));
      TextState probe = probes_[index];
      const int64_t count = std::ssize(probe.tokens);
      std::vector<float> rounded(count * runner_.Stride(y));
      const ProductPart part{&weights, rounded.data(), runner_.Stride(y)};
      HEARTH_ASSIGN(const Buffer scratch,
                    Buffer::Allocate(ProductScratchBytes(kernels, {&part, 1}, count)));
      const float* rows_in = probe.values.at(x).data();
      const auto row_in = [&](int64_t row) { return rows_in + row * runner_.Stride(x); };
      Multiply({kernels, PoolLoop(threads_), scratch.data()}, {count, row_in}, {&part, 1});
      HEARTH_TRY(runner_.Advance(probe, node_ + 1));
      std::vector<float>& exact = probe.values[y];
      for (size_t at = 0; at < exact.size(); ++at)
        exact[at] += kMagnification * (rounded[at] - exact[at]);
      HEARTH_ASSIGN(const std::vector<float> logits, runner_.Logits(std::move(probe)));
      total += TotalDivergence(expected_[index], logits, teacher_.info().vocabulary_size, threads_);
      rows += static_cast<double>(count);
    }
    if (std::isnan(total)) return std::numeric_limits<double>::infinity();
    return total / rows / (kMagnification * kMagnification);
  }

  PackagePlan& plan_;
  const Model& teacher_;
  NodeRunner& runner_;
  AtomicFile& scratch_;
  ThreadPool& threads_;
  std::vector<TextState> texts_, probes_;
  size_t kept_floats_ = 0;                    // For each token.
  std::vector<std::vector<float>> expected_;  // The teacher's logits for each probe.
  int node_ = 0;
  std::map<int, CalibratedMatrix> matrices_;
};

}  // namespace

std::optional<QuantizedFormat> CalibratedFormat(const TensorInfo& tensor) {
  const std::optional<QuantizedFormat>& format = tensor.quantized;
  if (!format || format->float_activations || tensor.shape[1] < kRotatedBlockColumns ||
      !(format->rotated || format->residuals)) {
    return std::nullopt;
  }
  return QuantizedFormat::Rotated(4, format->residuals);
}

int64_t MostSweptTokens(const NodeRunner& teacher) {
  return static_cast<int64_t>(2 * kKeptValueBytes / sizeof(float) / teacher.CarriedFloats());
}

Result<std::map<int, CalibratedMatrix>> SweepMatrices(PackagePlan& plan, NodeRunner& teacher,
                                                      const Texts& texts, AtomicFile& scratch,
                                                      ThreadPool& threads,
                                                      const std::function<void(double)>& progress) {
  return Sweep(plan, teacher, scratch, threads).Run(texts, progress);
}

}  // namespace hearth
