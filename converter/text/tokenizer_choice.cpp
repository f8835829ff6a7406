#include "converter/text/tokenizer_choice.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth {
namespace {

struct Registered {
  std::string_view name;  // Of the class. Empty takes the file as it is, whatever class is named.
  std::string_view model_types;
};

// The class that transformers registers for a model_type. A test compares these with its own.
constexpr Registered kRegistered[] = {
    {"",
     "EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 "
     "ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image "
     "glmasr got_ocr2 gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid "
     "granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder "
     "jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr "
     "minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 "
     "mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron "
     "nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl "
     "pegasus_x persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm "
     "step3_vl umt5 vipllava voxtral voxtral_realtime xlm-roberta-xl"},
    {"Bert",
     "align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git "
     "grounding-dino layoutlm megatron-bert mm-grounding-dino nezha nomic_bert qdqbert realm "
     "retribert squeezebert tvp vilt visual_bert"},
    {"Lxmert", "lxmert"},
    {"MobileBert", "mobilebert"},
    {"DPRQuestionEncoder", "dpr"},
    {"MPNet", "mpnet"},
    {"GPT2",
     "blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip "
     "instructblipvideo jais2 opt phi starcoder2"},
    {"Whisper", "whisper"},
    {"Roberta",
     "bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta "
     "roberta-prelayernorm"},
    {"XLMRoberta", "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod"},
    {"Bart", "florence2"},
    {"LED", "led"},
    {"Mvp", "mvp"},
    {"Deberta", "deberta"},
    {"GPTNeoX", "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm"},
    {"Cohere", "aya_vision cohere cohere2"},
    {"Qwen2",
     "audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl "
     "lighton_ocr llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 "
     "qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe "
     "qwen3_next qwen3_omni_moe qwen3_vl qwen3_vl_moe vibevoice"},
    {"Qwen3_5",
     "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe "
     "qwen4_moe_text qwen4_text"},
    {"Llama", "idefics idefics2"},
    {"CodeLlama", "code_llama"},
    {"Gemma",
     "diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma "
     "shieldgemma2 t5gemma zaya"},
    {"Ergo", "ergo"}};

// These models' published files name a wrong class, so the registered class takes precedence.
constexpr std::string_view kMisnamed =
    "hyperclovax_vision_v2 qwen2 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp";

std::string ShortName(std::string name) {
  for (const std::string_view suffix : {"Fast", "Tokenizer"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return HasWord("Bloom MistralCommonBackend Parakeet PreTrained PythonBackend TokenizersBackend",
                 name)
             ? ""
             : name;
}

bool IsByteLevel(const nlohmann::json& tokenizer) {
  return std::ranges::any_of(std::array{"normalizer", "pre_tokenizer", "post_processor", "decoder"},
                             [&](const char* stage) {
                               return Field(tokenizer, stage).dump().find(R"("ByteLevel")") !=
                                      std::string::npos;
                             });
}

}  // namespace

bool HasWord(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

Result<std::string> ChooseTokenizerClass(const Settings& config, const Settings& model,
                                         const nlohmann::json& tokenizer) {
  HEARTH_ASSIGN(const std::string type, model.Text("model_type", ""));
  HEARTH_ASSIGN(const std::string in_model, model.Text("tokenizer_class", ""));
  HEARTH_ASSIGN(const std::string named, config.Text("tokenizer_class", in_model));
  const Registered* registered = std::ranges::find_if(
      kRegistered, [&](const Registered& each) { return HasWord(each.model_types, type); });
  const bool is_registered = registered != std::end(kRegistered);
  if (named.empty()) return std::string(is_registered ? registered->name : "");
  std::string name = ShortName(named);
  if (!config["auto_map"].is_null()) return name;
  if (is_registered && (registered->name.empty() || HasWord(kMisnamed, type)))
    return std::string(registered->name);
  // Some byte-level tokenizers name Llama's class, which would spoil them.
  return name == "Llama" && IsByteLevel(tokenizer) ? "" : name;
}

}  // namespace hearth
