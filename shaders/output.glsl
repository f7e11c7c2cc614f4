// The terms of a token's output that both paths add in the same way.

uvec2 shared_address(vkmoe_output sum) { return Pairs(sum.shared_entry).v[0]; }

float shared_weight(vkmoe_output sum, uint token) {
    return SHARED_GATED != 0 ? sigmoid(Floats(sum.shared_logits).v[token * 4]) : 1;
}

void store_output(vkmoe_output sum, uint at, float value) {
    OutFloats(sum.values).v[at] = exists(sum.residual) ? value + OutFloats(sum.residual).v[at] : value;
}
