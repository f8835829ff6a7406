// The interface of the Vulkan module: memory, and lists of dispatches that are recorded once and
// run many times. The module knows nothing of models, and the engine nothing of Vulkan.
//
// Any thread may call a Driver. It must outlive its buffers and recordings. Every error has the
// code kDevice.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/gpu/shaders/parameters.h"

namespace hearth::gpu {

// Vulkan promises allocations of this size, and the shaders' offsets have 32 bits.
inline constexpr size_t kMostBufferBytes = size_t{1} << 30;
// Along each axis of a dispatch.
inline constexpr uint32_t kMostGroups = 65535;

// Which products of four bytes the device has a fast instruction for.
enum class IntegerDot { kNone, kSigned, kMixed };

// An [m, k] matrix of bytes times a [k, n] one, which a subgroup multiplies at once.
struct CooperativeShape {
  uint32_t m, n, k;
  uint32_t largest_subgroup;
};

struct DeviceInfo {
  std::string name;
  std::string identity;  // Changes with the device, and with its driver's version.
  bool is_software = false;
  uint64_t memory_bytes = 0;
  IntegerDot dot = IntegerDot::kNone;
  std::optional<CooperativeShape> cooperative;
};

enum class Memory {
  kDevice,    // The fastest for the device. The host may have no mapping of it.
  kShared,    // Mapped, and as fast for the device as that allows.
  kReadback,  // Mapped, and as fast for the host to read as that allows.
};

// Its contents start undefined.
class DeviceBuffer {
 public:
  virtual ~DeviceBuffer() = default;

  Address address = 0;  // A multiple of 16.
  std::byte* mapped = nullptr;
  size_t size = 0;
  Memory memory = Memory::kDevice;
  bool is_cached = false;  // Otherwise the host reads it very slowly.
};

struct BufferCopy {
  const DeviceBuffer* from;
  size_t from_offset;
  const DeviceBuffer* to;
  size_t to_offset;
  size_t bytes;
};

// In the order of the table in vulkan/CMakeLists.txt.
enum class Shader : uint32_t {
  kAdapter,
  kAttention,
  kConv,
  kRecurrence,
  kRefine,
  kRound,
  kRoute,
  kRows,
  kSelect,
  kFewFloats,
  kFewIntegers,
  kFewDots,
  kManyFloats,
  kManyIntegers,
  kManyDots,
  kManyCooperative,
};

struct Pipeline {
  Shader shader;
  std::array<uint32_t, 6> constants{};  // By their constant_id.

  auto operator<=>(const Pipeline&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Dispatch {
  // As many push constants as Vulkan promises.
  struct Arguments {
    Launch launch;
    std::array<std::byte, 128 - sizeof(Launch)> task;
  };

  template <class Task>
  void SetTask(const Task& task) {
    static_assert(sizeof task <= sizeof arguments.task);
    std::memcpy(arguments.task.data(), &task, sizeof task);
  }

  Pipeline pipeline;
  std::array<uint32_t, 3> groups;
  uint64_t work;      // About how many multiplications it takes.
  bool waits = true;  // For all earlier dispatches.
  Arguments arguments{};
};

// The kernel resets a GPU that takes too long for one of these.
using Submission = std::vector<Dispatch>;

class Recording {
 public:
  virtual ~Recording() = default;
};

class Driver {
 public:
  virtual ~Driver() = default;

  virtual const DeviceInfo& info() const = 0;

  virtual Result<std::unique_ptr<DeviceBuffer>> Allocate(size_t bytes, Memory memory) = 0;

  // These four block: Record while it compiles new pipelines, and the others until the device is
  // done. The host may then read what the device wrote.
  virtual Result<std::unique_ptr<Recording>> Record(std::span<const Submission> submissions) = 0;
  virtual Status Run(const Recording& recording) = 0;
  virtual Status Write(const DeviceBuffer& buffer, size_t offset, Bytes bytes) = 0;
  virtual Status Copy(std::span<const BufferCopy> copies) = 0;

  // Fails once the device is lost. Its memory then stays mapped, but holds anything.
  virtual Status Check() = 0;

  // Whether Record would not have to compile it. Never waits for a compilation.
  virtual bool IsCompiled(const Pipeline& pipeline) = 0;
  // The pipeline cache, or nothing if no pipeline was compiled since the last call.
  virtual std::string TakePipelineCache() = 0;
};

// The module's entry point. It takes the best device, which is a software one only if there is no
// other and `takes_software` is set. `pipeline_cache` may be empty, or another driver's.
using OpenDriver = void(bool takes_software, Bytes pipeline_cache,
                        Result<std::unique_ptr<Driver>>& driver);

}  // namespace hearth::gpu
