// OpFDot2MixAcc32VALVE, which glslang has no name for.
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"],
                  capabilities = [6912], id = 6916)
float dot_pairs(f16vec2 a, f16vec2 b, float sum);
