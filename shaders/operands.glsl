// Weights as f16 operands of the matrix units. `stage` and `weights` are the includer's.

// What brings a row's weights into f16's range, and what undoes it.
vec2 band_scales(uint format, vkmoe_planes planes, uint row) {
    return format == F16 ? vec2(1) : range_scales(Floats(weights).v[planes.peaks + band_of(planes, row)], 15);
}

f16vec2 operand_pair(uint format, Piece piece, float band_scale, uint pair) {
    const Scales scales = scales_of(format, piece);
    return weight_pair(format, piece, Scales(scales.scale * band_scale, scales.offset * band_scale), pair);
}

void stage_piece(uint format, Piece piece, float band_scale, uint at) {
    EACH(quad, 4) {
        uvec4 eight;
        EACH(i, 4) eight[i] = packFloat2x16(operand_pair(format, piece, band_scale, 4 * quad + i));
        stage[at + quad] = eight;
    }
}
