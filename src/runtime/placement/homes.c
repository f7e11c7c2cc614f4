/* Chooses the placement table. Its units are routing groups where those can stay whole, and else
 * experts. */
#include "runtime/placement/homes.h"

#include "model/extensions.h"
#include "util/error.h"
#include <math.h>
#include <stdlib.h>

enum { MOST_SWEEPS = 16 };

typedef struct place {
    uint32_t units;
    double load;
} place;

typedef struct dealing {
    uint32_t units, unit_experts, place_count;
    uint32_t run; /* units trade places only within runs of this many */
    place *places;
    uint32_t *homes; /* of the units */
    double *loads;
} dealing;

/* Each unit in turn counts toward the place that it leaves least full. Places then get runs. */
static void deal(const dealing *d, const uint64_t *memory_bytes) {
    for (uint32_t unit = 0; unit < d->units; unit++) {
        uint32_t best = 0;
        for (uint32_t i = 1; i < d->place_count; i++)
            if ((d->places[i].units + 1.0) * (double)memory_bytes[best] <
                (d->places[best].units + 1.0) * (double)memory_bytes[i])
                best = i;
        d->places[best].units++;
    }
    for (uint32_t i = 0, unit = 0; i < d->place_count; i++)
        for (uint32_t n = 0; n < d->places[i].units; n++) d->homes[unit++] = i;
}

/* Makes the trade of unit `a` that lowers the sum of the places' squared loads most, if any does.
 */
static bool trade(const dealing *d, uint32_t a) {
    const uint32_t first = a / d->run * d->run;
    uint32_t best = a;
    double best_gain = 0;
    for (uint32_t b = first; b < first + d->run; b++) {
        const double moved = d->loads[a] - d->loads[b],
                     gap = d->places[d->homes[a]].load - d->places[d->homes[b]].load;
        if (moved * (gap - moved) > best_gain) best = b, best_gain = moved * (gap - moved);
    }
    const uint32_t from = d->homes[a], to = d->homes[best];
    d->places[from].load -= d->loads[a] - d->loads[best];
    d->places[to].load += d->loads[a] - d->loads[best];
    d->homes[a] = to, d->homes[best] = from;
    return best != a;
}

static void even_out(const dealing *d, const double *loads) {
    const uint32_t experts = d->units * d->unit_experts;
    double most = 0;
    for (uint32_t i = 0; i < experts; i++) most = fmax(most, loads[i]);
    if (most == 0) return;
    for (uint32_t i = 0; i < experts; i++) {
        d->loads[i / d->unit_experts] += loads[i] / most;
        d->places[d->homes[i / d->unit_experts]].load += loads[i] / most;
    }
    bool traded = true;
    for (uint32_t sweep = 0; traded && sweep < MOST_SWEEPS; sweep++) {
        traded = false;
        for (uint32_t unit = 0; unit < d->units; unit++) traded |= trade(d, unit);
    }
}

static vkmoe_status check(const vkmoe_description *description, const uint64_t *memory_bytes,
                          uint32_t places, const double *loads, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_description_validate(description, error));
    VKMOE_REQUIRE(memory_bytes, error);
    VKMOE_TRY(vkmoe_count_validate("places", places, 1, VKMOE_MAX_PLACES, error));
    for (uint32_t i = 0; loads && i < description->experts; i++)
        if (!isfinite(loads[i]) || loads[i] < 0)
            return VKMOE_REFUSE(error, "loads[%u] is %g, but must be finite and at least 0", i,
                                loads[i]);
    return VKMOE_OK;
}

vkmoe_status vkmoe_homes_choose(const vkmoe_description *description, const uint64_t *memory_bytes,
                                uint32_t places, const double *loads, uint32_t *homes,
                                vkmoe_error *error) {
    VKMOE_TRY(check(description, memory_bytes, places, loads, error));
    VKMOE_REQUIRE(homes, error);
    const uint32_t experts = description->experts,
                   groups = description->groups ? description->groups : 1;
    const uint32_t units = places <= groups ? groups : experts;
    const dealing d = {.units = units,
                       .unit_experts = experts / units,
                       .place_count = places,
                       .run = places <= groups ? groups : experts / groups,
                       .places = calloc(places, sizeof(place)),
                       .homes = homes,
                       .loads = calloc(units, sizeof(double))};
    const bool allocated = d.places && d.loads;
    if (allocated) {
        deal(&d, memory_bytes);
        if (loads) even_out(&d, loads);
        for (uint32_t i = experts; i-- > 0;) homes[i] = homes[i / d.unit_experts];
    }
    free(d.places);
    free(d.loads);
    return allocated ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

vkmoe_status vkmoe_homes_resolve(const vkmoe_description *description, const vkmoe_extension *next,
                                 const uint64_t *memory_bytes, uint32_t places, uint32_t *homes,
                                 vkmoe_error *error) {
    const vkmoe_placement_params *asked = vkmoe_extension_find(next, VKMOE_EXTENSION_PLACEMENT);
    /* Also beside the caller's table, for its checks. */
    VKMOE_TRY(vkmoe_homes_choose(description, memory_bytes, places, asked ? asked->loads : NULL,
                                 homes, error));
    for (uint32_t i = 0; asked && asked->homes && i < description->experts; i++) {
        homes[i] = asked->homes[i];
        if (homes[i] >= places)
            return VKMOE_REFUSE(error, "homes[%u] is %u, but must be from 0 to %u", i, homes[i],
                                places - 1);
    }
    return VKMOE_OK;
}
