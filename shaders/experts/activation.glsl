// The activations, for VALUES of float or vec4.

// x sigmoid(sharpness x). Past 87, exp() would overflow, and the result is 0.
VALUES swish(VALUES x, float sharpness) {
    const VALUES power = x * -sharpness;
    precise const VALUES result = x * step(power, VALUES(87)) / (1 + exp(min(power, 87)));
    return result;
}

// The function f of each row of VKMOE_ACTIVATIONS.
VALUES activate_SWIGLU(VALUES x) { return swish(x, 1); }
VALUES activate_GPT_OSS(VALUES x) { return swish(x, 1.702); }

// An expert's hidden values from its gate and up products.
VALUES activate(VALUES gate, VALUES up) {
    const float limit = uintBitsToFloat(CLAMP_BITS);
    if (CLAMP_BITS != 0) {
        // The clamp would make a number of NaN and infinity, so those set all of up's bits.
        const VALUES sum = gate + up;
        gate = min(gate, limit);
        up = uintBitsToFloat(floatBitsToUint(clamp(up, -limit, limit)) |
                             -((floatBitsToUint(sum) & 0x7fffffffu) + 0x800000u >> 31));
    }
    precise VALUES hidden = VALUES(0);
#define ACTIVATION_CASE(NAME, name, value, up_offset, least_at) \
    case value: hidden = activate_##NAME(gate) * (up_offset != 0 ? up + up_offset : up); break;
    switch (ACTIVATION) { VKMOE_ACTIVATIONS(ACTIVATION_CASE) }
    return hidden;
}
