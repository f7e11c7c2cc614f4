#include "gpu/choosing.h"

#include <string.h>

_Static_assert(VKMOE_SCORING_SOFTMAX == VKMOE_SOFTMAX && VKMOE_SCORING_SIGMOID == VKMOE_SIGMOID,
               "the shaders number these otherwise");
_Static_assert(VKMOE_FORMAT_COUNT <= 64, "FORMAT_TEST in weights.glsl needs a wider set");

uint32_t vkmoe_doubled(uint32_t least, uint32_t wanted, uint32_t most) {
    while (least < wanted && 2 * least <= most) least *= 2;
    return least;
}

uint32_t vkmoe_member_experts(const vkmoe_capabilities *device) { return device->lean ? 16 : 32; }

vkmoe_kernel vkmoe_team_kernel(const vkmoe_capabilities *device, vkmoe_shader shader,
                               uint32_t experts) {
    const uint32_t lanes = device->subgroup_size;
    if (experts <= vkmoe_member_experts(device) * lanes)
        return vkmoe_kernel_of(shader, VKMOE_IN_F32, lanes, lanes);
    return vkmoe_kernel_of(shader, VKMOE_IN_F32, 0,
                           vkmoe_doubled(32, experts / 8, VKMOE_SMALL_THREADS));
}

void vkmoe_set_routing(const vkmoe_choosing *in, uint32_t splits, vkmoe_constants *c) {
    const vkmoe_description *d = in->layer;
    const vkmoe_router_layout at = vkmoe_router_layout_of(d);
    c->EXPERTS = d->experts, c->TOP_K = d->top_k, c->SCORING = d->scoring;
    c->GROUPS = d->groups, c->GROUPS_KEPT = d->groups_kept, c->GROUP_BEST = d->group_best;
    c->HASH_ROWS = d->hash_rows, c->NORMALIZE = d->normalize;
    c->ROUTER_BIAS_AT = at.bias, c->SELECTION_BIAS_AT = at.selection_bias;
    c->HASH_TABLE_AT = at.hash_table, c->MASKED = in->wishes->masked, c->SPLITS = splits;
}

void vkmoe_set_router(const vkmoe_choosing *in, uint32_t splits, vkmoe_constants *c) {
    c->ROUTER = 1, c->FORMAT_0 = c->FORMAT_1 = in->layer->router_format, c->SPLITS = splits;
    c->ROWS = in->layer->experts, c->COLUMNS = in->layer->hidden;
    c->OUTPUT_STRIDE = VKMOE_ROUND_UP(c->ROWS, 4U);
    vkmoe_set_reads_tokens(in, c);
}

void vkmoe_set_product(const vkmoe_choosing *in, uint32_t bank, uint32_t product,
                       vkmoe_constants *c) {
    const vkmoe_expert_description *expert = vkmoe_bank(in->layer, bank);
    const vkmoe_expert_layout at = vkmoe_expert_layout_of(in->layer, bank);
    if (product == VKMOE_DOWN) {
        c->ROWS = in->layer->hidden, c->COLUMNS = expert->width;
        c->FORMAT_0 = c->FORMAT_1 = expert->down_format;
        c->MATRIX_AT_0 = c->MATRIX_AT_1 = at.down, c->BIAS_AT_0 = c->BIAS_AT_1 = at.down_bias;
        return;
    }
    c->ROWS = expert->width, c->COLUMNS = in->layer->hidden;
    c->FORMAT_0 = expert->gate_format, c->MATRIX_AT_0 = at.gate, c->BIAS_AT_0 = at.gate_bias;
    c->FORMAT_1 = expert->up_format, c->MATRIX_AT_1 = at.up, c->BIAS_AT_1 = at.up_bias;
    c->GATED = 1, c->ACTIVATION = in->layer->activation;
    memcpy(&c->CLAMP_BITS, &expert->clamp, sizeof c->CLAMP_BITS);
}

void vkmoe_set_tile_product(const vkmoe_choosing *in, uint32_t bank, uint32_t product,
                            vkmoe_constants *c) {
    const vkmoe_choice *choice = in->choice;
    vkmoe_set_product(in, bank, product, c);
    const uint32_t step = VKMOE_MAX(choice->step_columns, 4);
    c->INPUT_STRIDE = VKMOE_ROUND_UP(c->COLUMNS, step);
    if (!choice->step_columns && c->GATED) vkmoe_set_reads_tokens(in, c);
    else if (!choice->step_columns) c->RAGGED = c->COLUMNS % 4 != 0;
    const uint32_t unit = !choice->run_columns ? 4 : c->GATED ? step : choice->run_columns;
    c->OUTPUT_STRIDE = VKMOE_ROUND_UP(c->ROWS, unit);
}

void vkmoe_set_reads_tokens(const vkmoe_choosing *in, vkmoe_constants *c) {
    c->HALF_SOURCE = in->wishes->tokens.float16, c->INPUT_STRIDE = in->wishes->tokens.input_stride;
    c->RAGGED = (in->layer->hidden | in->wishes->tokens.input_stride) % 4 != 0;
}

void vkmoe_set_writes_output(const vkmoe_choosing *in, vkmoe_constants *c) {
    c->ROWS = in->layer->hidden, c->TOP_K = in->layer->top_k;
    c->SHARED_COLUMNS = in->layer->shared.width, c->SHARED_GATED = in->layer->shared_gated;
    c->HALF_OUTPUT = in->wishes->tokens.float16;
    c->INPUT_STRIDE = in->wishes->tokens.input_stride,
    c->OUTPUT_STRIDE = in->wishes->tokens.output_stride;
    c->RAGGED = (in->layer->hidden | c->INPUT_STRIDE | c->OUTPUT_STRIDE) % 4 != 0;
}

vkmoe_kernel vkmoe_block_narrowing(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic,
                                   uint32_t scale_blocks) {
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_narrow_blocks, arithmetic, 0, 64);
    kernel.constants.TOP_BIT = in->top_bit, kernel.constants.SCALE_BLOCKS = scale_blocks;
    return kernel;
}
