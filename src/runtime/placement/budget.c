#include "runtime/placement/budget.h"

#include "shared.h"
#include "util/error.h"
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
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

static uint64_t device_bytes(const vkmoe_memory_params *budget, vkmoe_room room) {
    return budget->budget == VKMOE_BUDGET_BYTES ? VKMOE_MIN(budget->bytes, room.device_bytes)
                                                : room.device_bytes;
}

double vkmoe_budget_share(const vkmoe_memory_params *budget, vkmoe_room room, uint64_t fixed_bytes,
                          uint64_t routed_bytes) {
    const uint64_t all = device_bytes(budget, room), left = all - VKMOE_MIN(all, fixed_bytes);
    const double fitting = left >= routed_bytes ? 1 : (double)left / (double)routed_bytes;
    return budget->budget == VKMOE_BUDGET_SHARE ? fmin(fitting, budget->share) : fitting;
}

/* The last factor undoes the rounding of a share such as 0.29. */
uint64_t vkmoe_share_count(double share, uint64_t experts) {
    return (uint64_t)(share * (double)experts * (1 + 0x1p-50));
}

void vkmoe_fit_add(vkmoe_fit *fit, uint64_t expert_bytes, uint64_t experts, uint64_t resident) {
    fit->experts += experts, fit->resident_experts += resident;
    fit->resident_bytes += resident * expert_bytes;
    fit->host_bytes += (experts - resident) * expert_bytes;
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

vkmoe_status vkmoe_fit_check(const vkmoe_fit *fit, const vkmoe_memory_params *budget,
                             vkmoe_room room, vkmoe_error *error) {
    const uint64_t on_device = device_bytes(budget, room);
    if (fit->fixed_bytes > on_device)
        return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                          "routers and shared experts need %s on the device, and %s is %s",
                          size_of(fit->fixed_bytes).text,
                          on_device < room.device_bytes ? "the budget" : "its free memory",
                          size_of(on_device).text);
    if (fit->host_bytes <= room.host_bytes) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                      "the weights need %s, of which the device can take %s and host memory %s",
                      size_of(fit->fixed_bytes + fit->resident_bytes + fit->host_bytes).text,
                      size_of(fit->fixed_bytes + fit->resident_bytes).text,
                      size_of(room.host_bytes).text);
}

/* The experts of one size that one member holds. */
typedef struct size_class {
    uint64_t expert_bytes, experts;
} size_class;

typedef struct estimate {
    uint32_t members, class_count;
    uint64_t memory_bytes[VKMOE_MAX_DEVICES];
    size_class (*classes)[VKMOE_MAX_DEVICES];
    vkmoe_fit *fits;
} estimate;

static vkmoe_status add_layer(estimate *e, const vkmoe_description *layer, vkmoe_error *error) {
    uint32_t homes[VKMOE_MAX_EXPERTS], index = 0;
    VKMOE_TRY(vkmoe_homes_choose(layer, e->memory_bytes, e->members, NULL, homes, error));
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(layer);
    while (index < e->class_count && e->classes[index][0].expert_bytes != sizes.expert_bytes)
        index++;
    e->class_count += index == e->class_count;
    bool holds[VKMOE_MAX_DEVICES] = {true};
    for (uint32_t i = 0; i < layer->experts; i++)
        e->classes[index][homes[i]].experts++, holds[homes[i]] = true;
    for (uint32_t member = 0; member < e->members; member++) {
        e->classes[index][member].expert_bytes = sizes.expert_bytes;
        if (holds[member]) e->fits[member].fixed_bytes += sizes.table_bytes;
    }
    e->fits[0].fixed_bytes += sizes.router_bytes + sizes.shared_bytes;
    return VKMOE_OK;
}

static void divide(const estimate *e, uint32_t member, const vkmoe_memory_params *budget,
                   vkmoe_room room) {
    vkmoe_fit *fit = &e->fits[member];
    uint64_t routed_bytes = 0;
    for (uint32_t i = 0; i < e->class_count; i++)
        routed_bytes += e->classes[i][member].expert_bytes * e->classes[i][member].experts;
    const double share = vkmoe_budget_share(budget, room, fit->fixed_bytes, routed_bytes);
    for (uint32_t i = 0; i < e->class_count; i++) {
        const size_class *c = &e->classes[i][member];
        vkmoe_fit_add(fit, c->expert_bytes, c->experts, vkmoe_share_count(share, c->experts));
    }
}

static vkmoe_room room_of(const vkmoe_room *rooms, uint32_t member) {
    return rooms ? rooms[member] : (vkmoe_room){UINT64_MAX, UINT64_MAX};
}

static vkmoe_status judge(const estimate *e, const vkmoe_memory_params *budget,
                          const vkmoe_room *rooms, vkmoe_error *error) {
    for (uint32_t i = 0; i < e->members; i++) divide(e, i, budget, room_of(rooms, i));
    uint64_t host_taken = 0;
    for (uint32_t i = 0; i < e->members; i++) {
        vkmoe_room room = room_of(rooms, i);
        room.host_bytes -= VKMOE_MIN(room.host_bytes, host_taken);
        host_taken += e->fits[i].host_bytes;
        if (vkmoe_fit_check(&e->fits[i], budget, room, error) == VKMOE_OK) continue;
        if (e->members > 1) vkmoe_error_prefix(error, "member %u", i);
        return VKMOE_ERROR_MEMORY;
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_fit_estimate(const vkmoe_description *layers, uint32_t layer_count,
                                const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                uint32_t members, vkmoe_fit *fits, vkmoe_error *error) {
    const vkmoe_memory_params given = budget ? *budget : (vkmoe_memory_params){0};
    VKMOE_TRY(vkmoe_budget_validate(&given, error));
    VKMOE_REQUIRE(fits, error);
    if (layer_count) VKMOE_REQUIRE(layers, error);
    if (!members || members > VKMOE_MAX_DEVICES)
        return VKMOE_REFUSE(error, "members is %u, but must be from 1 to %u", members,
                            VKMOE_MAX_DEVICES);
    estimate e = {.members = members, .fits = memset(fits, 0, members * sizeof *fits)};
    for (uint32_t i = 0; i < members; i++)
        e.memory_bytes[i] = VKMOE_MAX(room_of(rooms, i).device_bytes, 1);
    e.classes = calloc((size_t)layer_count + 1, sizeof *e.classes);
    vkmoe_status status = e.classes ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
    for (uint32_t i = 0; status == VKMOE_OK && i < layer_count; i++)
        status = add_layer(&e, &layers[i], error);
    if (status == VKMOE_OK) status = judge(&e, &given, rooms, error);
    free(e.classes);
    return status;
}
