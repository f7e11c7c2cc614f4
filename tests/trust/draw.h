/* Seeded random layers, and random devices for them. */
#pragma once

#include "gpu/rig.h"

void draw_seed(uint64_t seed);

/* From `least` to `most`. */
uint32_t draw_between(uint32_t least, uint32_t most);

/* The same, with each power of two about as likely as another. */
uint32_t draw_size(uint32_t least, uint32_t most);

bool draw_one_in(uint32_t count);

/* 10 to a power between these. */
float draw_magnitude(float least, float most);

vkmoe_description draw_description(void);

/* Hides features of the rig's device and lowers its limits, from what it had at first. No layer may
 * be loaded. Returns the precision that its results must keep. */
vkmoe_precision draw_device(void);
