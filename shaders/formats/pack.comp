// Repacks rows as a file holds them into layout.h's form, losing nothing. Reads staged rows and
// their separate scales; writes one matrix. A workgroup does one band, 256 columns at a time and
// one piece a thread. The rows may be in host memory, so each byte is read once.
// Builds: f32, without subgroups; weights
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"

layout(push_constant) uniform Push { vkmoe_pack_push push; };

const uint SPAN = VKMOE_PIECE * VKMOE_SUPER_PIECES;
shared uint staged[VKMOE_BAND][SPAN + 1];
shared uint locals[VKMOE_PACK_THREADS], supers[VKMOE_BAND], peak;

// This thread's piece: its row in the band, its index in the row, its place in a block of 256, and
// the first staged byte of its block. The formats read the file through the functions below.
uint band_row, piece_index, sub_block, block_at;

uint file_byte(uint at) {
    return staged[band_row][(block_at + at) / 4] >> (block_at + at) % 4 * 8 & 0xff;
}
uint file_short(uint at) { return file_byte(at) | file_byte(at + 1) << 8; }
uint file_word(uint at) { return file_short(at) | file_short(at + 2) << 16; }
uint file_nibble(uint at, uint i) { return file_byte(at + i % 16) >> i / 16 * 4 & 0xf; }

bool row_exists(uint row) {
    return (push.first_band + gl_WorkGroupID.x) * VKMOE_BAND + row < push.rows;
}

uint separate_band_scale() {
    return Words(push.scales).v[gl_WorkGroupID.x * push.scale_pitch_words + piece_index];
}

uint separate_row_scale() {
    const uint row = gl_WorkGroupID.x * VKMOE_BAND + band_row;
    const uint at = row * push.scale_pitch_words + piece_index / 4;
    return row_exists(band_row) ? Words(push.scales).v[at] >> piece_index % 4 * 8 & 0xff : 0;
}

#define PACKING
#include "formats/weights.glsl"

uint file_code(uint i) {
#define CODE_CASE(NAME, name, id, coding, block) case id: return code_##NAME(i);
    switch (FORMAT_0) { VKMOE_CODED_FORMATS(CODE_CASE) }
    return 0;
}

uvec2 file_fields() {
#define FIELDS_CASE(NAME, name, id, coding, block) case id: return fields_##NAME();
    switch (FORMAT_0) { VKMOE_CODED_FORMATS(FIELDS_CASE) }
    return uvec2(0);
}

Piece read_piece(vkmoe_format_bits bits) {
    Piece piece;
    piece.row = band_row, piece.twos = uvec2(0), piece.ones = 0;
    EACH(word, 32) piece.quads[word / 4][word % 4] =
        is_plain(FORMAT_0) && word < bits.code ? staged[band_row][block_at / 4 + word] : 0;
    const uvec2 fields = file_fields();
    piece.local = fields.x << scale_shift(bits.local, band_row);
    piece.super = fields.y << scale_shift(bits.super, band_row);
    if (is_plain(FORMAT_0)) return piece;

    const uint wide = bits.code & ~3;
    EACH(i, VKMOE_PIECE) {
        const uint code = file_code(i), pair = i / 2, side = i % 2 * 16, word = pair * wide / 16;
        const uint placed = is_minifloat(FORMAT_0) ? minifloat_placed(wide, pair, code)
                                                   : field(code, 0, wide) << pair * wide % 16;
        piece.quads[word / 4][word % 4] |= placed << side;
        piece.twos[pair / 8] |= field(code, wide, 2) << pair % 8 * 2 + side;
        piece.ones |= field(code, bits.code - 1, 1) << pair + side;
    }
    return piece;
}

// A bound on the piece's weights, and on its scales, which must fit f16 too.
float peak_of(vkmoe_format_bits bits, Piece piece) {
    if (is_plain(FORMAT_0)) {
        vec2 sizes = vec2(0);
        EACH(pair, VKMOE_PIECE / 2) sizes = max(sizes, abs(plain_pair(FORMAT_0, piece, pair)));
        return max(sizes.x, sizes.y);
    }
    // Codes with an offset lie evenly about their middle.
    const float largest_code = is_minifloat(FORMAT_0)   ? 2
                               : is_nonlinear(FORMAT_0) ? 127
                                                        : 1 << bits.code - 1;
    const Scales scales = scales_of(FORMAT_0, piece);
    const vec2 middle =
        has_offset(FORMAT_0) ? scales.scale * largest_code + scales.offset : vec2(0);
    const vec2 bounds = abs(scales.scale) * largest_code + abs(middle);
    return max(bounds.x, bounds.y);
}

void stage_span(uint span) {
    const uint words = SPAN / push.block_weights * push.block_bytes / 4 + 1;
    const uint first_byte = span * (SPAN / push.block_weights) * push.block_bytes;
    for (uint i = THREAD; i < VKMOE_BAND * words; i += THREADS) {
        const uint row = i / words, word = first_byte / 4 + i % words;
        uint value = 0;
        if (row_exists(row) && word < push.source_pitch_words)
            value = Words(push.source)
                        .v[(gl_WorkGroupID.x * VKMOE_BAND + row) * push.source_pitch_words + word];
        staged[row][i % words] = value;
    }
    block_at = first_byte % 4 + sub_block * VKMOE_PIECE / push.block_weights * push.block_bytes;
    locals[THREAD] = 0;
    if (THREAD < VKMOE_BAND) supers[THREAD] = 0;
}

void main() {
    const vkmoe_format_bits bits = vkmoe_bits_of(FORMAT_0);
    const vkmoe_planes planes = vkmoe_planes_of(FORMAT_0, push.rows, push.columns, 0);
    const uint band = push.first_band + gl_WorkGroupID.x;
    const uint local_words = VKMOE_BAND * bits.local / 32,
               super_words = VKMOE_BAND * bits.super / 32;
    OutWords words = OutWords(push.destination);
    band_row = THREAD % VKMOE_BAND, sub_block = THREAD / VKMOE_BAND;
    if (THREAD == 0) peak = 0;

    for (uint first = 0; first < planes.pieces; first += VKMOE_SUPER_PIECES) {
        stage_span(first / VKMOE_SUPER_PIECES);
        barrier();
        piece_index = first + sub_block;
        const uint first_stack = band * planes.pieces + first,
                   slot = first_stack * VKMOE_BAND + THREAD;
        if (piece_index < planes.pieces) {
            const Piece piece = read_piece(bits);
            const uint first_quad = planes.quads / 4 +
                (first_stack + sub_block) * (bits.code / 4) * VKMOE_BAND + band_row;
            EACH(quad, 8) {
                if (quad < bits.code / 4)
                    OutQuads(push.destination).v[first_quad + quad * VKMOE_BAND] =
                        piece.quads[quad];
            }
            if ((bits.code & 2) != 0)
                OutPairs(push.destination).v[planes.twos / 2 + slot] = piece.twos;
            if ((bits.code & 1) != 0) words.v[planes.ones + slot] = piece.ones;
            if (bits.local != 0) atomicOr(locals[THREAD * bits.local / 32], piece.local);
            if (bits.super != 0 && sub_block == 0)
                atomicOr(supers[band_row * bits.super / 32], piece.super);
            atomicMax(peak, floatBitsToUint(peak_of(bits, piece)));
        }
        barrier();
        if (THREAD < min(planes.pieces - first, VKMOE_SUPER_PIECES) * local_words)
            words.v[planes.locals + first_stack * local_words + THREAD] = locals[THREAD];
        if (THREAD < super_words)
            words.v[planes.supers + first_stack / VKMOE_SUPER_PIECES * super_words + THREAD] =
                supers[THREAD];
    }
    if (THREAD == 0) words.v[planes.peaks + band] = peak;
}
