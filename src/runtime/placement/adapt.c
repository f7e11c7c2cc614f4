/* Follows the routing: picks heat an expert, heat decays, and an expert in host memory that is
 * clearly hotter than a resident one takes its slot. "Clearly" is judged against chance, by which
 * counts of picks are Poisson, so even routing moves next to nothing.
 *
 * Time is counted in picks for each expert of the pool, so the rule holds for any shape and any
 * number of layers. */
#include "runtime/placement/adapt.h"

#include "runtime/placement/move.h"
#include <math.h>

static const double HALF_LIVES[VKMOE_HEATS] = {[VKMOE_RECENT] = 0.25, [VKMOE_LASTING] = 32};
#define REVIEW_TIME 0.125 /* the least between two looks for exchanges */
#define LONGEST_STEP 2.0  /* that one batch counts for, so that it does not erase all history */
#define RECENT_GAP 0.5    /* in picks, once what chance explains is taken off */
#define LASTING_GAP 5.0   /* squared, in variances */

void vkmoe_set_seed(vkmoe_expert_set *set, const double *loads) {
    const uint32_t experts = set->layer->description.experts;
    double mean = 0;
    for (uint32_t i = 0; i < experts; i++) mean += loads[i] / experts;
    for (uint32_t i = 0; mean > 0 && i < experts; i++)
        set->experts[i].heat[VKMOE_LASTING] = (float)(loads[i] / mean * HALF_LIVES[VKMOE_LASTING]);
}

static vkmoe_placed_expert *picked(vkmoe_expert_set *set, int32_t id) {
    const bool real = (uint32_t)id < set->layer->description.experts;
    return real && set->experts[id].set ? &set->experts[id] : NULL;
}

void vkmoe_set_count_picks(vkmoe_expert_set *set, const int32_t *expert_ids, size_t picks,
                           bool over_bus) {
    vkmoe_counters *counters = &set->pool->device->counters;
    for (size_t i = 0; i < picks; i++) {
        const vkmoe_placed_expert *expert = picked(set, expert_ids[i]);
        if (!expert) continue;
        const bool missed = vkmoe_expert_is_on(expert, VKMOE_ON_HOST);
        counters->hits += !missed, counters->misses += missed;
        if (missed && over_bus) counters->missed_bytes += set->pool->expert_bytes;
    }
}

/* The gap in recent heat that calls for an exchange. It is small while the experts in host memory
 * differ by far more than chance, as after a shift, and endless while they do not. */
static double least_recent_gap(const vkmoe_pool *pool) {
    double sum = 0, squares = 0;
    for (uint32_t i = 0; i < pool->count; i++) {
        const double heat = pool->experts[i]->heat[VKMOE_RECENT];
        if (vkmoe_expert_is_on(pool->experts[i], VKMOE_ON_HOST))
            sum += heat, squares += heat * heat;
    }
    const double count = pool->taken[VKMOE_ON_HOST], mean = sum / count;
    const double variance = squares / count - mean * mean,
                 by_chance = mean * pool->recent_variance / pool->recent_heat;
    return variance > by_chance ? fmax(RECENT_GAP, mean) / (1 - by_chance / variance) : INFINITY;
}

static bool is_worth_it(const vkmoe_placed_expert *hot, const vkmoe_placed_expert *cold,
                        uint32_t scale, double recent_gap) {
    const double gap = hot->heat[scale] - cold->heat[scale];
    if (scale == VKMOE_RECENT) return gap > recent_gap;
    /* Lasting heat alone would undo a recent shift. */
    return gap > sqrt(LASTING_GAP * (hot->heat[scale] + cold->heat[scale])) &&
           hot->heat[VKMOE_RECENT] > cold->heat[VKMOE_RECENT];
}

/* The experts in one memory as a heap, with the likeliest to move on top. The heat of residents is
 * negated, so that the coldest is. */
typedef struct heap {
    vkmoe_rank *ranks;
    uint32_t count;
} heap;

static bool is_ahead(vkmoe_rank a, vkmoe_rank b) {
    return a.heat != b.heat ? a.heat > b.heat : a.index < b.index;
}

static void sift(const heap *h, uint32_t at) {
    const vkmoe_rank sinking = h->ranks[at];
    for (uint32_t child; (child = 2 * at + 1) < h->count; at = child) {
        child += child + 1 < h->count && is_ahead(h->ranks[child + 1], h->ranks[child]);
        if (!is_ahead(h->ranks[child], sinking)) break;
        h->ranks[at] = h->ranks[child];
    }
    h->ranks[at] = sinking;
}

static heap heap_of(const vkmoe_pool *pool, vkmoe_memory where, uint32_t scale, vkmoe_rank *ranks) {
    heap h = {ranks, 0};
    for (uint32_t i = 0; i < pool->count; i++) {
        const float heat = pool->experts[i]->heat[scale];
        if (vkmoe_expert_is_on(pool->experts[i], where))
            ranks[h.count++] = (vkmoe_rank){where == VKMOE_ON_HOST ? heat : -heat, i};
    }
    for (uint32_t i = h.count / 2; i-- > 0;) sift(&h, i);
    return h;
}

static vkmoe_placed_expert *take_next(const vkmoe_pool *pool, heap *h) {
    const uint32_t index = h->ranks[0].index;
    h->ranks[0] = h->ranks[--h->count];
    sift(h, 0);
    return pool->experts[index];
}

/* Pairs the hottest in host memory with the coldest residents, for as long as that is worth it. */
static vkmoe_status exchange(vkmoe_mover *mover, uint32_t scale, vkmoe_error *error) {
    const vkmoe_pool *pool = mover->pool;
    const double recent_gap = scale == VKMOE_RECENT ? least_recent_gap(pool) : 0;
    if (isinf(recent_gap)) return VKMOE_OK;
    heap waiting = heap_of(pool, VKMOE_ON_HOST, scale, pool->ranks),
         resident = heap_of(pool, VKMOE_ON_DEVICE, scale, pool->ranks + waiting.count);
    while (waiting.count && resident.count) {
        vkmoe_placed_expert *hot = take_next(pool, &waiting), *cold = take_next(pool, &resident);
        if (!is_worth_it(hot, cold, scale, recent_gap)) break;
        VKMOE_TRY(vkmoe_mover_swap(mover, hot, cold, error));
    }
    return VKMOE_OK;
}

/* Without the memory for exchanges, experts work where they are until the next review. */
static vkmoe_status review(vkmoe_pool *pool, vkmoe_error *error) {
    vkmoe_mover mover = {.pool = pool};
    vkmoe_error why;
    vkmoe_status status = VKMOE_OK;
    for (uint32_t scale = 0; status == VKMOE_OK && scale < VKMOE_HEATS; scale++)
        status = exchange(&mover, scale, &why);
    if (status == VKMOE_OK) status = vkmoe_mover_finish(&mover, &why);
    for (uint32_t scale = 0; scale < VKMOE_HEATS; scale++) {
        const double kept = exp2(-pool->picks / (pool->count * HALF_LIVES[scale]));
        for (uint32_t i = 0; i < pool->count; i++) pool->experts[i]->heat[scale] *= (float)kept;
        if (scale == VKMOE_RECENT) pool->recent_heat *= kept, pool->recent_variance *= kept * kept;
    }
    pool->picks = 0;
    return status == VKMOE_ERROR_DEVICE && pool->device->lost
               ? VKMOE_FAIL(error, status, "%s", why.message)
               : VKMOE_OK;
}

vkmoe_status vkmoe_set_adapt(vkmoe_expert_set *set, const int32_t *expert_ids, size_t picks,
                             vkmoe_error *error) {
    vkmoe_pool *pool = set->pool;
    if (!pool->taken[VKMOE_ON_HOST] || pool->device->budget.pinned) return VKMOE_OK;
    pool->sorted = 0;
    /* Reviews wait until a layer comes round again. Midway through a model, the layers that are
     * about to run would look coldest. */
    if (set->laps > pool->lap) {
        pool->lap++;
        if (pool->picks > REVIEW_TIME * pool->count) VKMOE_TRY(review(pool, error));
    }
    set->laps = pool->lap + 1;
    const double weight = fmin(1, LONGEST_STEP * set->layer->description.experts / (double)picks);
    for (size_t i = 0; i < picks; i++) {
        vkmoe_placed_expert *expert = picked(set, expert_ids[i]);
        if (!expert) continue;
        for (uint32_t scale = 0; scale < VKMOE_HEATS; scale++) expert->heat[scale] += (float)weight;
        pool->picks += weight, pool->recent_heat += weight,
            pool->recent_variance += weight * weight;
    }
    return VKMOE_OK;
}
