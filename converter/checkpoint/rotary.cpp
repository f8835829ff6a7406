#include "converter/checkpoint/rotary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "converter/checkpoint/architecture.h"
#include "converter/checkpoint/config.h"
#include "engine/package/description.h"

namespace hearth::checkpoint {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double YarnAmplitude(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

class RotaryReader {
 public:
  RotaryReader(Config& parameters, const RotaryDefaults& defaults)
      : parameters_(parameters), defaults_(defaults) {}

  Rotary Read() && {
    const std::string_view key = parameters_.Has("rope_type") ? "rope_type" : "type";
    const std::string type = parameters_.Text(key, "default");
    parameters_.Skip("type");
    ReadUnscaled();
    if (type == "longrope" || (defaults_.is_always_longrope && (type == "su" || type == "yarn"))) {
      ScaleLongRope();
    } else if (type == "linear") {
      const auto factor = static_cast<float>(parameters_.Positive("factor"));
      for (float& frequency : rotary_.frequencies) frequency /= factor;
    } else if (type == "llama3") {
      ScaleLlama3();
    } else if (type == "yarn") {
      ScaleYarn();
    } else if (type != "default") {
      parameters_.Refuse(parameters_.settings().NotImplemented(
          key, "Hearth has default, linear, llama3, yarn and longrope"));
    }
    CheckTables();
    return std::move(rotary_);
  }

 private:
  // Rounded to float32 at the same points as in transformers, since a position multiplies the
  // error.
  void ReadUnscaled() {
    rotary_.context = defaults_.context;
    rotary_.theta = parameters_.Positive("rope_theta", defaults_.theta);
    double fraction = 1;
    if (defaults_.fraction > 0)
      fraction = parameters_.Positive("partial_rotary_factor", defaults_.fraction);
    turned_ = static_cast<int>(defaults_.head_size * std::min(fraction, 2.0));
    if (turned_ < 1 || turned_ + turned_ % 2 > defaults_.head_size) {
      parameters_.Refuse(Fail(ErrorCode::kUnsupported,
                              "config.json: with a head_dim of {} and a partial_rotary_factor of "
                              "{}, the rotary embedding cannot turn pairs",
                              defaults_.head_size, fraction));
      turned_ = 2;
    }
    for (int index = 0; index < turned_; index += 2) {
      const double exponent = static_cast<float>(index) / static_cast<float>(turned_);
      const double base = static_cast<float>(rotary_.theta);
      rotary_.frequencies.push_back(1 / static_cast<float>(std::pow(base, exponent)));
    }
  }

  int OriginalContext() {
    const int own =
        parameters_.Count("original_max_position_embeddings", defaults_.context, kMaxContextLength);
    return defaults_.original_context != 0 ? defaults_.original_context : own;
  }

  // `share` of the frequency is kept, and the rest is divided by `factor`.
  static void Blend(float& frequency, double factor, double share) {
    share = std::clamp(share, 0.0, 1.0);
    frequency = static_cast<float>(frequency * (share + (1 - share) / factor));
  }

  void ScaleLlama3() {
    const double factor = parameters_.Positive("factor");
    const double low = parameters_.Positive("low_freq_factor");
    const double high = parameters_.Positive("high_freq_factor");
    if (high < low) parameters_.RefuseValue("high_freq_factor", "at least low_freq_factor");
    const int original = OriginalContext();
    for (float& frequency : rotary_.frequencies) {
      const double turns = original * static_cast<double>(frequency) / kTurn;
      Blend(frequency, factor, (turns - low) / (high - low));
    }
  }

  // In Python, a zero counts as absent.
  double NonZero(std::string_view key, double otherwise) {
    return parameters_.Take(key) == 0 ? otherwise : parameters_.Positive(key, otherwise);
  }

  void ScaleYarn() {
    const double original = OriginalContext();
    const double factor = parameters_.Positive("factor", defaults_.context / original);
    const double weight = NonZero("mscale", 0), all_weight = NonZero("mscale_all_dim", 0);
    rotary_.amplitude = static_cast<float>(parameters_.Positive(
        "attention_factor", weight > 0 && all_weight > 0
                                ? YarnAmplitude(factor, weight) / YarnAmplitude(factor, all_weight)
                                : YarnAmplitude(factor, 1)));
    const auto pair_that_makes = [&](double turns) {
      return turned_ * std::log(original / (turns * kTurn)) / (2 * std::log(rotary_.theta));
    };
    double first = pair_that_makes(NonZero("beta_fast", 32));
    double last = pair_that_makes(NonZero("beta_slow", 1));
    if (parameters_.Flag("truncate", true)) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, turned_ - 1.0);
    if (first == last) last += 0.001;
    for (int pair = 0; pair < std::ssize(rotary_.frequencies); ++pair)
      Blend(rotary_.frequencies[pair], factor, 1 - (pair - first) / (last - first));
    // Model cards tell users to add YaRN, and to leave max_position_embeddings as it is.
    rotary_.context = static_cast<int>(
        std::clamp<double>(factor * original, defaults_.context, kMaxContextLength));
  }

  std::vector<float> DividedBy(std::string_view key) {
    std::vector<float> frequencies = rotary_.frequencies;
    const nlohmann::json& factors = parameters_.Take(key);
    const auto is_factor = [](const nlohmann::json& factor) {
      return factor.is_number() && factor > 0 && factor < 1e30;
    };
    if (!factors.is_array() || factors.size() != frequencies.size() ||
        !std::all_of(factors.begin(), factors.end(), is_factor)) {
      parameters_.RefuseValue(key, fmt::format("{} positive numbers", frequencies.size()));
      return frequencies;
    }
    for (size_t pair = 0; pair < factors.size(); ++pair)
      frequencies[pair] /= factors[pair].get<float>();
    return frequencies;
  }

  void ScaleLongRope() {
    rotary_.short_length = OriginalContext();
    const double original = rotary_.short_length;
    const double factor = parameters_.Positive("factor", defaults_.context / original);
    rotary_.amplitude = static_cast<float>(parameters_.Positive(
        "attention_factor",
        factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original))));
    rotary_.long_frequencies = DividedBy("long_factor");
    rotary_.frequencies = DividedBy("short_factor");
  }

  void CheckTables() {
    const auto is_usable = [&](float value) {
      return std::isfinite(value * static_cast<float>(rotary_.context));
    };
    if (!is_usable(rotary_.amplitude) || !std::ranges::all_of(rotary_.frequencies, is_usable) ||
        !std::ranges::all_of(rotary_.long_frequencies, is_usable)) {
      parameters_.Refuse(Fail(ErrorCode::kBadFile, "{} gives angles that are not finite",
                              parameters_.settings().source()));
    }
    const int64_t most = kMaxTableElements / std::ssize(rotary_.frequencies);
    if (rotary_.context <= most) return;
    parameters_.Refuse(Fail(ErrorCode::kResourceExhausted,
                            "a context of {} tokens is past the limit of {} for this head_dim; "
                            "lower max_position_embeddings in config.json, or YaRN's factor",
                            rotary_.context, most));
  }

  Config& parameters_;
  const RotaryDefaults& defaults_;
  int turned_ = 0;  // How many of a head's elements.
  Rotary rotary_;
};

}  // namespace

Rotary ReadRotary(Config& parameters, const RotaryDefaults& defaults) {
  return RotaryReader(parameters, defaults).Read();
}

}  // namespace hearth::checkpoint
