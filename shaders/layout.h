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
#include "vkmoe/tables.h"

#define VKMOE_PIECE 32U
#define VKMOE_BAND 8U
#define VKMOE_SUPER_PIECES 8U

/* A format's coding in <vkmoe/tables.h>. */
VKMOE_STRUCT(vkmoe_format_bits) { VKMOE_UINT code, local, super, traits; };

VKMOE_FUNCTION vkmoe_format_bits vkmoe_bits_of(VKMOE_UINT format) {
    vkmoe_format_bits bits = {0U, 0U, 0U, 0U};
#define VKMOE_SET_BITS(code_kind, scale, run, code_bits, local_bits, super_bits)                   \
    bits.code = (code_bits), bits.local = (local_bits), bits.super = (super_bits)
#define VKMOE_CASE(NAME, name, value, coding, block)                                               \
    case value: VKMOE_SET_BITS coding, bits.traits = VKMOE_TRAITS_OF coding; break;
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
