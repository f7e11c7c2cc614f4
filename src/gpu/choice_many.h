/* The kernels around the expert products of many tokens, and how many tokens a chunk may have. */
#pragma once

#include "gpu/choosing.h"

/* Follows vkmoe_choose_few. */
void vkmoe_choose_many(const vkmoe_choosing *in);
