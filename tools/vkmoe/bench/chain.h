/* The chain of layers that bench times. Each has a router of its own, and their experts rotate
 * through several copies, so that no cache can hold the weights. */
#ifndef VKMOE_PROGRAM_BENCH_CHAIN_H
#define VKMOE_PROGRAM_BENCH_CHAIN_H

#include <vkmoe/vkmoe.h>

enum { MAX_CHAIN_LAYERS = 32 };

/* Opaque here, so an engine other than vkmoe casts its own layers to it. */
typedef vkmoe_layer engine_layer;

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

bool chain_is_on_software(const chain *layers);

/* How many of the layers are timed at this token count. */
uint32_t chain_length(const chain *layers, uint32_t tokens);

uint32_t chain_copies_wanted(const chain *layers);

/* As many of those as the device's memory should hold. May be 0. */
uint32_t chain_copies_fitting(const chain *layers);

/* Does nothing if the chain is loaded with that many copies. A failure leaves it unloaded. */
vkmoe_status chain_load(chain *layers, uint32_t copies, vkmoe_error *error);

void chain_unload(chain *layers);

#endif
