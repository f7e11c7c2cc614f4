/* Layers and their tokens in the engine's memory, judged by the CPU reference. */
#pragma once

#include "host/engine.h"
#include "support/suite.h"
#include <string.h>

/* Each has a gated shared expert. SMALL is small enough for up and down to be fused. */
enum { SMALL, WIDE, LAYERS };
extern const vkmoe_description DESCRIPTIONS[LAYERS];

/* More tokens than any mat-vec kernel takes, and no multiple of a tile. */
enum { MANY = 70 };

/* As a float it is NaN, and as an index it is out of every range. */
enum { SPOILED = 0xff };

typedef struct layer {
    vkmoe_weights *weights;
    vkmoe_plan *plan;
    vkmoe_range router, table;
} layer;

typedef struct frame {
    const layer *layer;
    vkmoe_forward forward;
    uint32_t tokens;     /* in each array */
    vkmoe_range results; /* spans the output, the expert ids and the expert weights */
    vkmoe_range all;     /* spans those, the input, the token count and the scratch */
    vkmoe_range count;   /* for forward.token_count, which is none at first */
} frame;

/* Makes the context that fixture_layer uses. It lasts until the program exits. */
const vkmoe_context *fixture_open(const vkmoe_context_params *params);

/* A case whose tests fail on a validation message, and give back the memory that they took. */
TCase *fixture_case(Suite *suite, const char *name);

/* Loaded at the first call, which a test makes before it takes any memory. */
const layer *fixture_layer(uint32_t which);

/* Generates weights and makes a plan. */
layer layer_make(const vkmoe_context *context, const vkmoe_description *description);

/* Takes memory for the layer's parts, and records their upload and the table. */
void layer_record_upload(layer *l, VkCommandBuffer commands);

void layer_free(const layer *l);

/* With spoiled scratch, of the size that `scratch_tokens` need, and filled with seed 1. */
frame frame_make(const layer *l, uint32_t tokens, uint32_t scratch_tokens, uint32_t flags);

/* Spoils the results, and writes new tokens, with their routing where that is to be given. */
void frame_fill(const frame *f, uint64_t seed);

void frame_set_count(const frame *f, uint32_t count);

/* Gives the forward all of the engine's queries. */
void frame_set_timed(frame *f);

/* With a reset of the query pool first, where the forward has one. */
void frame_record(const frame *f, VkCommandBuffer commands);

/* Records, submits and waits. */
void frame_run(const frame *f);

/* Requires tokens `first` to `end` - 1 to be right, and the results of all others to be spoiled. */
void frame_verify(const frame *f, uint32_t first, uint32_t end);

/* From the start of one range to the end of another. */
vkmoe_range span(vkmoe_range first, vkmoe_range last);

bool is_spoiled(const void *bytes, size_t count);
