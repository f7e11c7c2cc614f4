/* What a user does with the library, in steps that can each be tried again after a failure. */
#pragma once

#include <vkmoe/vkmoe.h>

enum { HIDDEN = 32, EXPERTS = 8, TOP_K = 2, TOKENS = 20 };

typedef struct placement {
    const char *name, *devices, *budget;
} placement;

typedef struct world {
    const placement *placement;
    const char *folder;
    vkmoe_weights *weights;
    vkmoe_device *device;
    vkmoe_layer *layer;
    vkmoe_model_weights *model_weights;
    vkmoe_model *model;

    float input[TOKENS * HIDDEN], output[TOKENS * HIDDEN], expert_weights[TOKENS * EXPERTS];
    int32_t expert_ids[TOKENS * EXPERTS];
    /* A step's results: a batch, if it has tokens, that the reference must pass, and a figure that
     * faults must not change. */
    vkmoe_batch batch;
    double figure;
} world;

typedef struct step {
    const char *name;
    vkmoe_status (*take)(world *w, vkmoe_error *error);
    uint32_t after;  /* this many of the first steps */
    bool carries_on; /* the contract lets it do without some of what it asks for */
} step;

/* The first steps make the weights, the device and the layer. */
enum { NOTHING, WEIGHTS, DEVICE, LAYER };

extern const step STEPS[];
extern const uint32_t STEP_COUNT;

/* Runs each expert, both where the layer's table points and from its seat. */
vkmoe_status world_run_every_expert(world *w, uint32_t tokens, vkmoe_error *error);

void world_destroy(world *w);
