#include "combinations.h"

#include <string.h>

/* Each of top_k factors is below 10^4, and so adds at most one limb. */
enum { LIMB = 10000, MAX_LIMBS = VKMOE_MAX_TOP_K + 1, MAX_SHOWN_DIGITS = 36 };
_Static_assert(VKMOE_MAX_EXPERTS < LIMB && 4 * MAX_LIMBS < sizeof(line), "the digits must fit");

line combinations_digits(const vkmoe_description *layer) {
    uint32_t limbs[MAX_LIMBS] = {1}; /* the least significant first */
    /* C(n, k) = C(n, k - 1) (n - k + 1) / k, which always divides. */
    for (uint32_t k = 1; k <= layer->top_k; k++) {
        for (uint32_t i = 0, carry = 0; i <= k; i++, carry /= LIMB) {
            carry += limbs[i] * (layer->experts - k + 1);
            limbs[i] = carry % LIMB;
        }
        for (uint32_t i = k + 1, rest = 0; i--; rest %= k) {
            rest = rest * LIMB + limbs[i];
            limbs[i] = rest / k;
        }
    }
    line digits = {""};
    for (uint32_t i = layer->top_k + 1; i--;)
        if (digits.text[0] || limbs[i])
            line_append(&digits, "%0*u", digits.text[0] ? 4 : 1, limbs[i]);
    return digits;
}

line combinations_line(const vkmoe_description *layer) {
    const line digits = combinations_digits(layer);
    const size_t count = strlen(digits.text);
    if (count > MAX_SHOWN_DIGITS)
        return line_of("about %c.%.3se%zu", digits.text[0], digits.text + 1, count - 1);
    line grouped = {""};
    for (size_t i = 0; i < count; i++)
        line_append(&grouped, "%s%c", i && (count - i) % 3 == 0 ? "," : "", digits.text[i]);
    return grouped;
}
