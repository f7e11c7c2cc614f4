/* Checking a description's fields against one another and the limits, and comparing two. */
#include <math.h>
#include <vkmoe/model.h>

#include "model/formats.h"
#include "model/validate.h"
#include "util/error.h"

/* `limit_name` says where the limit comes from. */
static vkmoe_status check_count(const char *field, uint32_t value, uint32_t limit,
                                const char *limit_name, vkmoe_error *error) {
    if (value >= 1 && value <= limit) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u, but must be from 1 to %u (%s)", field, value, limit,
                        limit_name);
}

#define CHECK_LIMIT(field, value, limit) VKMOE_TRY(check_count(field, value, limit, #limit, error))

static vkmoe_status check_product(const char *fields, uint32_t left, uint32_t right, uint32_t limit,
                                  vkmoe_error *error) {
    if ((uint64_t)left * right <= limit) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u x %u, but must be at most %u", fields, left, right, limit);
}

vkmoe_status vkmoe_format_validate(const char *field, vkmoe_format format, const char *row_field,
                                   uint32_t columns, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_count_validate(field, (int)format, 0, VKMOE_FORMAT_COUNT - 1, error));
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    if (columns % info->block_weights == 0) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s is %u, but must be a multiple of %u, since %s is %s", row_field,
                        columns, info->block_weights, field, info->name);
}

static vkmoe_status check_expert(const vkmoe_expert_description *expert, uint32_t hidden,
                                 vkmoe_error *error) {
    CHECK_LIMIT("width", expert->width, VKMOE_MAX_SIZE);
    VKMOE_TRY(
        check_product("width x hidden", expert->width, hidden, VKMOE_MAX_MATRIX_WEIGHTS, error));
    VKMOE_TRY(vkmoe_format_validate("gate_format", expert->gate_format, "hidden", hidden, error));
    VKMOE_TRY(vkmoe_format_validate("up_format", expert->up_format, "hidden", hidden, error));
    VKMOE_TRY(
        vkmoe_format_validate("down_format", expert->down_format, "width", expert->width, error));
    return vkmoe_amount_validate("clamp", expert->clamp, error);
}

static vkmoe_status check_experts(const vkmoe_description *layer, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_count_validate("activation", (int)layer->activation, 0,
                                   VKMOE_ACTIVATION_COUNT - 1, error));
    if (layer->shared_gated && !layer->shared.width)
        return VKMOE_REFUSE(error, "shared_gated is set, but the shared width is 0");
    if (check_expert(&layer->routed, layer->hidden, error) != VKMOE_OK)
        vkmoe_error_prefix(error, "routed experts");
    else if (layer->shared.width && check_expert(&layer->shared, layer->hidden, error) != VKMOE_OK)
        vkmoe_error_prefix(error, "shared expert");
    else return VKMOE_OK;
    return VKMOE_ERROR_ARGUMENT;
}

static vkmoe_status check_groups(const vkmoe_description *layer, vkmoe_error *error) {
    CHECK_LIMIT("groups", layer->groups, VKMOE_MAX_GROUPS);
    if (layer->experts % layer->groups)
        return VKMOE_REFUSE(error, "groups is %u, but must divide the %u experts", layer->groups,
                            layer->experts);
    const uint32_t size = layer->experts / layer->groups;
    VKMOE_TRY(check_count("groups_kept", layer->groups_kept, layer->groups, "groups", error));
    VKMOE_TRY(check_count("group_best", layer->group_best, size, "the experts in a group", error));
    return check_count("top_k", layer->top_k, layer->groups_kept * size,
                       "the experts in the kept groups", error);
}

static vkmoe_status check_hash(const vkmoe_description *layer, vkmoe_error *error) {
    if (layer->groups > 1)
        return VKMOE_REFUSE(error, "groups is %u, but hash routing takes no group limit",
                            layer->groups);
    if (layer->selection_biased)
        return VKMOE_REFUSE(error,
                            "selection_biased is set, but hash routing takes no selection bias");
    return check_product("hash_rows x top_k", layer->hash_rows, layer->top_k,
                         VKMOE_MAX_HASH_ENTRIES, error);
}

static vkmoe_status check_routing(const vkmoe_description *layer, vkmoe_error *error) {
    CHECK_LIMIT("experts", layer->experts, VKMOE_MAX_EXPERTS);
    CHECK_LIMIT("top_k", layer->top_k, VKMOE_MAX_TOP_K);
    VKMOE_TRY(check_count("top_k", layer->top_k, layer->experts, "experts", error));
    VKMOE_TRY(check_product("experts x hidden", layer->experts, layer->hidden,
                            VKMOE_MAX_MATRIX_WEIGHTS, error));
    VKMOE_TRY(vkmoe_count_validate("router_format", (int)layer->router_format, 0,
                                   VKMOE_FORMAT_COUNT - 1, error));
    if (!vkmoe_format_is_plain(layer->router_format))
        return VKMOE_REFUSE(error, "router_format is %s, but must be f32, f16 or bf16",
                            vkmoe_format_describe(layer->router_format)->name);
    VKMOE_TRY(vkmoe_count_validate("scoring", (int)layer->scoring, 0, VKMOE_SCORING_SQRT_SOFTPLUS,
                                   error));
    if (!isfinite(layer->scale))
        return VKMOE_REFUSE(error, "scale is %g, but must be finite", layer->scale);
    if (layer->hash_rows) VKMOE_TRY(check_hash(layer, error));
    return layer->groups ? check_groups(layer, error) : VKMOE_OK;
}

vkmoe_status vkmoe_description_validate(const vkmoe_description *description, vkmoe_error *error) {
    VKMOE_REQUIRE(description, error);
    VKMOE_TRY(vkmoe_extensions_validate("the description", description->next, error));
    CHECK_LIMIT("hidden", description->hidden, VKMOE_MAX_SIZE);
    VKMOE_TRY(check_routing(description, error));
    return check_experts(description, error);
}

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
