// The terms of a token's output that both paths add in the same way.

float shared_weight(vkmoe_output sum, uint token) {
    return exists(sum.shared_logits) ? sigmoid(Floats(sum.shared_logits).v[token * 4]) : 1;
}

void store_output(vkmoe_output sum, uint at, float value) {
    OutFloats(sum.values).v[at] = exists(sum.residual) ? value + OutFloats(sum.residual).v[at] : value;
}
