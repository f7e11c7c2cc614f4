/* What segmentation does to a layer's description (DeepSeekMoE, arXiv 2401.06066, section 3). */
#include "lab/segment/block_steps.h"

#include <inttypes.h>
#include <string.h>

static vkmoe_status check_limit(const char *what, uint32_t count, uint32_t limit,
                                const vkmoe_segment_params *params, vkmoe_error *error) {
    const uint64_t result = (uint64_t)count * params->factor - params->shared;
    if (result <= limit) return VKMOE_OK;
    return VKMOE_REFUSE(error, "a factor of %u makes %" PRIu64 " %s, and the limit is %u",
                        params->factor, result, what, limit);
}

static vkmoe_status check_sharing(const vkmoe_segment_params *params, const vkmoe_moe_block *block,
                                  const vkmoe_description *layer, vkmoe_error *error) {
    const vkmoe_family *family = block->outline->family;
    if (!(family->traits & VKMOE_FAMILY_SHARED))
        return VKMOE_REFUSE(error, "no expert can become shared, since %s has %s", family->name,
                            layer->shared_gated ? "only a shared expert behind a gate"
                                                : "no shared expert in its format");
    if (layer->hash_rows)
        return VKMOE_REFUSE(
            error,
            "no expert can become shared, since the hash table of %s* names every routed expert",
            block->prefix.text);
    if (params->shared >= (uint64_t)layer->top_k * params->factor)
        return VKMOE_REFUSE(error,
                            "shared is %u, but must leave a routed expert among the %u of a token",
                            params->shared, layer->top_k * params->factor);
    /* Other programs form the groups even where all are kept. */
    const uint32_t groups =
        layer->groups ? layer->groups : block->outline->layers[block->layer].groups;
    if (groups && params->shared % groups)
        return VKMOE_REFUSE(
            error, "shared is %u, but must be a multiple of %u for the groups to stay equal",
            params->shared, groups);
    return VKMOE_OK;
}

static vkmoe_compensation choose_compensation(const vkmoe_outline *outline, uint32_t factor,
                                              const vkmoe_description *layer) {
    if (factor == 1 || !(layer->normalize || layer->scoring == VKMOE_SCORING_SOFTMAX))
        return VKMOE_COMPENSATION_NONE;
    /* The code that comes with DeepSeekMoE-16B predates routed_scaling_factor. */
    const bool is_first = outline->config_path && strcmp(outline->family->name, "deepseek") == 0;
    return (outline->family->traits & VKMOE_FAMILY_ROUTING_KEYS) && !is_first
               ? VKMOE_COMPENSATION_SCALE
               : VKMOE_COMPENSATION_DOWN_WEIGHTS;
}

/* V3, and llama.cpp for every model, rank a group by its best two scores. If a group held all
 * pieces of its best expert, two of them would be those two. So each group is repeated instead,
 * with one piece of each of its experts. The copies tie, and are kept together. */
static bool repeats_groups(const vkmoe_segmenter *job, const vkmoe_outline *outline,
                           const vkmoe_description *layer) {
    const bool stated_in_gguf = !outline->config_path && !outline->params.groups;
    return !job->params->shared && layer->groups && (layer->group_best > 1 || stated_in_gguf);
}

vkmoe_status vkmoe_segment_describe(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                                    const vkmoe_description *before, vkmoe_description *after,
                                    vkmoe_error *error) {
    const vkmoe_segment_params *params = job->params;
    const uint32_t factor = params->factor;
    if (before->routed.width % factor)
        return VKMOE_REFUSE(error, "the factor is %u, but must divide the experts' width of %u",
                            factor, before->routed.width);
    if (before->groups && before->group_best != (before->selection_biased ? 2 : 1))
        return VKMOE_REFUSE(error,
                            VKMOE_GROUP_BEST_KEY
                            " is %u, which other programs ignore, so they "
                            "would compute the result wrongly; cut the model that this one was "
                            "cut from, by the product of both factors",
                            before->group_best);
    if (params->shared) VKMOE_TRY(check_sharing(params, block, before, error));
    VKMOE_TRY(check_limit("experts", before->experts, VKMOE_MAX_EXPERTS, params, error));
    VKMOE_TRY(check_limit("experts for a token", before->top_k, VKMOE_MAX_TOP_K, params, error));

    *after = *before;
    after->experts = before->experts * factor - params->shared;
    after->top_k = before->top_k * factor - params->shared;
    after->routed.width /= factor;
    if (params->shared && !before->shared.width) {
        after->shared = after->routed;
        after->shared.width = 0;
    }
    after->shared.width += params->shared * after->routed.width;
    if (repeats_groups(job, block->outline, before))
        after->groups *= factor, after->groups_kept *= factor;
    job->result->compensation = choose_compensation(block->outline, factor, before);
    if (job->result->compensation == VKMOE_COMPENSATION_SCALE) after->scale *= (float)factor;
    return VKMOE_OK;
}

void vkmoe_segment_explain(const vkmoe_segmenter *job) {
    vkmoe_segment_result *result = job->result;
    const vkmoe_description *after = &result->after;
    result->changes_function = job->params->shared > 0;
    if (result->changes_function)
        vkmoe_segmenter_note(
            job,
            "This changes the function: every token now takes the %u isolated expert%s with a "
            "weight of 1, so the outputs differ and the model needs further training.",
            job->params->shared, job->params->shared == 1 ? "" : "s");
    if ((job->checkpoint->outline.family->traits & VKMOE_FAMILY_HASH) &&
        job->checkpoint->outline.config_path && after->shared.width > after->routed.width) {
        result->needs_vkmoe = true;
        vkmoe_segmenter_note(
            job,
            "Only vkmoe reads a V4 model with %u shared experts: transformers takes "
            "the shared expert to be as wide as a routed one, and does not load it.",
            after->shared.width / after->routed.width);
    }
    if (job->widened)
        vkmoe_segmenter_note(
            job,
            "The down weights are now F32, since 16 bits cannot hold them times %u. A "
            "factor that is a power of two keeps their type and size.",
            job->params->factor);
}
