/* The tables of weight formats and of activations, which both C and GLSL expand. The names and
 * values are those of vkmoe_format and vkmoe_activation. The macros here are not stable API. */
#ifndef VKMOE_TABLES_H
#define VKMOE_TABLES_H

/* A format is X(NAME, name, value, (coding), (block)). The value is its row's number.
 *
 * Its coding is what kernels need:
 *   code          a VKMOE_CODE_ trait
 *   scale         a VKMOE_SCALED_ trait
 *   run           the weights in a row that surely share a scale: 32 or 16
 *   three counts  the bits of a code, of a local scale and of a super scale in device memory.
 *                 FP8's 4 are one f32 for 8 rows
 * Its block is how a file holds it:
 *   GGUF's type number, or -1
 *   weights and bytes of a block
 *   the byte at which the block's scale lies
 *   the root mean square of random codes at a scale of 1
 *   the offset, in scales, that centres such codes on zero */
#define VKMOE_PLAIN_FORMATS(X)                                                                     \
    X(F32, f32, 0, (PLAIN, NEVER, 0, 32, 0, 0), (0, 1, 4, 0, 0, 0))                                \
    X(F16, f16, 1, (PLAIN, NEVER, 0, 16, 0, 0), (1, 1, 2, 0, 0, 0))                                \
    X(BF16, bf16, 2, (PLAIN, NEVER, 0, 16, 0, 0), (30, 1, 2, 0, 0, 0))
#define VKMOE_CODED_FORMATS(X)                                                                     \
    X(FP8, fp8, 3, (E4M3, APART, 32, 8, 4, 0), (-1, 1, 1, 0, 99.7, 0))                             \
    X(FP4, fp4, 4, (E2M1, APART, 32, 4, 8, 0), (-1, 32, 16, 0, 2.93, 0))                           \
    X(MXFP4, mxfp4, 5, (E2M1, E8M0, 32, 4, 8, 0), (39, 32, 17, 0, 2.93, 0))                        \
    X(Q4_0, q4_0, 6, (INTEGER, F16, 32, 4, 16, 0), (2, 32, 18, 0, 4.64, 0))                        \
    X(Q4_1, q4_1, 7, (INTEGER, OFFSET, 32, 4, 32, 0), (3, 32, 20, 0, 4.61, -7.5))                  \
    X(Q5_0, q5_0, 8, (INTEGER, F16, 32, 5, 16, 0), (6, 32, 22, 0, 9.25, 0))                        \
    X(Q5_1, q5_1, 9, (INTEGER, OFFSET, 32, 5, 32, 0), (7, 32, 24, 0, 9.23, -15.5))                 \
    X(Q8_0, q8_0, 10, (INTEGER, F16, 32, 8, 16, 0), (8, 32, 34, 0, 73.9, 0))                       \
    X(IQ4_NL, iq4_nl, 11, (NONLINEAR, F16, 32, 4, 16, 0), (20, 32, 18, 0, 67.4, 0))                \
    X(IQ4_XS, iq4_xs, 12, (NONLINEAR, F16, 32, 4, 8, 16), (23, 256, 136, 0, 1246, 0))              \
    X(Q2_K, q2_k, 13, (INTEGER, OFFSET, 16, 2, 16, 32), (10, 256, 84, 80, 13.9, 1.5))              \
    X(Q3_K, q3_k, 14, (INTEGER, F16, 16, 3, 16, 16), (11, 256, 110, 108, 43.3, 0))                 \
    X(Q4_K, q4_k, 15, (INTEGER, OFFSET, 32, 4, 16, 32), (12, 256, 144, 0, 258, 7.5))               \
    X(Q5_K, q5_k, 16, (INTEGER, OFFSET, 32, 5, 16, 32), (13, 256, 176, 0, 527, 15.5))              \
    X(Q6_K, q6_k, 17, (INTEGER, F16, 16, 6, 16, 16), (14, 256, 210, 208, 1366, 0))
#define VKMOE_FORMATS(X) VKMOE_PLAIN_FORMATS(X) VKMOE_CODED_FORMATS(X)

#define VKMOE_CODE_PLAIN 1U /* the weight itself */
#define VKMOE_CODE_E4M3 2U
#define VKMOE_CODE_E2M1 4U
#define VKMOE_CODE_NONLINEAR 8U /* the index of one of 16 unevenly spaced levels */
#define VKMOE_CODE_INTEGER 16U
#define VKMOE_SCALED_NEVER 0U
#define VKMOE_SCALED_APART 32U   /* by a vkmoe_scales */
#define VKMOE_SCALED_E8M0 64U    /* by a power of two in each block */
#define VKMOE_SCALED_F16 128U    /* by an f16 in each block */
#define VKMOE_SCALED_OFFSET 256U /* by an f16 in each block, which an f16 offset follows */
#define VKMOE_HALF_SCALES 512U   /* the run is 16 */
#define VKMOE_TRAITS_OF(code, scale, run, code_bits, local_bits, super_bits)                       \
    (VKMOE_CODE_##code | VKMOE_SCALED_##scale | ((run) == 16 ? VKMOE_HALF_SCALES : 0U))

/* An activation is X(NAME, "name", value, up_offset, least_at). From an expert's gate and up
 * products g and u, a hidden value is f(g) (u + up_offset). f falls until least_at, and then rises.
 *
 *   SWIGLU   f(g) = g sigmoid(g)
 *   GPT_OSS  f(g) = g sigmoid(1.702 g) */
#define VKMOE_ACTIVATIONS(X)                                                                       \
    X(SWIGLU, "swiglu", 0, 0, -1.2785)                                                             \
    X(GPT_OSS, "gpt-oss", 1, 1, -1.2785 / 1.702)

#endif
