// The defaults here are those of each family's configuration class in transformers.
#include "converter/checkpoint/families.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "converter/text/tokenizer_choice.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/partial_attention.h"
#include "engine/package/description.h"

namespace hearth::checkpoint {
namespace {

constexpr int kMaxVocabulary = kMaxDimension;

ActivationKind ReadActivation(Config& config, std::string_view key, std::string_view otherwise) {
  constexpr std::pair<std::string_view, ActivationKind> kActivations[] = {
      {"silu swish", ActivationKind::kSilu},
      {"gelu gelu_python", ActivationKind::kGelu},
      {"gelu_accurate gelu_fast gelu_new gelu_python_tanh gelu_pytorch_tanh",
       ActivationKind::kTanhGelu},
      {"quick_gelu", ActivationKind::kQuickGelu},
      {"relu", ActivationKind::kRelu},
      {"relu2", ActivationKind::kSquaredRelu}};
  const std::string name = config.Text(key, otherwise);
  for (const auto& [names, kind] : kActivations) {
    if (HasWord(names, name)) return kind;
  }
  config.Refuse(
      config.settings().NotImplemented(key, "Hearth has SiLU, GELU, ReLU and its square"));
  return ActivationKind::kSilu;
}

// `key` counts `heads` of `size` each, which must fall into `groups` of equal size.
void CheckHeads(Config& config, std::string_view key, int heads, int size, int groups) {
  if (size < 1 || size > kMaxHeadSize || heads * size > kMaxWidth) {
    config.Refuse(Fail(ErrorCode::kResourceExhausted,
                       "config.json: {} gives {} heads of size {}; the limits are 1 to {} for a "
                       "head, and {} for all",
                       key, heads, size, kMaxHeadSize, kMaxWidth));
  } else if (heads % groups != 0) {
    config.Refuse(Fail(ErrorCode::kBadFile,
                       "config.json: {} is {}, which is no multiple of the {} heads of keys", key,
                       heads, groups));
  }
}

struct DecoderDefaults {
  int vocabulary;
  int hidden;
  int feed_forward;
  int layers;
  int heads;
  int kv_heads;  // 0 for as many as `heads`.
  int context;
  int head_size = 0;  // 0 for hidden / heads.
  bool tied = false;
};

Decoder ReadSizes(Config& config, const DecoderDefaults& defaults) {
  Decoder model;
  model.vocabulary = config.Count("vocab_size", defaults.vocabulary, kMaxVocabulary);
  model.hidden = config.Count("hidden_size", defaults.hidden, kMaxWidth);
  model.feed_forward = config.Count("intermediate_size", defaults.feed_forward, kMaxWidth);
  model.layers.resize(config.Count("num_hidden_layers", defaults.layers, kMaxLayers));
  model.heads = config.Count("num_attention_heads", defaults.heads, kMaxHeads);
  const bool groups = defaults.kv_heads != 0 && !config.IsNull("num_key_value_heads");
  model.kv_heads =
      config.Count("num_key_value_heads", groups ? defaults.kv_heads : model.heads, kMaxHeads);
  model.head_size = config.Count(
      "head_dim", defaults.head_size != 0 ? defaults.head_size : model.hidden / model.heads,
      kMaxHeadSize);
  CheckHeads(config, "num_attention_heads", model.heads, model.head_size, model.kv_heads);
  model.context = config.Count("max_position_embeddings", defaults.context, kMaxContextLength);
  model.tied = config.Flag("tie_word_embeddings", defaults.tied);
  return model;
}

// The sizes, and the keys of the norm and the activation as Llama spells them.
Decoder ReadLikeLlama(Config& config, const DecoderDefaults& defaults, double epsilon = 1e-6) {
  Decoder model = ReadSizes(config, defaults);
  model.epsilon = config.Positive("rms_norm_eps", epsilon);
  model.activation = ReadActivation(config, "hidden_act", "silu");
  return model;
}

void ReadAttentionBias(Config& config, Decoder& model) {
  model.qkv_bias = model.output_bias = config.Flag("attention_bias", false);
}

void AddRotary(Config& parameters, const RotaryDefaults& defaults, Decoder& model) {
  model.rotaries.push_back(ReadRotary(parameters, defaults));
  model.context = std::max(model.context, model.rotaries.back().context);
}

// For a model with one rotary embedding. transformers 4 wrote `rope_theta` and `rope_scaling`, and
// transformers 5 writes `rope_parameters`. Returns the section that counts.
Config& ReadOnlyRotary(Config& config, Decoder& model, RotaryDefaults defaults) {
  defaults.head_size = model.head_size;
  defaults.context = model.context;
  defaults.theta = config.Positive("rope_theta", defaults.theta);
  if (defaults.fraction > 0)
    defaults.fraction = config.Positive("partial_rotary_factor", defaults.fraction);
  defaults.original_context = config.Count("original_max_position_embeddings",
                                           defaults.original_context, kMaxContextLength);
  const bool is_older = !config.Take("rope_scaling").empty();
  if (is_older) config.Ignore("rope_parameters");
  Config& parameters = config.Section(is_older ? "rope_scaling" : "rope_parameters");
  AddRotary(parameters, defaults, model);
  return parameters;
}

// Returns, for each layer, whether `layer_types` gives it the type `other` and not full attention.
// Without that key, `otherwise` decides.
std::vector<bool> ReadLayerTypes(Config& config, const Decoder& model, std::string_view other,
                                 const std::function<bool(int)>& otherwise) {
  const nlohmann::json& types = config.Take("layer_types");
  std::vector<bool> is_other(model.layers.size());
  if (!types.is_null() && (!types.is_array() || types.size() != is_other.size())) {
    config.RefuseValue("layer_types", fmt::format("a list of {} types", is_other.size()));
    return is_other;
  }
  for (int layer = 0; layer < std::ssize(is_other); ++layer) {
    is_other[layer] = types.is_null() ? otherwise(layer) : types[layer] != "full_attention";
    if (types.is_null() || !is_other[layer] || (!other.empty() && types[layer] == other)) continue;
    config.Refuse(config.settings().NotImplemented(
        "layer_types", fmt::format("layer {} is of a type that this family lacks", layer)));
  }
  return is_other;
}

void RequireFullAttention(Config& config, const Decoder& model) {
  ReadLayerTypes(config, model, "", [](int /*layer*/) { return false; });
}

// 0 for none.
int ReadWindow(Config& config, int otherwise) {
  return config.Count("sliding_window", config.IsNull("sliding_window") ? 0 : otherwise, INT32_MAX);
}

void ReadSlidingLayers(Config& config, Decoder& model, int window,
                       const std::function<bool(int)>& otherwise) {
  const std::vector<bool> slides = ReadLayerTypes(config, model, "sliding_attention", otherwise);
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    if (slides[layer]) model.layers[layer].window = window;
    if (!slides[layer] || window != 0) continue;
    config.Refuse(Fail(
        ErrorCode::kBadFile,
        "config.json: layer {} has sliding attention, but no sliding_window is in use", layer));
  }
}

void ReadMixers(Config& config, Decoder& model, std::string_view type, Mixer mixer,
                const std::function<bool(int)>& otherwise) {
  const std::vector<bool> is_other = ReadLayerTypes(config, model, type, otherwise);
  for (size_t layer = 0; layer < is_other.size(); ++layer) {
    if (is_other[layer]) model.layers[layer].mixer = mixer;
  }
}

// SmolLM2 is of this family.
Decoder Llama(Config& config) {
  Decoder model = ReadLikeLlama(config, {32000, 4096, 11008, 32, 32, 0, 2048});
  ReadAttentionBias(config, model);
  model.feed_forward_bias = config.Flag("mlp_bias", false);
  ReadOnlyRotary(config, model, {.theta = 1e4});
  RequireFullAttention(config, model);
  return model;
}

Decoder Granite(Config& config) {
  Decoder model = Llama(config);
  model.attention_scale = config.Positive("attention_multiplier", 1);
  model.embedding_scale = config.Positive("embedding_multiplier", 1);
  model.residual_scale = config.Positive("residual_multiplier", 1);
  model.logit_divisor = config.Positive("logits_scaling", 1);
  return model;
}

Decoder Mistral(Config& config) {
  Decoder model = ReadLikeLlama(config, {32000, 4096, 14336, 32, 32, 8, 131072});
  ReadOnlyRotary(config, model, {.theta = 1e4});
  const int window = ReadWindow(config, 4096);
  ReadSlidingLayers(config, model, window, [&](int /*layer*/) { return window != 0; });
  return model;
}

Decoder SmolLm3(Config& config) {
  Decoder model = ReadLikeLlama(config, {128256, 2048, 11008, 36, 16, 4, 32768, 0, true});
  ReadAttentionBias(config, model);
  model.feed_forward_bias = config.Flag("mlp_bias", false);
  ReadOnlyRotary(config, model, {.theta = 2e6});
  config.Skip("max_window_layers");
  const int interval = config.Count("no_rope_layer_interval", 4, INT32_MAX);
  // Despite its name, the list has a 1 for each layer that does have a rotary embedding.
  const nlohmann::json& turns = config.Take("no_rope_layers");
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    nlohmann::json given = turns.is_array() && layer < turns.size() ? turns[layer] : nullptr;
    if (turns.is_null()) given = (layer + 1) % interval != 0;
    if (given == 0 || given == false) {
      model.layers[layer].rotary = kNone;
    } else if (given != 1 && given != true) {
      config.RefuseValue("no_rope_layers", "a 0 or a 1 for each layer");
    }
  }
  const int window = ReadWindow(config, 0);
  const bool slides = config.Flag("use_sliding_window", false) && window != 0;
  ReadSlidingLayers(config, model, window,
                    [&](int layer) { return slides && model.layers[layer].rotary == kNone; });
  return model;
}

Decoder ReadLikeQwen(Config& config, int head_size) {
  Decoder model = ReadLikeLlama(config, {151936, 4096, 22016, 32, 32, 32, 32768, head_size});
  ReadOnlyRotary(config, model, {.theta = 1e4});
  config.Skip("sliding_window");
  const int window = config.Flag("use_sliding_window", false) ? ReadWindow(config, 4096) : 0;
  const int first = config.Count("max_window_layers", 28, INT32_MAX, 0);
  ReadSlidingLayers(config, model, window,
                    [&](int layer) { return window != 0 && layer >= first; });
  return model;
}

Decoder Qwen2(Config& config) {
  Decoder model = ReadLikeQwen(config, 0);
  model.qkv_bias = true;
  return model;
}

Decoder Qwen3(Config& config) {
  Decoder model = ReadLikeQwen(config, 128);
  ReadAttentionBias(config, model);
  model.names.query_norm = "q_norm";
  model.names.key_norm = "k_norm";
  return model;
}

Decoder Qwen35(Config& config) {
  Decoder model = ReadLikeLlama(config, {248320, 4096, 12288, 32, 16, 4, 32768, 256});
  ReadAttentionBias(config, model);
  model.names.query_norm = "q_norm";
  model.names.key_norm = "k_norm";
  model.norm_offset = 1;
  model.gates_attention = true;
  config.Require("attn_output_gate", true);
  if (config.Take("output_gate_type") != "silu") config.Require("output_gate_type", "swish");
  // A text token has the same position on all three axes, so their sections do not matter.
  ReadOnlyRotary(config, model, {.theta = 1e4, .fraction = 0.25})
      .Skip("mrope_interleaved mrope_section");
  const int interval = config.Count("full_attention_interval", 4, INT32_MAX);
  ReadMixers(config, model, "linear_attention", Mixer::kGatedDeltaNet,
             [&](int layer) { return (layer + 1) % interval != 0; });
  model.taps = config.Count("linear_conv_kernel_dim", 4, kMostTaps);
  DeltaNetSizes& sizes = model.delta_net;
  sizes.key_heads = config.Count("linear_num_key_heads", 16, kMaxHeads);
  sizes.key_size = config.Count("linear_key_head_dim", 128, kMaxHeadSize);
  sizes.value_heads = config.Count("linear_num_value_heads", 32, kMaxHeads);
  sizes.value_size = config.Count("linear_value_head_dim", 128, kMaxHeadSize);
  CheckHeads(config, "linear_num_value_heads", sizes.value_heads,
             std::max(sizes.key_size, sizes.value_size), sizes.key_heads);
  return model;
}

// transformers' model for text and images leaves the logits uncapped.
Decoder UncappedGemma3(Config& config) {
  Decoder model = ReadSizes(config, {262208, 2304, 9216, 26, 8, 4, 131072, 256, true});
  model.epsilon = config.Positive("rms_norm_eps", 1e-6);
  model.activation = ReadActivation(config, "hidden_activation", "gelu_pytorch_tanh");
  ReadAttentionBias(config, model);
  model.names = {.after_mixer_norm = "post_attention_layernorm",
                 .feed_forward_norm = "pre_feedforward_layernorm",
                 .after_feed_forward_norm = "post_feedforward_layernorm",
                 .query_norm = "q_norm",
                 .key_norm = "k_norm"};
  model.norm_offset = 1;
  model.embedding_scale = std::sqrt(model.hidden);
  model.attention_scale = 1 / std::sqrt(config.Positive("query_pre_attn_scalar", 256));
  config.Ignore("attn_logit_softcapping");
  config.Require("use_bidirectional_attention", false);
  const int pattern = config.Count("sliding_window_pattern", 6, INT32_MAX);
  ReadSlidingLayers(config, model, ReadWindow(config, 4096),
                    [&](int layer) { return (layer + 1) % pattern != 0; });

  Config& by_type = config.Section("rope_parameters");
  const nlohmann::json& scaling = config.Take("rope_scaling");
  if (!scaling.is_null() && !scaling.is_object()) config.RefuseValue("rope_scaling", "an object");
  AddRotary(by_type.Section("full_attention", scaling),
            {model.head_size, model.context, config.Positive("rope_theta", 1e6)}, model);
  AddRotary(by_type.Section("sliding_attention"),
            {model.head_size, model.context, config.Positive("rope_local_base_freq", 1e4)}, model);
  for (Layer& layer : model.layers) layer.rotary = layer.window != 0 ? 1 : 0;
  return model;
}

Decoder Gemma3(Config& config) {
  Decoder model = UncappedGemma3(config);
  model.logit_cap = config.Positive("final_logit_softcapping", 0);
  return model;
}

// Phi-4-mini is of this family.
Decoder Phi3(Config& config) {
  Decoder model = ReadLikeLlama(config, {32064, 3072, 8192, 32, 32, 0, 4096}, 1e-5);
  model.packs_products = true;
  ReadOnlyRotary(
      config, model,
      {.theta = 1e4, .fraction = 1, .original_context = 4096, .is_always_longrope = true});
  const int window = ReadWindow(config, 0);
  for (Layer& layer : model.layers) layer.window = window;
  config.Require("full_attn_mod", 1);
  config.Require("interpolate_factor", 1);
  return model;
}

int Lfm2FeedForward(Config& config, int stated) {
  int width = config.Count("block_ff_dim", stated, kMaxWidth);
  const double multiplier = config.Positive("block_ffn_dim_multiplier", 1);
  const int multiple = config.Count("block_multiple_of", 256, kMaxWidth);
  if (!config.Flag("block_auto_adjust_ff_dim", true)) return width;
  width = 2 * width / 3;
  double adjusted = width;
  if (!config.IsNull("block_ffn_dim_multiplier"))
    adjusted = std::ceil(std::floor(multiplier * width) / multiple) * multiple;
  if (adjusted >= 1 && adjusted <= kMaxWidth) return static_cast<int>(adjusted);
  config.Refuse(
      Fail(ErrorCode::kResourceExhausted,
           "config.json: block_auto_adjust_ff_dim gives a width of {}; the limit is 1 to {}",
           adjusted, kMaxWidth));
  return stated;
}

Decoder Lfm2(Config& config) {
  Decoder model = ReadSizes(config, {65536, 2560, 12288, 32, 32, 8, 128000, 0, true});
  model.feed_forward = Lfm2FeedForward(config, model.feed_forward);
  model.tied = config.Flag("tie_embedding", model.tied);
  model.epsilon = config.Positive("norm_eps", 1e-5);
  model.names = {.mixer_norm = "operator_norm",
                 .feed_forward_norm = "ffn_norm",
                 .final_norm = "embedding_norm",
                 .query_norm = "q_layernorm",
                 .key_norm = "k_layernorm",
                 .attention_output = "out_proj",
                 .gate = "feed_forward.w1",
                 .up = "feed_forward.w3",
                 .down = "feed_forward.w2"};
  model.convolution_bias = config.Flag("conv_bias", false);
  model.taps = config.Count("conv_L_cache", 3, kMostTaps);
  ReadOnlyRotary(config, model, {.theta = 1e6});
  const nlohmann::json& attends = config.Take("full_attn_idxs");
  if (!attends.is_null() && !attends.is_array()) config.RefuseValue("full_attn_idxs", "a list");
  ReadMixers(config, model, "conv", Mixer::kGatedConvolution, [&](int layer) {
    return !attends.is_null() && std::find(attends.begin(), attends.end(), layer) == attends.end();
  });
  // Published files repeat some settings under the names of Liquid's own training code.
  config.Skip("block__name_mlp block_dim block_norm_eps conv_dim conv_dim_out num_heads");
  for (const char* key : {"default_theta", "theta"}) config.Require(key, model.rotaries[0].theta);
  config.Require("block_use_swiglu", true);
  config.Require("use_pos_enc", true);
  return model;
}

// The language model of a checkpoint that also reads images.
Decoder TextPart(Config& config, Decoder (*describe)(Config&), bool tied) {
  Config& text = config.Section("text_config");
  Decoder model = describe(text);
  model.tied = config.Flag("tie_word_embeddings", tied) || model.tied;
  text.Ignore("final_logit_softcapping");
  // Some tools copy these up from the text model.
  config.Skip("hidden_size vocab_size");
  return model;
}

// Published files have keys of the training code, which transformers does not read.
Decoder LlamaOfIdefics(Config& config) {
  config.Require("model_type", "llama");
  config.Skip("neftune_noise_alpha perceiver_config pixel_shuffle_factor");
  for (const char* key : {"qk_layer_norms", "use_resampler"}) config.Require(key, false);
  return Llama(config);
}

// SmolVLM is of this family.
Decoder Idefics3(Config& config) {
  constexpr int kMaxImageSize = 2048;
  Decoder model = TextPart(config, LlamaOfIdefics, /*tied=*/false);
  Config& tower = config.Section("vision_config");
  VisionEncoder& vision = model.vision.emplace();
  vision.hidden = tower.Count("hidden_size", 1152, kMaxWidth);
  vision.feed_forward = tower.Count("intermediate_size", 3072, kMaxWidth);
  vision.layers = tower.Count("num_hidden_layers", 12, kMaxLayers);
  vision.heads = tower.Count("num_attention_heads", 16, kMaxHeads);
  vision.image_size = tower.Count("image_size", 224, kMaxImageSize);
  vision.patch_size = tower.Count("patch_size", 32, kMaxImageSize);
  vision.merged_patches = config.Count("scale_factor", 2, kMaxImageSize);
  vision.epsilon = tower.Positive("layer_norm_eps", 1e-6);
  vision.activation = ReadActivation(tower, "hidden_act", "gelu_pytorch_tanh");
  tower.Require("num_channels", 3);
  tower.Skip("size tie_word_embeddings use_base_siglip");
  const int64_t edge = vision.image_size / vision.patch_size, merged = vision.merged_patches;
  if (vision.hidden % vision.heads != 0)
    tower.RefuseValue("num_attention_heads", "a divisor of hidden_size");
  if (edge == 0 || edge * edge * vision.hidden > kMaxTableElements)
    tower.RefuseValue("patch_size", "at most image_size, and not a tiny part of it");
  if (edge % merged != 0 || merged * merged * vision.hidden > kMaxWidth)
    config.RefuseValue("scale_factor", "a small divisor of the patches along an edge");
  return model;
}

TextToText T5(Config& config) {
  constexpr int kMostBuckets = 1024, kMostDistance = 4096;
  TextToText model;
  model.vocabulary = config.Count("vocab_size", 32128, kMaxVocabulary);
  model.hidden = config.Count("d_model", 512, kMaxWidth);
  model.feed_forward = config.Count("d_ff", 2048, kMaxWidth);
  model.layers = config.Count("num_layers", 6, kMaxLayers);
  model.decoder_layers = config.Count("num_decoder_layers", model.layers, kMaxLayers);
  model.heads = config.Count("num_heads", 8, kMaxHeads);
  model.head_size = config.Count("d_kv", 64, kMaxHeadSize);
  CheckHeads(config, "num_heads", model.heads, model.head_size, model.heads);
  model.buckets = config.Count("relative_attention_num_buckets", 32, kMostBuckets, 4);
  model.farthest = config.Count("relative_attention_max_distance", 128, kMostDistance);
  if (model.farthest <= model.buckets / 2)
    config.RefuseValue("relative_attention_max_distance", "more than half of the buckets");
  model.epsilon = config.Positive("layer_norm_epsilon", 1e-6);
  const std::string block = config.Text("feed_forward_proj", "relu");
  model.gates = config.Flag("is_gated_act", block.starts_with("gated-"));
  model.activation =
      ReadActivation(config, "dense_act_fn",
                     block == "gated-gelu" ? "gelu_new" : block.substr(block.find('-') + 1));
  model.scales_output =
      config.Flag("scale_decoder_outputs", config.Flag("tie_word_embeddings", true));
  config.Require("is_encoder_decoder", true);
  config.Skip("n_positions");
  return model;
}

Encoder ReadLikeBert(Config& config, int vocabulary, std::string_view prefix) {
  Encoder model{.prefix = prefix};
  model.vocabulary = config.Count("vocab_size", vocabulary, kMaxVocabulary);
  model.hidden = config.Count("hidden_size", 768, kMaxWidth);
  model.feed_forward = config.Count("intermediate_size", 3072, kMaxWidth);
  model.layers = config.Count("num_hidden_layers", 12, kMaxLayers);
  model.heads = config.Count("num_attention_heads", 12, kMaxHeads);
  if (model.hidden % model.heads != 0)
    config.RefuseValue("num_attention_heads", "a divisor of hidden_size");
  // The converter reads these two tables whole, even in a check.
  const int most_rows = static_cast<int>(kMaxTableElements / model.hidden);
  model.positions =
      config.Count("max_position_embeddings", 512, std::min(most_rows, kMaxContextLength));
  model.token_types = config.Count("type_vocab_size", 2, std::min(most_rows, kMaxVocabulary));
  model.epsilon = config.Positive("layer_norm_eps", 1e-12);
  model.activation = ReadActivation(config, "hidden_act", "gelu");
  config.Require("position_embedding_type", "absolute");
  config.Require("directionality", "bidi");
  config.Require("embedding_size", model.hidden);
  config.Require("is_causal", false);
  config.Skip("sbert_ce_default_activation_function tie_word_embeddings");
  return model;
}

Encoder Roberta(Config& config, int vocabulary) {
  Encoder model = ReadLikeBert(config, vocabulary, "roberta.");
  model.padding_id = config.Count("pad_token_id", 1, kMaxVocabulary, 0);
  if (model.most_tokens() < 1)
    config.RefuseValue("max_position_embeddings", "more than pad_token_id + 1");
  return model;
}

}  // namespace

std::optional<Architecture> DescribeFamily(std::string_view model_type, Config& config) {
  if (model_type == "bert") return ReadLikeBert(config, 30522, "bert.");
  if (model_type == "gemma3") return TextPart(config, UncappedGemma3, /*tied=*/true);
  if (model_type == "gemma3_text") return Gemma3(config);
  if (model_type == "granite") return Granite(config);
  if (model_type == "idefics3" || model_type == "smolvlm") return Idefics3(config);
  if (model_type == "lfm2") return Lfm2(config);
  if (model_type == "llama") return Llama(config);
  if (model_type == "mistral" || model_type == "ministral") return Mistral(config);
  if (model_type == "phi3") return Phi3(config);
  if (model_type == "qwen2") return Qwen2(config);
  if (model_type == "qwen3") return Qwen3(config);
  if (model_type == "qwen3_5") return TextPart(config, Qwen35, /*tied=*/false);
  if (model_type == "qwen3_5_text") return Qwen35(config);
  if (model_type == "roberta") return Roberta(config, 50265);
  if (model_type == "smollm3") return SmolLm3(config);
  if (model_type == "t5") return T5(config);
  if (model_type == "xlm-roberta") return Roberta(config, 30522);
  return std::nullopt;
}

}  // namespace hearth::checkpoint
