/* How a matrix lies in device memory, for every kernel alike.
 *
 * A piece is 32 consecutive weights of a row, and a band is 8 rows. Pieces are ordered
 * [band][piece][row], so 8 neighbouring lanes read 128 consecutive bytes. A piece's parts lie in
 * separate planes: the bits of its codes in planes of 4 or more, of 2 and of 1; its local scale;
 * and the super scale that 8 pieces share. Weights 2p and 2p + 1 sit at the same place in the two
 * halves of a word, so one mask yields a pair of f16. Last comes each band's peak: a bound on its
 * weights, from which the matrix kernels derive a power of two that brings them into f16's range.
 */
#ifndef VKMOE_SHADERS_LAYOUT_H
#define VKMOE_SHADERS_LAYOUT_H

#include "shared.h"

#define VKMOE_PIECE 32U
#define VKMOE_BAND 8U
#define VKMOE_SUPER_PIECES 8U

/* Name, vkmoe_format's value, and the bits of a code, of a local scale and of a super scale.
 * FP8's 4 bits are one f32 for the 8 pieces that lie above one another in a band. */
#define VKMOE_PLAIN_FORMATS(X)                                                                     \
    X(F32, 0, 32, 0, 0)                                                                            \
    X(F16, 1, 16, 0, 0)                                                                            \
    X(BF16, 2, 16, 0, 0)
#define VKMOE_CODED_FORMATS(X)                                                                     \
    X(FP8, 3, 8, 4, 0)                                                                             \
    X(FP4, 4, 4, 8, 0)                                                                             \
    X(MXFP4, 5, 4, 8, 0)                                                                           \
    X(Q4_0, 6, 4, 16, 0)                                                                           \
    X(Q4_1, 7, 4, 32, 0)                                                                           \
    X(Q5_0, 8, 5, 16, 0)                                                                           \
    X(Q5_1, 9, 5, 32, 0)                                                                           \
    X(Q8_0, 10, 8, 16, 0)                                                                          \
    X(IQ4_NL, 11, 4, 16, 0)                                                                        \
    X(IQ4_XS, 12, 4, 8, 16)                                                                        \
    X(Q2_K, 13, 2, 16, 32)                                                                         \
    X(Q3_K, 14, 3, 16, 16)                                                                         \
    X(Q4_K, 15, 4, 16, 32)                                                                         \
    X(Q5_K, 16, 5, 16, 32)                                                                         \
    X(Q6_K, 17, 6, 16, 16)
#define VKMOE_FORMATS(X) VKMOE_PLAIN_FORMATS(X) VKMOE_CODED_FORMATS(X)

VKMOE_STRUCT(vkmoe_format_bits) { VKMOE_UINT code, local, super; };

VKMOE_FUNCTION vkmoe_format_bits vkmoe_bits_of(VKMOE_UINT format) {
    vkmoe_format_bits bits = {0U, 0U, 0U};
#define VKMOE_CASE(name, id, code_bits, local_bits, super_bits)                                    \
    case id: bits.code = (code_bits), bits.local = (local_bits), bits.super = (super_bits); break;
    switch (format) { VKMOE_FORMATS(VKMOE_CASE) } /* NOLINT(bugprone-branch-clone): a table */
#undef VKMOE_CASE
    return bits;
}

/* A matrix's size in bands and pieces, and where its planes begin and it ends, in words. */
VKMOE_STRUCT(vkmoe_planes) {
    VKMOE_UINT bands, pieces, quads, twos, ones, locals, supers, peaks, end;
};

/* `at` is a multiple of 32 words, and so is the end. */
VKMOE_FUNCTION vkmoe_planes vkmoe_planes_of(VKMOE_UINT format, VKMOE_UINT rows, VKMOE_UINT columns,
                                            VKMOE_UINT at) {
    const vkmoe_format_bits bits = vkmoe_bits_of(format);
    vkmoe_planes planes;
    planes.bands = VKMOE_CEIL(rows, VKMOE_BAND);
    planes.pieces = VKMOE_CEIL(columns, VKMOE_PIECE);
    const VKMOE_UINT stacks = planes.bands * planes.pieces;
    planes.quads = at;
    planes.twos = planes.quads + stacks * VKMOE_BAND * (bits.code & ~3U);
    planes.ones = planes.twos + stacks * VKMOE_BAND * (bits.code & 2U);
    planes.locals = planes.ones + stacks * VKMOE_BAND * (bits.code & 1U);
    planes.supers = planes.locals + stacks * (VKMOE_BAND * bits.local / 32U);
    planes.peaks = planes.supers + stacks / VKMOE_SUPER_PIECES * (VKMOE_BAND * bits.super / 32U);
    planes.end = VKMOE_ROUND_UP(planes.peaks + planes.bands, 32U);
    return planes;
}

#endif
