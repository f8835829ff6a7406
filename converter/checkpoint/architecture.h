// What a family's config.json comes to: the sizes and the blocks of a decoder or an encoder.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "converter/checkpoint/rotary.h"
#include "engine/package/node_info.h"

namespace hearth::checkpoint {

// Llama 3.1 405B has 126 layers, and feed-forward blocks 53,248 wide.
inline constexpr int kMaxLayers = 256;
inline constexpr int kMaxWidth = 1 << 17;
// Of a table with a row for each position. A million positions of 64 rotary pairs fit.
inline constexpr int64_t kMaxTableElements = int64_t{1} << 26;

enum class ActivationKind { kSilu, kGelu, kTanhGelu, kQuickGelu, kRelu, kSquaredRelu };

// What mixes a layer's tokens.
enum class Mixer { kAttention, kGatedConvolution, kGatedDeltaNet };

struct Layer {
  Mixer mixer = Mixer::kAttention;
  int window = 0;  // 0 for attention over all earlier tokens.
  int rotary = 0;  // An index of Decoder::rotaries, or kNone.
};

// The names of a decoder's modules, where families differ. An empty name means no such module.
struct ModuleNames {
  std::string_view mixer_norm = "input_layernorm";
  std::string_view after_mixer_norm;
  std::string_view feed_forward_norm = "post_attention_layernorm";
  std::string_view after_feed_forward_norm;
  std::string_view final_norm = "norm";
  std::string_view query_norm;
  std::string_view key_norm;
  std::string_view attention_output = "o_proj";
  std::string_view gate = "mlp.gate_proj";
  std::string_view up = "mlp.up_proj";
  std::string_view down = "mlp.down_proj";
};

struct DeltaNetSizes {
  int key_heads = 0;
  int key_size = 0;
  int value_heads = 0;
  int value_size = 0;
};

// SigLIP's tower, and a connector that joins squares of patches.
struct VisionEncoder {
  int hidden = 0;
  int feed_forward = 0;
  int layers = 0;
  int heads = 0;
  int image_size = 0;
  int patch_size = 0;
  int merged_patches = 0;  // Along an edge of such a square.
  double epsilon = 0;
  ActivationKind activation = ActivationKind::kTanhGelu;
};

struct Decoder {
  int vocabulary = 0;
  int hidden = 0;
  int feed_forward = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;
  double epsilon = 0;
  bool tied = false;  // Whether the embeddings may stand in for a missing output head.
  ActivationKind activation = ActivationKind::kSilu;
  std::vector<Layer> layers;
  std::vector<Rotary> rotaries;
  ModuleNames names;

  bool qkv_bias = false;
  bool output_bias = false;
  bool feed_forward_bias = false;
  bool convolution_bias = false;
  bool packs_products = false;   // One matrix for Q, K and V, and one for gate and up.
  bool gates_attention = false;  // The query product also gives a gate for each head's output.
  float norm_offset = 0;         // Added to each norm's weight.
  std::optional<double> attention_scale;  // By default, 1 / sqrt(head_size).
  double embedding_scale = 1;
  double residual_scale = 1;
  double logit_divisor = 1;
  double logit_cap = 0;
  int taps = 0;  // Of each convolution.
  DeltaNetSizes delta_net;
  std::optional<VisionEncoder> vision;
};

struct Encoder {
  int vocabulary = 0;
  int hidden = 0;
  int feed_forward = 0;
  int layers = 0;
  int heads = 0;
  int positions = 0;
  int token_types = 0;
  double epsilon = 0;
  ActivationKind activation = ActivationKind::kGelu;
  // If set, positions start after this id, and a token with this id is not counted.
  std::optional<int> padding_id;
  std::string_view prefix;  // Of the tensors' names, in a checkpoint that also has a head.
  bool scores = false;  // It has a head that gives one number for a text, as a cross-encoder does.

  int most_tokens() const { return positions - (padding_id ? *padding_id + 1 : 0); }
};

// T5: an encoder and a decoder, with a learned bias for each bucket of distances.
struct TextToText {
  int vocabulary = 0;
  int hidden = 0;
  int feed_forward = 0;
  int layers = 0;
  int decoder_layers = 0;
  int heads = 0;
  int head_size = 0;
  int buckets = 0;
  int farthest = 0;  // All distances from this one on share the last bucket.
  double epsilon = 0;
  ActivationKind activation = ActivationKind::kRelu;
  bool gates = false;
  bool scales_output = false;
};

using Architecture = std::variant<Decoder, Encoder, TextToText>;

}  // namespace hearth::checkpoint
