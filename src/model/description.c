#include "model/description.h"

#define SAME(field) (a->field == b->field)

static bool experts_equal(const vkmoe_expert_description *a, const vkmoe_expert_description *b) {
    return SAME(width) && SAME(gate_format) && SAME(up_format) && SAME(down_format) &&
           SAME(clamp) && SAME(biased);
}

bool vkmoe_descriptions_equal(const vkmoe_description *a, const vkmoe_description *b) {
    return SAME(hidden) && SAME(experts) && SAME(top_k) && experts_equal(&a->routed, &b->routed) &&
           experts_equal(&a->shared, &b->shared) && SAME(shared_gated) && SAME(activation) &&
           SAME(router_format) && SAME(router_biased) && SAME(scoring) && SAME(selection_biased) &&
           SAME(groups) && SAME(groups_kept) && SAME(group_best) && SAME(hash_rows) &&
           SAME(normalize) && SAME(scale);
}
