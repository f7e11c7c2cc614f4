/* The rows of the ablations: those of DeepSeekMoE (arXiv:2401.06066), and V2's device limit. */
#include "util/error.h"

#include <vkmoe/layer_balance.h>

enum { MOST_DEFAULT_DEVICES = 8 };

const char *vkmoe_sweep_name(vkmoe_sweep sweep) {
    static const char *const NAMES[] = {"mask", "no-shared", "top-k", "devices"};
    return (uint32_t)sweep < VKMOE_COUNT(NAMES) ? NAMES[sweep] : NULL;
}

static uint32_t devices_of(const vkmoe_description *layer, uint32_t devices) {
    if (devices) return devices;
    if (layer->groups > 1) return layer->groups;
    for (devices = MOST_DEFAULT_DEVICES; layer->experts % devices;) devices--;
    return devices;
}

static vkmoe_status check_sweep(const vkmoe_description *layer, vkmoe_sweep sweep,
                                vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(layer, error));
    VKMOE_TRY(vkmoe_count_validate("sweep", (int)sweep, 0, VKMOE_SWEEP_COUNT - 1, error));
    if (sweep == VKMOE_SWEEP_NO_SHARED && !layer->shared.width)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the layer has no shared expert");
    if (sweep != VKMOE_SWEEP_NO_SHARED && layer->hash_rows)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "a hash layer takes its experts from a table");
    return VKMOE_OK;
}

vkmoe_status vkmoe_ablation_make(const vkmoe_description *description, vkmoe_sweep sweep,
                                 uint32_t value, uint32_t devices, vkmoe_ablation *ablation,
                                 vkmoe_error *error) {
    VKMOE_TRY(check_sweep(description, sweep, error));
    VKMOE_REQUIRE(ablation, error);
    const uint32_t least = sweep != VKMOE_SWEEP_NO_SHARED;
    VKMOE_TRY(vkmoe_count_validate("value", value, least, VKMOE_MAX_EXPERTS, error));
    vkmoe_ablation made = {.no_shared = sweep == VKMOE_SWEEP_NO_SHARED};
    vkmoe_switches *switches = &made.switches;
    if (sweep == VKMOE_SWEEP_MASK) switches->masked = value;
    else if (sweep == VKMOE_SWEEP_NO_SHARED) switches->top_k = description->top_k + value;
    else if (sweep == VKMOE_SWEEP_TOP_K) switches->top_k = value;
    else switches->devices = devices_of(description, devices), switches->devices_kept = value;
    vkmoe_description switched;
    VKMOE_TRY(vkmoe_switches_apply(switches, description, &switched, error));
    *ablation = made;
    return VKMOE_OK;
}

/* 0, 1, 2, 3, 4, 6, 8, 12, 16, 24... */
static uint32_t next_rung(uint32_t value) {
    return value < 2 ? value + 1 : value & (value - 1) ? value / 3 * 4 : value / 2 * 3;
}

static uint32_t last_value(const vkmoe_description *layer, vkmoe_sweep sweep, uint32_t devices) {
    const uint32_t top_k = layer->top_k;
    switch (sweep) {
    case VKMOE_SWEEP_MASK: /* the paper masks up to a quarter */
        return top_k > layer->experts / 4 ? top_k : layer->experts / 4;
    case VKMOE_SWEEP_NO_SHARED: return 1;
    case VKMOE_SWEEP_TOP_K: return 2 * top_k;
    default: return top_k < devices ? top_k : devices;
    }
}

vkmoe_status vkmoe_sweep_suggest(const vkmoe_description *description, vkmoe_sweep sweep,
                                 uint32_t devices, uint32_t *values, uint32_t *count,
                                 vkmoe_error *error) {
    VKMOE_TRY(check_sweep(description, sweep, error));
    VKMOE_REQUIRE(values, error);
    VKMOE_REQUIRE(count, error);
    vkmoe_ablation row;
    devices = devices_of(description, devices);
    if (sweep == VKMOE_SWEEP_DEVICES) {
        VKMOE_TRY(vkmoe_ablation_make(description, sweep, devices, devices, &row, error));
        if (devices == 1)
            return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the %u experts are on one device",
                              description->experts);
    }
    *count = 0;
    for (uint32_t value = 0; value <= last_value(description, sweep, devices);
         value = next_rung(value)) {
        const bool unchanged = sweep == VKMOE_SWEEP_TOP_K && value == description->top_k;
        if (!unchanged &&
            vkmoe_ablation_make(description, sweep, value, devices, &row, NULL) == VKMOE_OK)
            values[(*count)++] = value;
    }
    return *count ? VKMOE_OK
                  : VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                               "a token takes all the experts that it can reach");
}
