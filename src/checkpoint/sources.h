/* The two kinds of checkpoint. Each fills a zeroed store and an outline that has only its params.
 * The caller releases both, after a failure too. */
#pragma once

#include "checkpoint/outline.h"
#include "checkpoint/store.h"

#define VKMOE_CONFIG_FILE "config.json"
#define VKMOE_SINGLE_FILE "model.safetensors"
#define VKMOE_INDEX_FILE "model.safetensors.index.json"

struct vkmoe_checkpoint {
    char *path;
    vkmoe_store store;
    vkmoe_outline outline;
    vkmoe_weights **weights;   /* for each layer, once it was asked for */
    struct vkmoe_whole *whole; /* once it was asked for */
};

/* Refuses a model that has no MoE layer. */
vkmoe_status vkmoe_checkpoint_require_moe(const vkmoe_checkpoint *checkpoint, vkmoe_error *error);

/* Whether the name is that of a file of weights, even in a format that vkmoe does not read. */
bool vkmoe_folder_names_weights(const char *name);

/* `path` is a Hugging Face folder or a file in one. Without weights, the store stays empty. */
vkmoe_status vkmoe_folder_open(const char *path, vkmoe_store *store, vkmoe_outline *outline,
                               vkmoe_error *error);

/* Says why the store of that folder is empty. */
vkmoe_status vkmoe_folder_fail_weights(const char *path, vkmoe_error *error);

/* `path` is any part of a GGUF. */
vkmoe_status vkmoe_gguf_open(const char *path, vkmoe_store *store, vkmoe_outline *outline,
                             vkmoe_error *error);
