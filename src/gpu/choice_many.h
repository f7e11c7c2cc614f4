/* The kernels around the expert products of many tokens, and how many tokens a chunk may have. */
#ifndef VKMOE_GPU_CHOICE_MANY_H
#define VKMOE_GPU_CHOICE_MANY_H

#include "gpu/choosing.h"

/* Follows vkmoe_choose_few. */
void vkmoe_choose_many(const vkmoe_choosing *in);

#endif
