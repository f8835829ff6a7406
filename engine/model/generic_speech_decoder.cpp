// A speech model's decoder on the generic path: one graph takes the first tokens, and another each
// later one.
//
// The second graph's past grows, or has a fixed number of slots. It then appends its token after
// the slots, so that its mask opens the filled ones and the last column.
#include <algorithm>
#include <map>

#include "engine/generic/generic_run.h"
#include "engine/generic/token_inputs.h"
#include "engine/model/speech_decoder.h"

namespace hearth {
namespace {

// Fits in float16.
constexpr float kHiddenScore = -65500;

template <class T, class Element>
Tensor TensorBy(Shape shape, const Element& element) {
  std::vector<T> elements(ElementCount(shape).value_or(0));
  for (int64_t at = 0; at < std::ssize(elements); ++at) elements[at] = element(at);
  return Tensor::Of(std::move(shape), std::move(elements));
}

class GenericSpeechDecoder final : public Decoder {
 public:
  GenericSpeechDecoder(const SpeechModel& model, Tensor encoder_output, OpContext context)
      : model_(model),
        encoder_output_(std::move(encoder_output)),
        context_(std::move(context)),
        slots_(SlotsOf(model.step->inputs, model.step->values)) {}

  DecoderLimits limits() const override {
    return {model_.generation.vocabulary_size, model_.generation.context_length, kSpeechStepRows,
            1};
  }
  SequenceLayout layout() const override { return {}; }

 private:
  Result<std::span<float>> Run(std::span<const StepEntry> entries) override {
    HEARTH_REQUIRE(entries.size() == 1, "a step takes one sequence");
    const StepEntry& entry = entries[0];
    // The sequence was rewound, and the pasts cannot be.
    if (entry.sequence->size() != position_) {
      position_ = 0;
      pasts_.clear();
      HEARTH_TRY(Feed(entry.sequence->tokens()));
    }
    HEARTH_TRY(Feed(entry.tokens));
    return entry.logit_rows > 0 ? logits_ : std::span<float>();
  }

  Status Feed(std::span<const TokenId> tokens) {
    while (!tokens.empty()) {
      const GenericProgram& graph = position_ == 0 ? *model_.first : *model_.step;
      const auto& shape = graph.values[ValueOf(graph.inputs, Role::kTokens)].shape;
      const int64_t fixed = shape && !shape->empty() ? shape->back() : kOpenDimension;
      // Padding comes after the tokens, where they cannot see it.
      const int64_t length = fixed > 0 ? fixed : position_ == 0 ? std::ssize(tokens) : 1;
      HEARTH_REQUIRE(position_ + length <= model_.generation.context_length,
                     "{} tokens do not fit the decoder's context", position_ + length);
      const auto taken = tokens.first(std::min<size_t>(length, tokens.size()));
      HEARTH_TRY(RunGraph(graph, taken, length));
      tokens = tokens.subspan(taken.size());
    }
    return {};
  }

  Tensor Mask(const ValueInfo& input, int64_t length) const {
    const bool slotted = slots_ && position_ > 0;
    const int64_t keys = slotted ? *slots_ + length : position_ + length;
    const auto sees = [&](int64_t query, int64_t key) {
      return key < position_ || (key >= keys - length && key <= keys - length + query);
    };
    if (!input.shape || input.shape->size() != 4) {
      return TensorBy<int64_t>({1, keys}, [&](int64_t key) { return sees(length - 1, key); });
    }
    const bool added = IsFloat(input.type);
    return TensorBy<float>({1, 1, length, keys}, [&](int64_t at) {
      return sees(at / keys, at % keys) ? (added ? 0.0f : 1.0f) : (added ? kHiddenScore : 0.0f);
    });
  }

  Result<Tensor> Past(const Port& port, const ValueInfo& input) const {
    if (const auto kept = pasts_.find(StateName(port.name)); kept != pasts_.end())
      return kept->second;
    HEARTH_REQUIRE(position_ == 0 && input.shape && input.shape->size() == 4,
                   "no output of the first decoder fills {}", port.name);
    Shape shape = *input.shape;
    std::ranges::replace(shape, kOpenDimension, 1);
    shape[2] = 0;
    return context_.memory.Allocate(input.type, shape);
  }

  // A graph of a fixed length gets the last token again for padding.
  Tensor TokenInput(Role role, const ValueInfo& input, std::span<const TokenId> tokens,
                    int64_t length) const {
    Shape shape(input.shape ? input.shape->size() : 2, 1);
    if (!shape.empty()) shape.back() = length;
    std::vector<TokenId> padded(tokens.begin(), tokens.end());
    padded.resize(length, tokens.back());
    std::vector<int64_t> elements(shape.empty() ? 1 : length);
    FillTokenInput(role, padded, position_, elements);
    return Tensor::Of(std::move(shape), std::move(elements));
  }

  Result<Tensor> Input(const Port& port, const ValueInfo& input, std::span<const TokenId> tokens,
                       int64_t length) const {
    switch (port.role) {
      case Role::kTokens:
      case Role::kPositions: return TokenInput(port.role, input, tokens, length);
      // It tells a merged decoder whether there is a past.
      case Role::kOnes:
        return TokenInput(position_ > 0 ? Role::kOnes : Role::kZeros, input, tokens, 1);
      case Role::kMask: return Mask(input, length);
      case Role::kEncoderOutput: return encoder_output_;
      case Role::kState: return Past(port, input);
      default: return Fail(ErrorCode::kUnsupported, "nothing is known to give {}", port.name);
    }
  }

  // `present` has the `length` new rows alone, all the slots, or the slots and then the new rows.
  Status Keep(std::string_view port, const Tensor& present, int64_t length) {
    if (position_ > 0 && IsCrossState(port)) return {};
    Tensor& past = pasts_[std::string(StateName(port))];
    if (!slots_ || IsCrossState(port) || present.dim(2) == *slots_) {
      past = present;
      return {};
    }
    const int64_t skipped = present.dim(2) - length;
    HEARTH_REQUIRE(skipped == 0 || skipped == *slots_,
                   "output {} has {} positions, and should have {}, {} or {}", port, present.dim(2),
                   length, *slots_, *slots_ + length);
    const Shape shape = {present.dim(0), present.dim(1), *slots_, present.dim(3)};
    if (!past.present()) {
      HEARTH_ASSIGN(past, context_.memory.Allocate(present.type(), shape));
      std::fill_n(past.data(), past.bytes(), std::byte{});
    }
    HEARTH_REQUIRE(past.shape() == shape && past.element_bytes() == present.element_bytes(),
                   "output {} does not fit its past", port);
    // The last position has no slot, and needs none.
    const int64_t rows = std::min<int64_t>(length, *slots_ - position_);
    const size_t row_bytes = present.dim(3) * present.element_bytes();
    for (int64_t head = 0; rows > 0 && head < shape[0] * shape[1]; ++head) {
      std::copy_n(present.data() + (head * present.dim(2) + skipped) * row_bytes, rows * row_bytes,
                  past.data() + (head * *slots_ + position_) * row_bytes);
    }
    return {};
  }

  Status RunGraph(const GenericProgram& graph, std::span<const TokenId> tokens, int64_t length) {
    std::vector<NamedTensor> inputs;
    for (const Port& port : graph.inputs) {
      if (!graph.read[port.value]) continue;
      HEARTH_ASSIGN(Tensor tensor, Input(port, graph.values[port.value], tokens, length));
      inputs.push_back({port.name, std::move(tensor)});
    }
    HEARTH_ASSIGN(const auto outputs, RunGenericProgram(graph, context_, inputs));
    const int64_t vocabulary = model_.generation.vocabulary_size;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto& [name, tensor] = outputs[index];
      const Role role = graph.outputs[index].role;
      if (role == Role::kState && tensor.rank() == 4) HEARTH_TRY(Keep(name, tensor, length));
      if (role != Role::kLogits) continue;
      HEARTH_REQUIRE(
          HeldAs(tensor.type()) == ElementType::kFloat32 && tensor.size() == length * vocabulary,
          "the decoder's logits are {}", Describe(tensor));
      const float* last = tensor.data<float>() + (std::ssize(tokens) - 1) * vocabulary;
      logits_.assign(last, last + vocabulary);
    }
    position_ += std::ssize(tokens);
    return {};
  }

  const SpeechModel& model_;
  const Tensor encoder_output_;
  const OpContext context_;
  const std::optional<int> slots_;
  std::map<std::string, Tensor, std::less<>> pasts_;
  std::vector<float> logits_;
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> CreateGenericSpeechDecoder(const SpeechModel& model, Tensor encoder_output,
                                                    const OpContext& context) {
  return std::make_unique<GenericSpeechDecoder>(model, std::move(encoder_output), context);
}

}  // namespace hearth
