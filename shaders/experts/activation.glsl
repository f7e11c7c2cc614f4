// An expert's hidden values from its gate and up products, for VALUES of float or vec4.
VALUES activate(VALUES gate, VALUES up) {
    const float limit = uintBitsToFloat(CLAMP_BITS);
    if (CLAMP_BITS != 0) {
        // The clamp would make a number of NaN and infinity, so those set all of up's bits.
        const VALUES sum = gate + up;
        gate = min(gate, limit);
        up = uintBitsToFloat(floatBitsToUint(clamp(up, -limit, limit)) |
                             -((floatBitsToUint(sum) & 0x7fffffffu) + 0x800000u >> 31));
    }
    const bool gpt_oss = ACTIVATION == VKMOE_GPT_OSS;
    // Past 87, exp() would overflow, and the result is 0.
    const VALUES power = gate * (gpt_oss ? -1.702 : -1);
    precise const VALUES hidden =
        gate * step(power, VALUES(87)) / (1 + exp(min(power, 87))) * (gpt_oss ? up + 1 : up);
    return hidden;
}
