#include "converter/tasks/embedding.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/source_program.h"
#include "converter/text/sentence_config.h"
#include "engine/tasks/embed/embedder.h"

namespace hearth {
namespace {

std::optional<std::vector<Role>> TextRoles(const Graph& graph) {
  std::vector<Role> roles;
  for (const ValueId id : graph.inputs) {
    const Role role = roles.emplace_back(RoleOf(graph, id));
    if (graph.values[id].shape != Shape(2, kOpenDimension) || role == Role::kNamed ||
        role == Role::kState)
      return std::nullopt;
  }
  return std::ranges::count(roles, Role::kTokens) == 1 ? std::optional(roles) : std::nullopt;
}

std::optional<EmbeddingInfo> FindOutput(const Graph& graph, bool may_be_pooled) {
  for (const std::string_view name :
       {"sentence_embedding", "token_embeddings", "last_hidden_state"}) {
    const auto index = std::ranges::find(graph.output_names, name) - graph.output_names.begin();
    if (index == std::ssize(graph.outputs)) continue;
    const Shape shape = graph.values[graph.outputs[index]].shape.value_or(Shape());
    const bool pooled = name == "sentence_embedding";
    if (pooled && !may_be_pooled) continue;
    if (shape.size() != (pooled ? 2 : 3) || shape.back() > kMaxDimension) continue;
    return EmbeddingInfo{.output = static_cast<int>(index),
                         .width = static_cast<int>(shape.back()),
                         .pooling = pooled ? Pooling::kInGraph : Pooling::kMean};
  }
  return std::nullopt;
}

// The rows of the first of `texts`, which are run as one batch.
Result<std::vector<float>> FirstRows(const GenericProgram& program, const EmbeddingInfo& info,
                                     std::span<const std::span<const TokenId>> texts,
                                     const OpContext& context) {
  HEARTH_ASSIGN(const auto outputs,
                RunGenericProgram(program, context, BatchInputs(program.inputs, texts)));
  const Tensor& output = outputs[info.output].tensor;
  const int64_t rows = info.pooling == Pooling::kInGraph ? 1 : std::ssize(texts[0]);
  const int64_t size = rows * (info.width + info.cut_width);
  HEARTH_REQUIRE(HeldAs(output.type()) == ElementType::kFloat32 && output.size() >= size,
                 "the graph gave {}", Describe(output));
  return std::vector(output.data<float>(), output.data<float>() + size);
}

// Runs a text alone, and padded beside a longer one. A graph may let padding in, as a convolution
// does, or take a statistic over the batch.
bool IsSameInABatch(const Graph& graph, const FoundEmbedding& found,
                    const CompileOptions& options) {
  // Float sums in another order stay far below this share of the largest element.
  constexpr float kTolerance = 1e-4f;
  constexpr int kShort = 3, kLong = 7;
  Result<GenericProgram> program = SourceProgram(graph, options.operators, options.context);
  if (!program) return false;
  for (size_t at = 0; at < found.roles.size(); ++at) program->inputs[at].role = found.roles[at];
  std::vector<TokenId> ids(kShort + kLong);
  for (int at = 0; at < std::ssize(ids); ++at)
    ids[at] = (at + 1) * found.text.vocabulary_size / (2 * std::ssize(ids));
  const std::span<const TokenId> texts[] = {std::span(ids).first(kShort),
                                            std::span(ids).last(kLong)};
  const auto alone = FirstRows(*program, found.info, std::span(texts).first(1), options.context);
  const auto together = FirstRows(*program, found.info, texts, options.context);
  if (!alone || !together) return false;
  float largest = 0;
  for (const float value : *alone) largest = std::max(largest, std::abs(value));
  return std::ranges::equal(
      *alone, *together, [&](float a, float b) { return std::abs(a - b) <= kTolerance * largest; });
}

Failure AskForFlags(bool has_pooling, bool has_length) {
  return Fail(ErrorCode::kInvalidArgument,
              "the model's files do not say how it embeds a text. Put the original's modules.json, "
              "pooling folder and "
              "sentence_bert_config.json beside it, or pass {}{}{}. To run it only as a graph, "
              "pass --pooling none",
              has_pooling ? "" : "--pooling (such as mean, cls or lasttoken)",
              has_pooling || has_length ? "" : " and ",
              has_length ? "" : "--max-tokens (the original's max_seq_length)");
}

Status ApplySettings(const SentenceConfig& config, const EmbeddingOptions& given,
                     EmbeddingInfo& info) {
  const std::optional<int> max_tokens = given.max_tokens ? given.max_tokens : config.max_tokens;
  if (!config.pooling || !max_tokens)
    return AskForFlags(config.pooling.has_value(), max_tokens.has_value());
  info.pooling = *config.pooling;
  info.max_tokens = *max_tokens;
  const bool in_graph = info.pooling == Pooling::kInGraph;
  info.normalizes = given.normalizes.value_or(config.has_modules ? config.normalizes : !in_graph);
  if (config.truncate_dim > 0) info.cut_width = std::max(0, info.width - config.truncate_dim);
  info.width -= info.cut_width;
  info.prompt = config.prompt;
  info.pools_prompt = config.pools_prompt || config.prompt.empty();
  info.strips_space = false;
  HEARTH_REQUIRE(info.pools_prompt || !in_graph,
                 "include_prompt false is not implemented for a graph that pools; pass --pooling "
                 "to pool its token_embeddings");
  HEARTH_REQUIRE(!in_graph || given.normalizes != false || !config.normalizes,
                 "--no-normalize cannot undo the graph's own normalizing; pass --pooling to pool "
                 "its token_embeddings");
  return {};
}

}  // namespace

Result<std::optional<FoundEmbedding>> FindEmbedding(const Graph& graph,
                                                    std::span<const Path> folders,
                                                    const CompileOptions& options,
                                                    Diagnostics& diagnostics) {
  const EmbeddingOptions& given = options.embedding;
  std::optional<EmbeddingInfo> info = FindOutput(graph, /*may_be_pooled=*/!given.pooling);
  std::optional<std::vector<Role>> roles = info ? TextRoles(graph) : std::nullopt;
  if (given.graph_only || !info || !roles) return std::nullopt;
  HEARTH_ASSIGN(const SentenceConfig config,
                ReadSentenceConfig(
                    folders, info->pooling == Pooling::kInGraph ? info->pooling : given.pooling));
  Result<std::optional<CompiledText>> text = CompileText(folders, config.tokenizer);
  const bool is_meant = config.has_modules || given.asks_to_embed();
  const auto only_a_graph = [&](const std::string& cause) {
    diagnostics.warnings.push_back("the package runs on tensors, but does not embed text: " +
                                   cause);
    return std::nullopt;
  };
  if (!text && is_meant) return Failure(text.error());
  if (!text || !*text)
    return only_a_graph(text ? "there is no tokenizer.json" : text.error().message);
  if (const Status applied = ApplySettings(config, given, *info); !applied) {
    if (is_meant || !given.may_be_graph) return Failure(applied.error());
    return only_a_graph(applied.error().message);
  }
  if (const int most = options.config.context_length.value_or(0); options.config.is_checkpoint) {
    HEARTH_REQUIRE(given.max_tokens.value_or(0) <= most,
                   "--max-tokens is more than the model's {} positions", most);
    info->max_tokens = std::min(info->max_tokens, most);
  }
  FoundEmbedding found{std::move(*info), std::move(*roles), std::move(**text)};
  found.info.cuts_start = found.text.truncates_left;
  found.info.runs_alone =
      RoundsValues(graph) || (options.needs_weights && !IsSameInABatch(graph, found, options));
  return found;
}

}  // namespace hearth
