/* What runs bench's layers. A program links one engine: engine.c is vkmoe, and tools/peer
 * is ggml. A call without a comment has the contract of the library's call of a like name. */
#pragma once

#include "cell.h"

enum { MAX_CHAIN_LAYERS = 32 };

/* The type is opaque, so an engine other than vkmoe casts its own layers to it. */
typedef vkmoe_layer engine_layer;

/* The layers that are timed together. chain.h loads them. */
typedef struct chain {
    vkmoe_device *device;
    vkmoe_description description;
    vkmoe_precision precision; /* that the device was opened with */
    uint64_t seed;
    double skew;      /* above 1: the load of HOT_EXPERT over the mean load */
    const char *name; /* for progress */
    bool offloads;    /* a budget was given, so experts may lie in host memory */
    uint32_t layout;  /* one of the engine's */

    /* Set while loaded. */
    vkmoe_weights *weights; /* of the first layer */
    engine_layer *layers[MAX_CHAIN_LAYERS];
    uint32_t copies;
    float skewed_bias[VKMOE_MAX_EXPERTS]; /* the first layer's router bias, with a skew */
} chain;

/* Makes the engine use this device, until engine_close. Returns an exit code. */
int engine_open(const vkmoe_device_info *device);

void engine_close(void);

/* Adds `program`, `version` and any `settings` to a result document, and replaces the `precision`
 * and `tuning` where they are not the options'. */
void engine_describe(json_object *document);

/* The ways in which it can store a layer. Each is measured, and a cell keeps the fastest. */
uint32_t engine_count_layouts(void);

/* In the chain's layout. Fails as unsupported where the engine lacks a type or a rule. */
vkmoe_status engine_load(const chain *layers, const vkmoe_weights *weights,
                         const vkmoe_layer_params *params, engine_layer **layer,
                         vkmoe_error *error);

void engine_destroy(engine_layer *layer);

/* Fills in the batch's routing alone. */
vkmoe_status engine_route(engine_layer *layer, const vkmoe_batch *batch, vkmoe_error *error);

/* Runs the chain's first layer, and judges up to `most` evenly spaced tokens by the CPU reference.
 * Sets the cell's path and error. A wrong result fails the cell, and still returns VKMOE_OK. */
vkmoe_status engine_check(const chain *layers, const vkmoe_batch *batch, uint32_t most,
                          cell *result, vkmoe_error *error);

vkmoe_status engine_time(engine_layer *const *layers, uint32_t length, const vkmoe_batch *batch,
                         double *seconds, uint32_t runs, vkmoe_error *error);

vkmoe_status engine_time_passes(engine_layer *const *layers, uint32_t length,
                                const vkmoe_batch *batch, double *seconds, uint32_t runs,
                                vkmoe_error *error);
