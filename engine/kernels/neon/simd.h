// NEON's float primitives, for the kernels in engine/kernels/common/.
#pragma once

#include <arm_neon.h>

#include "engine/kernels/common/vector.h"

namespace hearth::kernels {

struct Neon : Vectors<16, 32> {
  HEARTH_INLINE static Float Fma(Float a, Float b, Float c) { return vfmaq_f32(c, a, b); }

  HEARTH_INLINE static Float LoadHalves(const Half* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
  }

  HEARTH_INLINE static Float LoadBytes(const int8_t* from) {
    const int8x8_t bytes = vreinterpret_s8_u32(vdup_n_u32(Load<uint32_t>(from)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
  }

  HEARTH_INLINE static Byte Lookup(const uint8_t* table, Byte indices) {
    return vqtbl1q_u8(vld1q_u8(table), indices);
  }

  // An index past its 64 entries leaves the byte as it is.
  HEARTH_INLINE static Byte LookupAny(const uint8_t* table, Byte codes) {
    Byte found = vqtbl4q_u8(vld1q_u8_x4(table), codes);
    HEARTH_UNROLL
    for (int first = 64; first < 256; first += 64)
      found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), codes - static_cast<uint8_t>(first));
    return found;
  }

  HEARTH_INLINE static Int Widen(Codes codes) {
    const auto bytes = As<uint8x8_t>(vdup_n_u32(As<uint32_t>(codes)));
    return As<Int>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
  }
  HEARTH_INLINE static Codes Narrow(Int x) {
    const uint8x16_t lows = vqtbl1q_u8(As<uint8x16_t>(x), As<uint8x16_t>(vdupq_n_u32(0x0C080400)));
    return As<Codes>(vgetq_lane_u32(As<uint32x4_t>(lows), 0));
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
  }
};

}  // namespace hearth::kernels
