#include "verdict.h"

#include <math.h>
#include <string.h>

const char *const VERDICT_NAMES[VERDICT_COUNT] = {NULL, "faster", "slower", "same", "too noisy"};

/* fmax passes over the NAN of a ceiling that is unknown. */
static double widen(double drift, double one, double other) {
    return fmax(drift, fmax(one / other, other / one));
}

double verdict_drift(const result_run *base, const result_run *other) {
    if (strcmp(base->device, other->device) != 0 || strcmp(base->driver, other->driver) != 0 ||
        strcmp(base->program, other->program) != 0)
        return 1;
    const double drift = widen(1, base->read_gb_s, other->read_gb_s);
    /* Hiding a feature may lower the arithmetic ceiling in earnest. */
    if (!json_object_equal(base->disabled, other->disabled)) return drift;
    return widen(drift, base->plain_tflop_s, other->plain_tflop_s);
}

judgement verdict_judge(const result_cell *base, const result_cell *other, double drift,
                        uint32_t threshold_percent) {
    if (!base || !other || isnan(base->median_us) || isnan(other->median_us))
        return (judgement){VERDICT_NONE, NAN, NAN, NAN};
    judgement found = {VERDICT_NOISY, other->median_us / base->median_us,
                       other->low_us / base->high_us / drift,
                       other->high_us / base->low_us * drift};
    /* Without bounds, every test of `low` and `high` is false. */
    const double margin = 1 + threshold_percent / 100.0, twice = 2 * margin - 1;
    if (found.ratio > margin) {
        if (found.low > 1) found.verdict = VERDICT_SLOWER;
    } else if (found.ratio < 1 / margin) {
        if (found.high < 1) found.verdict = VERDICT_FASTER;
    } else if (found.low >= 1 / twice && found.high <= twice) found.verdict = VERDICT_SAME;
    return found;
}
