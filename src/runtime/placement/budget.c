#include "runtime/placement/budget.h"

#include "runtime/placement/homes.h"
#include "shared.h"
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MOST_BUDGET_BYTES 0x1p60

/* strtod would follow the host's locale. Returns what follows the number, or NULL. */
static const char *read_decimal(const char *text, double *number) {
    double digits = 0, divisor = 1;
    bool any = false;
    for (bool point = false; isdigit((unsigned char)*text) || (*text == '.' && !point); text++) {
        if (*text == '.') point = true;
        else any = true, digits = 10 * digits + (*text - '0'), divisor *= point ? 10 : 1;
    }
    *number = digits / divisor;
    return any ? text + (*text == ' ') : NULL;
}

/* 0 for what is no unit. */
static double unit_bytes(const char *unit) {
    static const char PREFIXES[] = "KMGT";
    const char *prefix = *unit ? strchr(PREFIXES, toupper((unsigned char)*unit)) : NULL;
    if (prefix) unit += 1 + (toupper((unsigned char)unit[1]) == 'I');
    const bool bytes = toupper((unsigned char)*unit) == 'B';
    if (unit[bytes] || !(prefix || bytes)) return 0;
    return prefix ? ldexp(1024, 10 * (int)(prefix - PREFIXES)) : 1;
}

vkmoe_status vkmoe_memory_parse(const char *text, vkmoe_memory_params *params, vkmoe_error *error) {
    VKMOE_REQUIRE(text, error);
    VKMOE_REQUIRE(params, error);
    double number;
    const char *unit = read_decimal(text, &number);
    vkmoe_memory_params parsed = {.head.type = VKMOE_EXTENSION_MEMORY};
    if (unit && !strcmp(unit, "%") && number <= 100)
        parsed.budget = VKMOE_BUDGET_SHARE, parsed.share = number / 100;
    else if (unit && unit_bytes(unit) > 0 && number * unit_bytes(unit) <= MOST_BUDGET_BYTES)
        parsed.budget = VKMOE_BUDGET_BYTES, parsed.bytes = (uint64_t)(number * unit_bytes(unit));
    else
        return VKMOE_REFUSE(error,
                            "'%.64s' is neither a size with its unit, such as 12G or 512M, nor a "
                            "share of the routed experts from 0%% to 100%%",
                            text);
    *params = parsed;
    return VKMOE_OK;
}

vkmoe_status vkmoe_budget_validate(const vkmoe_memory_params *budget, vkmoe_error *error) {
    if ((uint32_t)budget->budget > VKMOE_BUDGET_SHARE)
        return VKMOE_REFUSE(error, "budget is %d, which is no vkmoe_budget", (int)budget->budget);
    if ((budget->bytes && budget->budget != VKMOE_BUDGET_BYTES) ||
        (budget->share != 0 && budget->budget != VKMOE_BUDGET_SHARE))
        return VKMOE_REFUSE(error, "bytes goes only with VKMOE_BUDGET_BYTES, and share only with "
                                   "VKMOE_BUDGET_SHARE");
    if (!(budget->share >= 0 && budget->share <= 1))
        return VKMOE_REFUSE(error, "share is %g, but must be from 0 to 1", budget->share);
    return VKMOE_OK;
}

static uint64_t weight_room(const vkmoe_demand *demand) {
    return demand->room.device_bytes - VKMOE_MIN(demand->room.device_bytes, demand->working_bytes);
}

uint64_t vkmoe_demand_device_bytes(const vkmoe_demand *demand) {
    return demand->budget.budget == VKMOE_BUDGET_BYTES
               ? VKMOE_MIN(demand->budget.bytes, weight_room(demand))
               : weight_room(demand);
}

void vkmoe_fit_add(vkmoe_fit *fit, const vkmoe_pool *pool, uint64_t resident) {
    fit->experts += pool->count, fit->resident_experts += resident;
    fit->resident_bytes += resident * pool->expert_bytes;
    fit->host_bytes += (pool->count - resident) * pool->expert_bytes;
}

static uint64_t pool_bytes(const vkmoe_demand *demand, bool dense) {
    uint64_t bytes = 0;
    for (const vkmoe_pool *pool = demand->pools; pool; pool = pool->next)
        if (pool->dense == dense) bytes += pool->count * pool->expert_bytes;
    return bytes;
}

static void divide_among(const vkmoe_demand *demand, bool dense, vkmoe_fit *fit) {
    const uint64_t all = vkmoe_demand_device_bytes(demand), bytes = pool_bytes(demand, dense),
                   left = all - VKMOE_MIN(all, fit->fixed_bytes + fit->resident_bytes);
    double share = left >= bytes ? 1 : (double)left / (double)bytes;
    /* A share is of the dense MLPs only where there is nothing else. */
    if (demand->budget.budget == VKMOE_BUDGET_SHARE && !(dense && pool_bytes(demand, false)))
        share = fmin(share, demand->budget.share);
    for (vkmoe_pool *pool = demand->pools; pool; pool = pool->next) {
        if (pool->dense != dense) continue;
        /* The last factor undoes the rounding of a share such as 0.29. */
        pool->resident = (uint32_t)(share * pool->count * (1 + 0x1p-50));
        vkmoe_fit_add(fit, pool, pool->resident);
    }
}

vkmoe_fit vkmoe_fit_divide(const vkmoe_demand *demand) {
    vkmoe_fit fit = {.fixed_bytes = demand->fixed_bytes};
    divide_among(demand, true, &fit);
    divide_among(demand, false, &fit);
    return fit;
}

typedef struct size_text {
    char text[32];
} size_text;

static size_text size_of(uint64_t bytes) {
    const int unit = bytes >> 30 ? 3 : bytes >> 20 ? 2 : 1;
    size_text size;
    snprintf(size.text, sizeof size.text, "%.2f %ciB", ldexp((double)bytes, -10 * unit),
             " KMG"[unit]);
    return size;
}

vkmoe_status vkmoe_fit_check(const vkmoe_demand *demand, const vkmoe_fit *fit, uint64_t *host_taken,
                             vkmoe_error *error) {
    const uint64_t on_device = vkmoe_demand_device_bytes(demand);
    vkmoe_room room = demand->room;
    if (demand->one_heap)
        *host_taken += fit->fixed_bytes + fit->resident_bytes + demand->working_bytes;
    room.host_bytes -= VKMOE_MIN(room.host_bytes, *host_taken);
    *host_taken += fit->host_bytes;
    if (demand->working_bytes && fit->fixed_bytes > weight_room(demand))
        return VKMOE_FAIL(
            error, VKMOE_ERROR_MEMORY,
            "the weights outside the routed experts need %s on the device, the caches "
            "and steps %s more, and its free memory is %s",
            size_of(fit->fixed_bytes).text, size_of(demand->working_bytes).text,
            size_of(room.device_bytes).text);
    if (fit->fixed_bytes > on_device)
        return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                          "%srouters and shared experts need %s on the device, and %s is %s",
                          demand->working_bytes ? "attention, embeddings, " : "",
                          size_of(fit->fixed_bytes).text,
                          on_device < weight_room(demand) ? "the budget" : "its free memory",
                          size_of(on_device).text);
    if (fit->host_bytes <= room.host_bytes) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                      "the weights need %s, of which the device can take %s and host memory %s",
                      size_of(fit->fixed_bytes + fit->resident_bytes + fit->host_bytes).text,
                      size_of(fit->fixed_bytes + fit->resident_bytes).text,
                      size_of(room.host_bytes).text);
}

vkmoe_status vkmoe_demands_add(vkmoe_demand *demands, uint32_t members,
                               const vkmoe_description *layer, vkmoe_error *error) {
    uint64_t memory_bytes[VKMOE_MAX_DEVICES];
    uint32_t homes[VKMOE_MAX_EXPERTS], held[VKMOE_MAX_DEVICES] = {0};
    for (uint32_t i = 0; i < members; i++)
        memory_bytes[i] = VKMOE_MAX(demands[i].room.device_bytes, 1);
    VKMOE_TRY(vkmoe_homes_choose(layer, memory_bytes, members, NULL, homes, error));
    for (uint32_t i = 0; i < layer->experts; i++) held[homes[i]]++;
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(layer);
    demands[0].fixed_bytes += sizes.router_bytes + sizes.shared_bytes;
    for (uint32_t i = 0; i < members; i++) {
        vkmoe_pool *pool = vkmoe_pool_find(&demands[i].pools, layer);
        if (!pool) return VKMOE_FAIL_MEMORY(error);
        pool->count += held[i];
        if (!i || held[i]) demands[i].fixed_bytes += sizes.table_bytes;
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_demands_start(const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                 uint32_t members, vkmoe_demand *demands, vkmoe_error *error) {
    const vkmoe_memory_params given = budget ? *budget : (vkmoe_memory_params){0};
    VKMOE_TRY(vkmoe_budget_validate(&given, error));
    VKMOE_TRY(vkmoe_count_validate("members", members, 1, VKMOE_MAX_DEVICES, error));
    for (uint32_t i = 0; i < members; i++)
        demands[i] = (vkmoe_demand){
            .budget = given, .room = rooms ? rooms[i] : (vkmoe_room){UINT64_MAX, UINT64_MAX}};
    return VKMOE_OK;
}

vkmoe_status vkmoe_demands_judge(vkmoe_demand *demands, uint32_t members, vkmoe_status status,
                                 vkmoe_fit *fits, vkmoe_error *error) {
    uint64_t host_taken = 0;
    for (uint32_t i = 0; i < members; i++) {
        fits[i] = vkmoe_fit_divide(&demands[i]);
        vkmoe_pools_destroy(demands[i].pools);
        if (status != VKMOE_OK) continue;
        status = vkmoe_fit_check(&demands[i], &fits[i], &host_taken, error);
        if (status != VKMOE_OK && members > 1) vkmoe_error_prefix(error, "member %u", i);
    }
    return status;
}

vkmoe_status vkmoe_fit_estimate(const vkmoe_description *layers, uint32_t layer_count,
                                const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                uint32_t members, vkmoe_fit *fits, vkmoe_error *error) {
    vkmoe_demand demands[VKMOE_MAX_DEVICES];
    VKMOE_TRY(vkmoe_demands_start(budget, rooms, members, demands, error));
    VKMOE_REQUIRE(fits, error);
    if (layer_count) VKMOE_REQUIRE(layers, error);
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 0; status == VKMOE_OK && i < layer_count; i++)
        status = vkmoe_demands_add(demands, members, &layers[i], error);
    return vkmoe_demands_judge(demands, members, status, fits, error);
}
