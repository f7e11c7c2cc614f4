#include "gpu/choice.h"

#include "gpu/choice_many.h"
#include <string.h>

enum {
    SMALLEST_F16_SIZE = 32, /* under this, f16 roundings do not average out */
    SMALL_HIDDEN = 128,
    SMALL_WIDTH = 256,
};

bool vkmoe_layer_is_small(const vkmoe_description *description) {
    return description->hidden <= SMALL_HIDDEN &&
           VKMOE_MAX(description->routed.width, description->shared.width) <= SMALL_WIDTH;
}

static bool may_narrow(const vkmoe_description *layer) {
    const uint32_t shared = layer->shared.width ? layer->shared.width : UINT32_MAX;
    return VKMOE_MIN(VKMOE_MIN(layer->hidden, layer->routed.width), shared) >= SMALLEST_F16_SIZE;
}

/* Lists the formats of gate, up and down in each bank, and returns their number. */
static uint32_t list_formats(const vkmoe_description *layer, vkmoe_format *formats) {
    uint32_t count = 0;
    for (uint32_t bank = 0; bank < (layer->shared.width ? 2U : 1U); bank++) {
        const vkmoe_expert_description *expert = vkmoe_bank(layer, bank);
        formats[count++] = expert->gate_format;
        formats[count++] = expert->up_format;
        formats[count++] = expert->down_format;
    }
    return count;
}

const char *vkmoe_layer_why_no_int8(const vkmoe_description *description) {
    vkmoe_format formats[3 * VKMOE_BANKS];
    for (uint32_t i = list_formats(description, formats); i-- > 0;)
        if (vkmoe_bits_of(formats[i]).traits & (VKMOE_CODE_PLAIN | VKMOE_CODE_E4M3))
            return "the layer has experts in f32, f16, bf16 or fp8";
    return may_narrow(description) && !vkmoe_layer_is_small(description) ? NULL
                                                                         : "the layer is too small";
}

vkmoe_kernel vkmoe_pack_kernel(vkmoe_format format) {
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_pack, VKMOE_IN_F32, 0, VKMOE_PACK_THREADS);
    kernel.constants.FORMAT_0 = format;
    return kernel;
}

static void choose_pack(const vkmoe_choosing *in, vkmoe_format format) {
    vkmoe_assign(in, VKMOE_JOB_PACK + format, vkmoe_pack_kernel(format));
}

vkmoe_choosing vkmoe_choosing_of(const vkmoe_capabilities *device,
                                 const vkmoe_description *description, const vkmoe_wishes *wishes,
                                 vkmoe_choice *choice) {
    vkmoe_choosing in = {.device = device,
                         .layer = description,
                         .wishes = wishes,
                         .banks = description->shared.width ? 2 : 1,
                         .top_bit = UINT32_MAX,
                         .small = vkmoe_layer_is_small(description),
                         .float16 = device->float16 && may_narrow(description),
                         .int8 = device->int8 && !vkmoe_layer_why_no_int8(description),
                         .choice = memset(choice, 0, sizeof *choice)};
    vkmoe_format formats[3 * VKMOE_BANKS];
    for (uint32_t i = list_formats(description, formats); i-- > 0;) {
        const vkmoe_format_bits bits = vkmoe_bits_of(formats[i]);
        in.traits |= bits.traits;
        in.code_bits = VKMOE_MAX(in.code_bits, bits.code);
        in.top_bit = VKMOE_MIN(in.top_bit, vkmoe_top_bit_of(formats[i]));
        choose_pack(&in, formats[i]);
    }
    return in;
}

void vkmoe_choose(const vkmoe_capabilities *device, const vkmoe_description *description,
                  const vkmoe_wishes *wishes, vkmoe_choice *choice) {
    const vkmoe_choosing in = vkmoe_choosing_of(device, description, wishes, choice);
    choose_pack(&in, description->router_format);
    if (description->shared_gated) choose_pack(&in, VKMOE_FORMAT_F32);
    vkmoe_choose_tiles(&in);
    vkmoe_choose_few(&in);
    vkmoe_choose_many(&in);
}
