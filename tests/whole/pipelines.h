/* Loading a model takes lavapipe seconds, even with its shader cache. These tests load many that
 * have most of their kernels in common, so each pipeline is built once. */
#pragma once

#include "gpu/rig.h"

/* From now on, what the members of the rig's device build lasts until the program exits. */
void keep_pipelines(void);
