// What every shader starts with. A build sets ARITHMETIC to a vkmoe_arithmetic, and SUBGROUPS to 0
// or 1.
#define FLOAT16 (ARITHMETIC % 2)
#define INT8 (ARITHMETIC / 2 * (1 - FLOAT16))
#define PAIR_DOTS (ARITHMETIC / 3)
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
#if SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
spirv_execution_mode(capabilities = [4464], 4459, 16); // DenormPreserve
spirv_execution_mode(capabilities = [4467], 4462, 16); // RoundingModeRTE
#endif

#include "interface.h"

layout(local_size_x_id = 0) in;
#define DECLARE_CONSTANT(name, id, placeholder) \
    layout(constant_id = id) const uint name = placeholder;
VKMOE_CONSTANTS(DECLARE_CONSTANT)

#define ARRAY(name, type, bytes) \
    layout(buffer_reference, buffer_reference_align = bytes) readonly buffer name { type v[]; }; \
    layout(buffer_reference, buffer_reference_align = bytes) buffer Out##name { type v[]; };
ARRAY(Words, uint, 4)
ARRAY(Pairs, uvec2, 8)
ARRAY(Quads, uvec4, 16)
ARRAY(Floats, float, 4)
ARRAY(Float2s, vec2, 8)
ARRAY(Float4s, vec4, 16)

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

const uint NONE = VKMOE_NONE;
const float LOG2_E = 1.44269504;
#define SCALE uintBitsToFloat(SCALE_BITS)

#if SUBGROUPS
// Local invocation ids need not follow the lanes.
#define THREAD (gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#else
#define THREAD gl_LocalInvocationID.x
#endif

bool exists(uvec2 address) { return (address.x | address.y) != 0; }

uvec2 advanced(uvec2 address, uint bytes) {
    uint carry;
    const uint low = uaddCarry(address.x, bytes, carry);
    return uvec2(low, address.y + carry);
}

// The address some bytes further on, which may differ between lanes. Loads at constant distances
// from it share it, where each variable index costs a 64-bit sum. lavapipe 26.2 crashes on such an
// address at a subgroup size of 16, and goes BY_INDEX instead.
Words address_of(Words base, uint bytes) {
    if (BY_INDEX != 0) return base;
    return Words(advanced(uvec2(base), bytes));
}

// The element of `size` bytes that lies `bytes` and then `constant_bytes` past `base`.
#define ELEMENT(Array, size, base, bytes, constant_bytes) \
    Array(address_of(Words(base), bytes)).v[((BY_INDEX != 0 ? bytes : 0) + (constant_bytes)) / size]

// SPIRV-Cross translates an atomic operation only on an array that is in a variable.
uint add_atomically(uvec2 address, uint index, uint amount) {
    OutWords words = OutWords(address);
    return atomicAdd(words.v[index], amount);
}

uint token_count_of(vkmoe_extent extent) {
    return extent.first == NONE
               ? extent.most
               : min(max(Words(extent.count).v[0], extent.first) - extent.first, extent.most);
}

uvec2 expert_address(uvec2 table, uint expert) {
    return Pairs(table).v[mix(VKMOE_EMPTY_ENTRY(EXPERTS), expert, expert < EXPERTS)];
}

// A min() on z would hide a NaN. Where exp() overflows, this is 0.
float sigmoid(float z) { return 1 / (1 + exp(-z)); }

// The power of two that brings `peak` just under 2^top_bit, and the one that undoes it.
vec2 range_scales(float peak, uint top_bit) {
    const uint exponent = max(floatBitsToUint(peak) >> 23 & 0xff, top_bit);
    return uintBitsToFloat(uvec2(253 + top_bit - exponent, exponent + 1 - top_bit) << 23);
}

float peak_of(vec4 values) {
    const vec4 sizes = abs(values);
    return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
}

// The nearest f16, with ties to even. The built-in packing rounds toward zero on AMD.
uvec2 nearest_words(vec4 values) {
#if FLOAT16
    return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw)));
#else
    const uvec4 bits = floatBitsToUint(values), size = bits & 0x7fffffffu;
    const uvec4 normal = min(size - (112 << 23) + 0xfff + (size >> 13 & 1) >> 13, 0x7c00);
    const uvec4 subnormal = uvec4(roundEven(min(abs(values), 1) * 16777216));
    const uvec4 rounded = mix(normal, subnormal, lessThan(size, uvec4(113 << 23)));
    const uvec4 codes =
        mix(rounded, uvec4(0x7e00), greaterThan(size, uvec4(0x7f800000u))) | bits >> 16 & 0x8000;
    return codes.xz | codes.yw << 16;
#endif
}

// Two f16 in a word. normal_halves() may flush subnormal ones; halves() keeps them.
#if FLOAT16
#define real float16_t
#define real2 f16vec2
real2 normal_halves(uint word) { return unpackFloat2x16(word); }
real2 halves(uint word) { return unpackFloat2x16(word); }
#else
#define real float
#define real2 vec2
real2 normal_halves(uint word) { return unpackHalf2x16(word); }
real2 halves(uint word) {
    // Where the exponent is 0, adding 1 to it adds exactly 2^-14 to the magnitude.
    const uint lift = ~((word & 0x7c007c00u) + 0x7c007c00u) >> 5 & 0x04000400u;
    return unpackHalf2x16(word | lift) - unpackHalf2x16(word & 0x80008000u | lift);
}
#endif
