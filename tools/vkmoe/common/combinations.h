/* How many sets of experts a token can be given: the DeepSeekMoE paper's measure of flexibility. */
#ifndef VKMOE_PROGRAM_COMBINATIONS_H
#define VKMOE_PROGRAM_COMBINATIONS_H

#include <vkmoe/model.h>

#include "output.h"

/* C(experts, top_k) of a valid layer, in all of its decimal digits. Group limits are ignored. */
line combinations_digits(const vkmoe_description *layer);

/* The same for a reader: "4,426,165,368", or "about 1.975e414" where that would not fit a line. */
line combinations_line(const vkmoe_description *layer);

#endif
