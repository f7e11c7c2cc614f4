/* The ways in which selftest feeds a model, and how it judges what comes back. */
#pragma once

#include "common/output.h"
#include <vkmoe/vkmoe.h>

enum { TEST_SEQUENCES = 3, TEST_FEED_COUNT = 6 };

/* Each sequence starts with `before` ids, and then gets `tokens` more in each of the calls. */
typedef struct test_feed {
    const char *name;
    uint32_t calls, before[TEST_SEQUENCES], tokens[TEST_SEQUENCES];
    vkmoe_sampling sampling;
} test_feed;

extern const test_feed TEST_FEEDS[TEST_FEED_COUNT];

/* A model on a device, with the ids and the reference's logits of each sequence. */
typedef struct model_trial model_trial;

vkmoe_status model_trial_create(vkmoe_device *device, const vkmoe_architecture *architecture,
                                model_trial **trial, vkmoe_error *error);

/* Accepts NULL, and what a failed model_trial_create leaves. */
void model_trial_destroy(model_trial *trial);

/* The verdict's error is that of the median position. `words` tells all that was judged. */
vkmoe_status test_feed_check(const test_feed *test, model_trial *trial, vkmoe_precision precision,
                             vkmoe_verdict *verdict, line *words, vkmoe_error *error);
