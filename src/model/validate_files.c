/* Whether the files that weights lie in are still what they were. It goes by the views' addresses,
 * so that it holds for any weights that a host puts together from them. */
#include "model/formats.h"
#include "model/validate.h"
#include "util/error.h"

#ifdef __STDC_NO_ATOMICS__
static vkmoe_views_check *volatile watcher;
#else
static vkmoe_views_check *_Atomic watcher;
#endif

void vkmoe_views_watch(vkmoe_views_check *check) { watcher = check; }

static vkmoe_status check_views(const void *const *views, size_t count, vkmoe_error *error) {
    vkmoe_views_check *check = watcher;
    return check ? check(views, count, error) : VKMOE_OK;
}

vkmoe_status vkmoe_router_check_files(const vkmoe_weights *weights, vkmoe_error *error) {
    const vkmoe_description *layer = &weights->description;
    const void *const views[] = {weights->router.data,
                                 layer->router_biased ? weights->router_bias.data : NULL,
                                 layer->selection_biased ? weights->selection_bias.data : NULL,
                                 layer->hash_rows ? weights->hash_table : NULL};
    return check_views(views, VKMOE_COUNT(views), error);
}

vkmoe_status vkmoe_expert_check_files(const vkmoe_weights *weights, uint32_t index,
                                      vkmoe_error *error) {
    const vkmoe_description *layer = &weights->description;
    const bool shared = index == layer->experts;
    const vkmoe_expert *expert = shared ? &weights->shared : &weights->experts[index];
    const vkmoe_matrix *const matrices[] = {&expert->gate, &expert->up, &expert->down};
    const vkmoe_matrix *const biases[] = {&expert->gate_bias, &expert->up_bias, &expert->down_bias};
    const void *views[3 * VKMOE_COUNT(matrices) + 1];
    size_t count = 0;
    for (size_t i = 0; i < VKMOE_COUNT(matrices); i++) {
        views[count++] = matrices[i]->data;
        if (vkmoe_format_has_scales(matrices[i]->format)) views[count++] = matrices[i]->scales.data;
        if ((shared ? layer->shared : layer->routed).biased) views[count++] = biases[i]->data;
    }
    if (shared && layer->shared_gated) views[count++] = weights->shared_gate.data;
    return check_views(views, count, error);
}
