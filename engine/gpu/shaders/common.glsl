// What every shader starts with, after defining TASK as the type of its task.
//
// Shaders need only 32-bit loads, float32 arithmetic, 256 invocations and 16 KiB of shared memory,
// and use no subgroup operation. Sums that several pipelines compute are `precise`, so that a row's
// bits do not depend on which of them a step's size selects.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

#include "parameters.h"

layout(push_constant) uniform Arguments {
  Launch launch;
  TASK task;
};

// A shader whose invocations read each other's results defines this as `coherent`.
#ifndef SHARING
#define SHARING
#endif

layout(buffer_reference, buffer_reference_align = 4) SHARING buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) SHARING buffer Words { uint at[]; };

// Declares an array that the dispatch only reads.
#define TABLE(Name, Element, bytes) \
  layout(buffer_reference, buffer_reference_align = bytes) readonly buffer Name { Element at[]; }

TABLE(Constants, float, 4);
TABLE(ConstantWords, uint, 4);
TABLE(Quads, uvec4, 16);
TABLE(Addresses, Address, 8);
TABLE(StepInfos, StepInfo, 8);
TABLE(RowInfos, RowInfo, 4);
TABLE(SequenceInfos, SequenceInfo, 8);

#define THREAD gl_LocalInvocationID.x
#define GROUP_X (launch.first_group + gl_WorkGroupID.x)
#define STEP StepInfos(launch.step).at[0]
#define SEQUENCE(index) SequenceInfos(STEP.sequences).at[index]

const uint kNanBits = 0x7FC00000, kInfinityBits = 0x7F800000;
const float kLowest = -3e38;

uint CeilDiv(uint value, uint unit) { return (value + unit - 1) / unit; }

bool IsNull(Address address) { return address == Address(0); }

// An index that is a constant becomes part of its load, and any other costs 64-bit arithmetic. So
// inner loops move an address with this, and index from there.
Address Plus(Address address, uint bytes) {
  uint carry;
  const uint low = uaddCarry(address.x, bytes, carry);
  return Address(low, address.y + carry);
}

Address RowAddress(DeviceRows rows, uint row) { return Plus(rows.first, 4 * row * rows.stride); }
Floats Row(DeviceRows rows, uint row) { return Floats(RowAddress(rows, row)); }

uint RowCount() { return STEP.counts[launch.sampled]; }
uint RowAmongAll(uint row) { return launch.sampled != 0 ? ConstantWords(STEP.sampled).at[row] : row; }
RowInfo InfoOf(uint row) { return RowInfos(STEP.rows).at[RowAmongAll(row)]; }

// Drivers may assume that no float is a NaN, so those are found by their bits. A NaN's magnitude is
// above every other.
uint MagnitudeBits(float x) { return floatBitsToUint(x) & 0x7FFFFFFF; }
bool IsNan(float x) { return MagnitudeBits(x) > kInfinityBits; }

// Whether a float that stands for an index is one.
bool IsIndex(float x, uint size) { return !IsNan(x) && x >= 0 && x < float(size) && x == floor(x); }

// The built-in one overflows on some drivers.
float Tanh(float x) {
  precise float small = x - x * x * x * (1.0 / 3 - x * x * (2.0 / 15));
  precise float large = sign(x) * (1 - 2 / (exp(2 * min(abs(x), 20)) + 1));
  return IsNan(x) || abs(x) < 0.08 ? small : large;
}

void SyncMemory() {
  memoryBarrierBuffer();
  barrier();
}
