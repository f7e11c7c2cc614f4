// An expert's hidden values from its gate and up products, for VALUES of float or vec4.
VALUES activate(VALUES gate, VALUES up) {
    const float limit = uintBitsToFloat(CLAMP_BITS);
    if (CLAMP_BITS != 0) gate = min(gate, limit), up = clamp(up, -limit, limit);
    const bool gpt_oss = ACTIVATION == VKMOE_GPT_OSS;
    // Past 87, exp() would overflow, and the result is 0.
    const VALUES power = gate * (gpt_oss ? -1.702 : -1);
    precise const VALUES hidden = gate * step(power, VALUES(87)) / (1 + exp(min(power, 87))) * (gpt_oss ? up + 1 : up);
    return hidden;
}
