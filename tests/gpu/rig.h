/* A device under the validation layer, forced onto the kernel variant that VKMOE_TEST_VARIANT
 * names, and layers on it that are compared with the reference. */
#pragma once

#include "runtime/device.h"
#include "runtime/placement/pool.h"
#include "support/suite.h"
#include <string.h>
#include <vkmoe/vkmoe.h>

extern vkmoe_error error;
extern vkmoe_device *device;

/* A suite whose tests share one device, or NULL, after saying why, where the variant cannot run. */
Suite *rig_suite(const char *name);

/* Any message from the validation layer fails the test that caused it. */
TCase *rig_case(Suite *suite, const char *name);

vkmoe_precision rig_precision(void);

/* The path that the device must take for a layer that is large enough for f16, in BF16 or with
 * `quantised`, in integer codes. */
const char *rig_path(bool few_tokens, bool small_layer, bool quantised);

/* Generated weights that a test may change before it runs them. */
typedef struct trial {
    vkmoe_weights *weights;
    vkmoe_expert *experts;
    vkmoe_layer *layer;
    float *input;
    int32_t *token_ids;
    vkmoe_batch batch;
} trial;

/* Makes weights, and a batch of random tokens with room for results. `params` may be NULL. */
trial trial_make(const vkmoe_description *description, const vkmoe_generate_params *params,
                 uint32_t tokens);

/* Loads the weights, unless that is done, after calling `before_load` if that is set. */
extern void (*before_load)(const vkmoe_description *description);
void trial_load(trial *t);

/* Runs the first `tokens` on scratch and results that are filled with NaN. */
void trial_run(trial *t, uint32_t tokens);

/* Requires the reference's result of the batch as it stands, and returns the error. */
double trial_verify(const trial *t);

/* Both of the above. */
double trial_check(trial *t, uint32_t tokens);

/* Checks a token count for each way through the passes, the last being all that were made. */
void trial_check_paths(trial *t, uint32_t tokens);

void trial_free(trial *t);
