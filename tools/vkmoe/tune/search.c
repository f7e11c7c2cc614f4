#include "search.h"

#include <math.h>
#include <string.h>

#include "common/output.h"
#include "trial.h"

#define LEAST_SPEEDUP 1.03
#define MOST_SPREAD 1.10 /* between the times of the same kernels, on a quiet device */

enum { ROUNDS = 4, MOST_TOKENS = 4096, MOST_SOFTWARE_TOKENS = 256 };

typedef struct search {
    const chain *layers;
    search_result *found;
    vkmoe_knob knob;
    uint32_t tokens[VKMOE_MAX_KNOB_VALUES + 1]; /* at which the knob is judged, up to a 0 */
    vkmoe_error *error;
} search;

/* Tiles are judged with about 8, 48 and 256 tokens for each expert. */
static void choose_tokens(search *s) {
    static const uint32_t MAT_VEC[] = {1, 4}, SELECT[] = {1, 2, 4, 8},
                          EXPERT_LOADS[] = {8, 48, 256};
    const vkmoe_description *layer = &s->layers->description;
    memset(s->tokens, 0, sizeof s->tokens);
    if (s->knob < VKMOE_KNOB_SELECT_APART) memcpy(s->tokens, MAT_VEC, sizeof MAT_VEC);
    else if (s->knob == VKMOE_KNOB_SELECT_APART) memcpy(s->tokens, SELECT, sizeof SELECT);
    else {
        const double most = chain_is_on_software(s->layers) ? MOST_SOFTWARE_TOKENS : MOST_TOKENS;
        for (size_t i = 0; i < VKMOE_COUNT(EXPERT_LOADS); i++)
            s->tokens[i] = (uint32_t)fmin(
                fmax((double)EXPERT_LOADS[i] * layer->experts / layer->top_k, 65), most);
    }
}

static vkmoe_tuning with_value(const search *s, uint32_t value) {
    vkmoe_tuning tuning = s->found->tuning;
    tuning.knobs[s->knob] = value;
    return tuning;
}

static uint32_t resolved_value(const search *s, const vkmoe_tuning *tuning) {
    vkmoe_tuning resolved = {0};
    vkmoe_device_resolve_tuning(s->layers->device, &s->layers->description, tuning, &resolved,
                                NULL);
    return resolved.knobs[s->knob];
}

static vkmoe_status check_all(const search *s, const vkmoe_tuning *tuning) {
    for (const uint32_t *tokens = s->tokens; *tokens; tokens++)
        VKMOE_TRY(trial_check(s->layers, tuning, *tokens, s->error));
    return VKMOE_OK;
}

/* The geometric mean over the token counts. NaN after a failure. */
static double time_all(const search *s, const vkmoe_tuning *tuning) {
    double logs = 0, seconds;
    uint32_t count = 0;
    for (; s->tokens[count]; count++, logs += log(seconds))
        if (trial_time(s->layers, tuning, s->tokens[count], &seconds, s->error) != VKMOE_OK)
            return NAN;
    return exp(logs / count);
}

static bool is_sound(const search *s, const vkmoe_tuning *candidate) {
    const line name = line_of("%s: %s %u", s->layers->name, vkmoe_knob_describe(s->knob)->name,
                              candidate->knobs[s->knob]);
    progress_show("%s", name.text);
    s->found->tried++;
    if (check_all(s, candidate) == VKMOE_OK) return true;
    s->found->rejected++;
    complain("%s is left out: %s", name.text, s->error->message);
    return false;
}

/* Of the knob's sound values, the one whose single timing was the shortest. */
static vkmoe_status nominate_value(search *s, uint32_t usual, uint32_t *nominee) {
    const vkmoe_knob_info *info = vkmoe_knob_describe(s->knob);
    VKMOE_TRY(check_all(s, &s->found->tuning));
    double shortest = INFINITY;
    for (const uint32_t *value = info->values; value < info->values + info->value_count; value++) {
        const vkmoe_tuning candidate = with_value(s, *value);
        if (*value == usual || resolved_value(s, &candidate) != *value || !is_sound(s, &candidate))
            continue;
        const double seconds = time_all(s, &candidate);
        if (seconds < shortest) shortest = seconds, *nominee = *value;
    }
    return VKMOE_OK;
}

/* Times both paths at each of the knob's values, and takes the crossing with the least product of
 * times. It is then judged at the token counts whose path it changes. */
static vkmoe_status nominate_crossing(search *s, uint32_t usual, uint32_t *nominee) {
    const vkmoe_knob_info *info = vkmoe_knob_describe(s->knob);
    const uint32_t last = info->values[info->value_count - 1];
    const vkmoe_tuning tiles = with_value(s, info->values[0]), mat_vec = with_value(s, last);
    memcpy(s->tokens, (uint32_t[]){info->values[1], last, 0}, 3 * sizeof *s->tokens);
    if (!is_sound(s, &tiles) || !is_sound(s, &mat_vec)) return VKMOE_OK;
    double cost = 0, least_cost = 0; /* as logarithms, over that of tiles alone */
    uint32_t crossing = info->values[0], changed = 0;
    for (uint32_t i = 1; i < info->value_count; i++) {
        s->tokens[0] = info->values[i], s->tokens[1] = 0;
        cost += log(time_all(s, &mat_vec) / time_all(s, &tiles));
        if (isnan(cost)) return VKMOE_ERROR_DEVICE;
        if (cost < least_cost) least_cost = cost, crossing = info->values[i];
    }
    for (uint32_t i = 1; i < info->value_count; i++)
        if ((info->values[i] <= usual) != (info->values[i] <= crossing))
            s->tokens[changed++] = info->values[i];
    s->tokens[changed] = 0;
    if (changed) *nominee = crossing;
    return VKMOE_OK;
}

/* Times the default and the nominee afresh and in turn, so that both meet the same disturbances.
 * The nominee's worst time must beat the default's best, by more than either varies. */
static vkmoe_status judge(const search *s, uint32_t nominee, knob_result *result) {
    const vkmoe_tuning rivals[] = {s->found->tuning, with_value(s, nominee)};
    double least[] = {INFINITY, INFINITY}, most[] = {0, 0}, speedup = INFINITY;
    for (uint32_t round = 0; round < ROUNDS && (round < 2 || speedup > LEAST_SPEEDUP); round++) {
        for (size_t i = 0; i < VKMOE_COUNT(rivals); i++) {
            const double seconds = time_all(s, &rivals[i]);
            if (isnan(seconds)) return VKMOE_ERROR_DEVICE;
            least[i] = fmin(least[i], seconds), most[i] = fmax(most[i], seconds);
        }
        speedup = least[0] / most[1];
    }
    const double spread = fmax(most[0] / least[0], most[1] / least[1]);
    result->noisy = spread > MOST_SPREAD;
    if (result->noisy || speedup <= fmax(LEAST_SPEEDUP, spread)) return VKMOE_OK;
    result->best = s->found->tuning.knobs[s->knob] = nominee, result->speedup = speedup;
    return VKMOE_OK;
}

/* Noise must not undo an earlier tuning either. */
static void keep_earlier(const search *s) {
    const uint32_t usual = resolved_value(s, &s->found->tuning), earlier = resolved_value(s, NULL);
    const vkmoe_tuning kept = with_value(s, earlier);
    if (earlier != usual && resolved_value(s, &kept) == earlier) s->found->tuning = kept;
    s->found->knobs[s->knob] =
        (knob_result){usual, resolved_value(s, &s->found->tuning), 1, usual != 0};
}

vkmoe_status search_knobs(const chain *layers, search_result *found, vkmoe_error *error) {
    *found = (search_result){.tuning.head.type = VKMOE_EXTENSION_TUNING};
    search s = {.layers = layers, .found = found, .error = error};
    uint32_t noisy = 0;
    for (; s.knob < VKMOE_KNOB_COUNT; s.knob++) {
        const uint32_t usual = resolved_value(&s, &found->tuning);
        knob_result *result = &found->knobs[s.knob];
        *result = (knob_result){usual, usual, 1, false};
        if (!usual) continue;
        choose_tokens(&s);
        uint32_t nominee = 0;
        VKMOE_TRY((s.knob == VKMOE_KNOB_FEW_TOKENS ? nominate_crossing : nominate_value)(&s, usual,
                                                                                         &nominee));
        if (nominee) VKMOE_TRY(judge(&s, nominee, result));
        if (result->noisy) keep_earlier(&s);
        noisy += result->noisy;
    }
    /* On a busy device even steady times mislead: they favour whatever waits least for its turn. */
    if (noisy <= 1) return VKMOE_OK;
    memset(found->tuning.knobs, 0, sizeof found->tuning.knobs);
    for (s.knob = 0; s.knob < VKMOE_KNOB_COUNT; s.knob++) keep_earlier(&s);
    return VKMOE_OK;
}
