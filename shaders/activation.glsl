// An expert's hidden values from its gate and up products, for VALUES of float or vec4.
VALUES activate(VALUES gate, VALUES up, float limit) {
    if (limit != 0) gate = min(gate, limit), up = clamp(up, -limit, limit);
    const bool gpt_oss = ACTIVATION == VKMOE_GPT_OSS;
    precise const VALUES hidden = gate / (1 + exp(min(gate * (gpt_oss ? -1.702 : -1), 87))) * (gpt_oss ? up + 1 : up);
    return hidden;
}
