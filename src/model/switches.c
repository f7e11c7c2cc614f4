#include <vkmoe/switches.h>

#include "util/error.h"

static vkmoe_status limit_devices(const vkmoe_switches *switches, vkmoe_description *layer,
                                  vkmoe_error *error) {
    const uint32_t devices = switches->devices;
    if (!devices || devices > VKMOE_MAX_GROUPS || layer->experts % devices)
        return VKMOE_REFUSE(error,
                            "devices is %u, but must divide the %u experts and be at most %u",
                            devices, layer->experts, VKMOE_MAX_GROUPS);
    if (!switches->devices_kept || switches->devices_kept > devices)
        return VKMOE_REFUSE(error, "devices_kept is %u, but must be from 1 to %u (devices)",
                            switches->devices_kept, devices);
    const uint32_t size = layer->experts / devices, best = layer->groups ? layer->group_best : 1;
    layer->groups = devices, layer->groups_kept = switches->devices_kept;
    layer->group_best = best < size ? best : size;
    return VKMOE_OK;
}

vkmoe_status vkmoe_switches_apply(const vkmoe_switches *switches,
                                  const vkmoe_description *description, vkmoe_description *switched,
                                  vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(description, error));
    VKMOE_REQUIRE(switched, error);
    vkmoe_description layer = *switched = *description;
    if (!switches) return VKMOE_OK;
    if (switches->top_k) layer.top_k = switches->top_k;
    const bool limited = switches->devices || switches->devices_kept;
    if (layer.hash_rows && (layer.top_k != description->top_k || switches->masked || limited))
        return VKMOE_REFUSE(error, "a hash layer takes its experts from a table, and so has no "
                                   "top_k, masked or devices to switch");
    if (limited) VKMOE_TRY(limit_devices(switches, &layer, error));
    const uint32_t within =
        layer.groups ? layer.experts / layer.groups * layer.groups_kept : layer.experts;
    if ((uint64_t)layer.top_k + switches->masked > within)
        return VKMOE_REFUSE(error,
                            "top_k is %u and masked %u, but a token can reach only %u experts",
                            layer.top_k, switches->masked, within);
    VKMOE_TRY(vkmoe_description_validate(&layer, error));
    *switched = layer;
    return VKMOE_OK;
}
