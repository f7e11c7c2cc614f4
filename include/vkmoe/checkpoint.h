/* Reading MoE layers and whole models from Hugging Face folders and GGUF files. */
#ifndef VKMOE_CHECKPOINT_H
#define VKMOE_CHECKPOINT_H

#include <vkmoe/architecture.h>

/* An open model, whose files are mapped as they are needed. Use it on one thread at a time.
 *
 * The files may come from anyone. If one is cut short or written over while the model is open, or
 * replaced before it is mapped, the calls that read its weights fail with VKMOE_ERROR_FILE and name
 * it. Loaded layers need no file. On POSIX systems, deleting a file or renaming another over it is
 * harmless once it is mapped.
 *
 * While any file is mapped, the library handles SIGBUS for its own mappings. It passes every other
 * on to the handler that it found, and puts that back afterwards. A host that sets a handler
 * meanwhile must pass on in the same way, and its reading threads must not block SIGBUS. */
typedef struct vkmoe_checkpoint vkmoe_checkpoint;

typedef struct vkmoe_checkpoint_params {
    /* Sets the group limit of every layer, which some GGUF files lack: 8 and 4 for DeepSeek-V3,
     * 1 and 1 for no limit. 0: as the checkpoint says. */
    uint32_t groups, groups_kept;
    const vkmoe_extension *next;
} vkmoe_checkpoint_params;

typedef struct vkmoe_checkpoint_info {
    const char *family; /* config.json's model_type, or GGUF's general.architecture */
    uint32_t layers;    /* dense ones included */
    bool has_weights;   /* false for a config.json alone, or with an index and none of its shards */
    uint32_t fp8_block_rows, fp8_block_columns; /* 0 in a model without FP8 */
} vkmoe_checkpoint_info;

/* `path` is a Hugging Face folder, any file in one, or any part of a GGUF. A file of weights
 * stands for itself, unless it is a shard in the folder's index. `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_checkpoint_open(const char *path,
                                             const vkmoe_checkpoint_params *params,
                                             vkmoe_checkpoint **checkpoint, vkmoe_error *error);

/* Accepts NULL. Ends the life of all that the checkpoint returned. */
VKMOE_API void vkmoe_checkpoint_close(vkmoe_checkpoint *checkpoint);

VKMOE_API const vkmoe_checkpoint_info *
vkmoe_checkpoint_get_info(const vkmoe_checkpoint *checkpoint);

/* False for a dense layer, and past the last layer. */
VKMOE_API bool vkmoe_checkpoint_is_moe(const vkmoe_checkpoint *checkpoint, uint32_t layer);

/* A MoE layer's valid description, from the files' headers. Where the layer's files are not all
 * downloaded it comes from config.json alone, with the formats that this implies. `scale` is never
 * 0, and `groups` is 0 unless it limits the choice. */
VKMOE_API vkmoe_status vkmoe_checkpoint_describe(vkmoe_checkpoint *checkpoint, uint32_t layer,
                                                 vkmoe_description *description,
                                                 vkmoe_error *error);

/* A MoE layer's valid weights, as views into the mapped files. A host that reads them itself
 * then calls vkmoe_weights_validate, which fails if they have changed: they may have read as zeros.
 * Without weights it fails, and says what the folder lacks. */
VKMOE_API vkmoe_status vkmoe_checkpoint_get_weights(vkmoe_checkpoint *checkpoint, uint32_t layer,
                                                    const vkmoe_weights **weights,
                                                    vkmoe_error *error);

/* As vkmoe_checkpoint_describe, for the whole model. One whose attention vkmoe lacks fails as
 * unsupported, and its layers can still be read. */
VKMOE_API vkmoe_status vkmoe_checkpoint_describe_model(vkmoe_checkpoint *checkpoint,
                                                       const vkmoe_architecture **architecture,
                                                       vkmoe_error *error);

/* As vkmoe_checkpoint_get_weights, for the whole model. */
VKMOE_API vkmoe_status vkmoe_checkpoint_get_model(vkmoe_checkpoint *checkpoint,
                                                  const vkmoe_model_weights **weights,
                                                  vkmoe_error *error);

/* One value of a GGUF's key. Neither string ends in a zero, or need be UTF-8. */
typedef struct vkmoe_key_value {
    const char *key;
    size_t key_bytes;
    uint64_t index, count; /* in the key's array. A lone value is 0 of 1 */
    const char *text;      /* NULL for a number or a flag */
    size_t text_bytes;
    double number;
} vkmoe_key_value;

/* Returns false to skip the rest of that key. The value lasts only for the call. */
typedef bool vkmoe_key_visitor(void *user, const vkmoe_key_value *value);

/* Visits the values of every key in one GGUF file, of any architecture: a host finds the tokenizer
 * and the chat template there, in a split GGUF's first part. After a failure, discard them. */
VKMOE_API vkmoe_status vkmoe_gguf_visit_keys(const char *path, vkmoe_key_visitor *visit, void *user,
                                             vkmoe_error *error);

#endif
