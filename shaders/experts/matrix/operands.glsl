// Weights as f16 operands of the matrix units. The includer declares `stage` and `weights`.

// What brings a row's weights into f16's range, and what undoes it. `words` is as in load_piece().
vec2 band_scales(uint format, vkmoe_planes planes, uint row, uint words) {
    if (format == F16) return vec2(1);
    return range_scales(Floats(weights).v[planes.peaks + band_of(planes, row) + words], 15);
}

f16vec2 operand_pair(uint format, Piece piece, float band_scale, uint pair) {
    if (format == F16) return halves(quad_word(piece, pair));
    if (is_plain(format)) return f16vec2(plain_pair(format, piece, pair) * band_scale);
    const Scales scales = centred_scales(format, piece);
    const f16vec2 codes = code_pair(format, piece, scales, pair);
    const f16vec2 scale = f16vec2(scales.scale[pair / 8] * band_scale);
    if (!has_offset(format)) return codes * scale;
    return fma(codes, scale, f16vec2(scales.offset[pair / 8] * band_scale));
}

void stage_piece(uint format, Piece piece, float band_scale, uint at) {
    EACH(quad, 4) {
        uvec4 eight;
        EACH(i, 4) {
            const uint pair = 4 * quad + i;
            eight[i] = packFloat2x16(FLOAT_DECODING != 0 && is_integer(format)
                                         ? f16vec2(float_pair(format, piece, band_scale, pair))
                                         : operand_pair(format, piece, band_scale, pair));
        }
        stage[at + quad] = eight;
    }
}
