#include "gpu/jobs.h"

uint32_t vkmoe_class_tokens(const vkmoe_choice *choice, uint32_t size_class) {
    return choice->kernels[vkmoe_tile_job(VKMOE_ROUTED, VKMOE_UP, size_class)]
        .constants.TILE_TOKENS;
}

uint32_t vkmoe_choose_class(const vkmoe_choice *choice, uint32_t tokens) {
    uint32_t size_class = 0;
    while (size_class + 1 < choice->classes && tokens > vkmoe_class_tokens(choice, size_class))
        size_class++;
    return size_class;
}

uint32_t vkmoe_most_tiles(const vkmoe_choice *choice, const vkmoe_description *description,
                          uint32_t tokens) {
    /* Full tiles of the largest class, and a last one for each expert. A chunk that uses only
     * smaller classes fits in one of its largest, so that top_k full tiles hold all its pairs. */
    return tokens * description->top_k / vkmoe_class_tokens(choice, choice->classes - 1) +
           description->experts + description->top_k;
}
