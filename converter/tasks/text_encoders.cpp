#include "converter/tasks/text_encoders.h"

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
    const Shape shape = graph.values[id].shape.value_or(Shape());
    // A decoder that embeds may still ask for a KV cache, and gets an empty one.
    const bool fits =
        role == Role::kState
            ? shape.size() == 4 && shape[1] > 0 && shape[2] == kOpenDimension && shape[3] > 0
            : role != Role::kNamed && shape == Shape(2, kOpenDimension);
    if (!fits) return std::nullopt;
  }
  return std::ranges::count(roles, Role::kTokens) == 1 ? std::optional(roles) : std::nullopt;
}

std::optional<EmbeddingInfo> FindOutput(const Graph& graph, bool may_be_pooled) {
  for (const std::string_view name :
       {"sentence_embedding", "token_embeddings", "last_hidden_state", "hidden_states"}) {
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
                                     std::span<const EncodedText* const> texts,
                                     const OpContext& context) {
  HEARTH_ASSIGN(const auto outputs,
                RunGenericProgram(program, context, BatchInputs(program, texts)));
  const Tensor& output = outputs[info.output].tensor;
  const int64_t rows = IsPooledInGraph(info.pooling) ? 1 : std::ssize(texts[0]->tokens);
  const int64_t size = rows * (info.width + info.cut_width);
  HEARTH_REQUIRE(HeldAs(output.type()) == ElementType::kFloat32 && output.size() >= size,
                 "the graph gave {}", Describe(output));
  return std::vector(output.data<float>(), output.data<float>() + size);
}

// Runs a text alone, and padded beside a longer one. A graph may let padding in, as a convolution
// does, or take a statistic over the batch.
bool IsSameInABatch(const Graph& graph, const FoundEncoder& found, const CompileOptions& options) {
  // Float sums in another order stay far below this share of the largest element.
  constexpr float kTolerance = 1e-4f;
  constexpr int kShort = 3, kLong = 7;
  Result<GenericProgram> program = SourceProgram(graph, options.operators, options.context);
  if (!program) return false;
  for (size_t at = 0; at < found.roles.size(); ++at) program->inputs[at].role = found.roles[at];
  std::vector<TokenId> ids(kShort + kLong);
  for (int at = 0; at < std::ssize(ids); ++at)
    ids[at] = (at + 1) * found.text.vocabulary_size / (2 * std::ssize(ids));
  const EncodedText shorter{{ids.begin(), ids.begin() + kShort}},
      longer{{ids.begin() + kShort, ids.end()}};
  const EncodedText* const texts[] = {&shorter, &longer};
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
  info.prompts = config.prompts;
  info.pools_prompt = config.pools_prompt;
  info.strips_space = false;
  HEARTH_REQUIRE(info.pools_prompt || info.prompt.empty() || !in_graph,
                 "include_prompt false is not implemented for a graph that pools; pass --pooling "
                 "to pool its token_embeddings");
  HEARTH_REQUIRE(!in_graph || given.normalizes != false || !config.normalizes,
                 "--no-normalize cannot undo the graph's own normalizing; pass --pooling to pool "
                 "its token_embeddings");
  return {};
}

// Each fails only if the model was surely meant for its task, and otherwise sets `why_not`.
using Found = Result<std::optional<FoundEncoder>>;

Found FindEmbedder(const Graph& graph, std::vector<Role> roles, std::span<const Path> folders,
                   const EmbeddingOptions& given, std::string& why_not) {
  std::optional<EmbeddingInfo> info = FindOutput(graph, /*may_be_pooled=*/!given.pooling);
  if (!info) return std::nullopt;
  HEARTH_ASSIGN(const SentenceConfig config,
                ReadSentenceConfig(
                    folders, info->pooling == Pooling::kInGraph ? info->pooling : given.pooling));
  Result<std::optional<CompiledText>> text = CompileText(folders, config.tokenizer);
  const bool is_meant = config.has_modules || given.asks_to_embed();
  if (!text && is_meant) return Failure(text.error());
  if (!text || !*text) {
    why_not = text ? "there is no tokenizer.json" : text.error().message;
    return std::nullopt;
  }
  if (const Status applied = ApplySettings(config, given, *info); !applied) {
    // A decoder's hidden states have other uses than embedding.
    const bool may_be_graph = given.may_be_graph || std::ranges::count(roles, Role::kState) > 0;
    if (is_meant || !may_be_graph) return Failure(applied.error());
    why_not = applied.error().message;
    return std::nullopt;
  }
  return FoundEncoder{Task::kEmbed, std::move(*info), std::move(roles), std::move(**text)};
}

// The index of an output "logits" that has one number for each text, or kNone.
int FindScore(const Graph& graph) {
  const auto index = std::ranges::find(graph.output_names, "logits") - graph.output_names.begin();
  if (index == std::ssize(graph.outputs)) return kNone;
  const Shape shape = graph.values[graph.outputs[index]].shape.value_or(Shape());
  return shape.size() == 2 && shape[1] == 1 ? static_cast<int>(index) : kNone;
}

Result<FoundEncoder> DescribeReranker(const Graph& graph, std::vector<Role> roles,
                                      std::span<const Path> folders,
                                      const EmbeddingOptions& given) {
  HEARTH_ASSIGN(const SentenceConfig config, ReadCrossEncoderConfig(folders));
  HEARTH_ASSIGN(std::optional<CompiledText> text, CompileText(folders, config.tokenizer));
  HEARTH_REQUIRE(text.has_value(), "there is no tokenizer.json");
  HEARTH_REQUIRE(text->joins_pairs, "tokenizer.json has no template for a pair of texts");
  for (size_t at = 0; at < roles.size(); ++at) {
    if (roles[at] == Role::kZeros && !UsesOf(graph, graph.inputs[at]).keeps_logits)
      roles[at] = Role::kTypeIds;
  }
  EmbeddingInfo info{.output = FindScore(graph),
                     .width = 1,
                     .pooling = *config.pooling,
                     .max_tokens = given.max_tokens.value_or(*config.max_tokens),
                     .prompt = config.prompt,
                     .strips_space = false};
  return FoundEncoder{Task::kRerank, std::move(info), std::move(roles), std::move(*text)};
}

Found FindReranker(const Graph& graph, std::vector<Role> roles, std::span<const Path> folders,
                   const EmbeddingOptions& given, std::string& why_not) {
  HEARTH_REQUIRE(!given.pooling && !given.normalizes,
                 "--pooling and --normalize are for a model that embeds, and this one reranks");
  Result<FoundEncoder> found = DescribeReranker(graph, std::move(roles), folders, given);
  if (found) return std::move(*found);
  if (given.asks_to_embed()) return Failure(found.error());
  why_not = found.error().message;
  return std::nullopt;
}

}  // namespace

Found FindTextEncoder(const Graph& graph, std::span<const Path> folders,
                      const CompileOptions& options, Diagnostics& diagnostics,
                      std::string& why_not) {
  const EmbeddingOptions& given = options.embedding;
  if (given.graph_only) why_not = "it was converted with --pooling none";
  std::optional<std::vector<Role>> roles = TextRoles(graph);
  if (given.graph_only || !roles) return std::nullopt;
  const bool scores = FindScore(graph) != kNone;
  HEARTH_ASSIGN(
      std::optional<FoundEncoder> found,
      (scores ? FindReranker : FindEmbedder)(graph, std::move(*roles), folders, given, why_not));
  if (!found) {
    if (why_not.empty()) return std::nullopt;
    diagnostics.warnings.push_back(fmt::format("the package runs on tensors, but does not {}: {}",
                                               scores ? "rerank" : "embed text", why_not));
    return std::nullopt;
  }
  EmbeddingInfo& info = found->info;
  if (const int most = options.config.context_length.value_or(0); options.config.is_checkpoint) {
    HEARTH_REQUIRE(given.max_tokens.value_or(0) <= most,
                   "--max-tokens is more than the model's {} positions", most);
    info.max_tokens = std::min(info.max_tokens, most);
  }
  info.cuts_start = found->text.truncates_left;
  info.runs_alone =
      RoundsValues(graph) || (options.needs_weights && !IsSameInABatch(graph, *found, options));
  return found;
}

}  // namespace hearth
