#include "gpu/offsets.h"

#include "interface.h"

const vkmoe_expert_description *vkmoe_bank(const vkmoe_description *description, uint32_t bank) {
    return bank == VKMOE_ROUTED ? &description->routed : &description->shared;
}

static uint32_t place_matrix(uint32_t *end, vkmoe_format format, uint32_t rows, uint32_t columns) {
    const uint32_t at = *end;
    *end = vkmoe_planes_of(format, rows, columns, at).end;
    return at;
}

static uint32_t place_words(uint32_t *end, bool present, uint32_t words) {
    if (!present) return VKMOE_NONE;
    const uint32_t at = *end;
    *end += VKMOE_ROUND_UP(words, 32U);
    return at;
}

vkmoe_router_layout vkmoe_router_layout_of(const vkmoe_description *description) {
    const vkmoe_description *d = description;
    vkmoe_router_layout at = {0};
    place_matrix(&at.end, d->router_format, d->experts, d->hidden);
    at.bias = place_words(&at.end, d->router_biased, d->experts);
    at.selection_bias = place_words(&at.end, d->selection_biased, d->experts);
    at.hash_table = place_words(&at.end, d->hash_rows != 0, d->hash_rows * d->top_k);
    return at;
}

vkmoe_expert_layout vkmoe_expert_layout_of(const vkmoe_description *description, uint32_t bank) {
    const vkmoe_expert_description *expert = vkmoe_bank(description, bank);
    const uint32_t hidden = description->hidden, width = expert->width;
    vkmoe_expert_layout at = {0};
    if (!width) return at;
    at.gate = place_matrix(&at.end, expert->gate_format, width, hidden);
    at.up = place_matrix(&at.end, expert->up_format, width, hidden);
    at.down = place_matrix(&at.end, expert->down_format, hidden, width);
    at.gate_bias = place_words(&at.end, expert->biased, width);
    at.up_bias = place_words(&at.end, expert->biased, width);
    at.down_bias = place_words(&at.end, expert->biased, hidden);
    at.shared_gate = bank == VKMOE_SHARED && description->shared_gated
                         ? place_matrix(&at.end, VKMOE_FORMAT_F32, 1, hidden)
                         : VKMOE_NONE;
    return at;
}

vkmoe_sizes vkmoe_description_get_sizes(const vkmoe_description *description) {
    vkmoe_sizes sizes = {
        .router_bytes = 4ULL * vkmoe_router_layout_of(description).end,
        .table_bytes = VKMOE_ROUND_UP(
            (VKMOE_EMPTY_ENTRY(description->experts) + 1ULL) * sizeof(uint64_t), 128U),
        .expert_bytes = 4ULL * vkmoe_expert_layout_of(description, VKMOE_ROUTED).end,
        .shared_bytes = 4ULL * vkmoe_expert_layout_of(description, VKMOE_SHARED).end,
    };
    sizes.total_bytes = sizes.router_bytes + sizes.table_bytes + sizes.shared_bytes +
                        description->experts * sizes.expert_bytes;
    return sizes;
}
