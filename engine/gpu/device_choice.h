// Where a user wants models to run.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace hearth {

enum class DeviceChoice {
  kAuto,  // On a hardware GPU, for the models that prove right and faster there.
  kCpu,
  kVulkan,  // On any Vulkan device, for the models that prove right there.
};
inline constexpr std::array<std::string_view, 3> kDeviceChoiceNames = {"auto", "cpu", "vulkan"};

constexpr std::optional<DeviceChoice> ParseDeviceChoice(std::string_view name) {
  for (size_t choice = 0; choice < kDeviceChoiceNames.size(); ++choice) {
    if (name == kDeviceChoiceNames[choice]) return static_cast<DeviceChoice>(choice);
  }
  return std::nullopt;
}

}  // namespace hearth
