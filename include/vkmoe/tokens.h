/* Files of a layer's tokens and results, and of a model's ids and logits. */
#ifndef VKMOE_TOKENS_H
#define VKMOE_TOKENS_H

#include <vkmoe/model.h>

/* Reads the tensor `input` of a safetensors file, or the one array of a .npy, as tokens for the
 * described layer; leading dimensions are flattened. A hash layer also takes `token_ids`. Sets
 * tokens, input and token_ids of a zeroed `batch`, to be released by vkmoe_tokens_free. The
 * file is mapped during the call, as a checkpoint's are. */
VKMOE_API vkmoe_status vkmoe_tokens_read(const char *path, const vkmoe_description *description,
                                         vkmoe_batch *batch, vkmoe_error *error);

VKMOE_API void vkmoe_tokens_free(vkmoe_batch *batch);

/* Writes `output`, `expert_ids` and `expert_weights` as safetensors, or `output` alone where the
 * path ends in .npy. The file appears whole or not at all.
 * On POSIX systems it keeps an old file's permissions and the symbolic links to it. SIGINT,
 * SIGTERM, SIGHUP and SIGXFSZ wait in the calling thread until the unfinished file is removed; if
 * the process outlives them, the write starts again. Other threads must block them for this to
 * hold. */
VKMOE_API vkmoe_status vkmoe_results_write(const char *path, const vkmoe_description *description,
                                           const vkmoe_batch *batch, vkmoe_error *error);

/* A sequence of at least one id, to be released by vkmoe_ids_free. Empty after a failure. */
typedef struct vkmoe_ids {
    int32_t *ids;
    uint32_t count;
} vkmoe_ids;

/* Reads ids below `vocabulary` with commas or white space between them, and optionally in square
 * brackets, as in "[1, 2, 3]". A refusal names the line and the column. */
VKMOE_API vkmoe_status vkmoe_ids_parse(const char *text, uint32_t vocabulary, vkmoe_ids *list,
                                       vkmoe_error *error);

/* The same from a file: such text in UTF-8 or UTF-16LE, the one row of integers in a .npy, or that
 * in the tensor `token_ids` of a safetensors file. */
VKMOE_API vkmoe_status vkmoe_ids_read(const char *path, uint32_t vocabulary, vkmoe_ids *list,
                                      vkmoe_error *error);

VKMOE_API void vkmoe_ids_free(vkmoe_ids *list);

/* Writes `token_ids`, I32 [count], and `logits`, F32 [count - 1, vocabulary], as safetensors, in
 * the way of vkmoe_results_write. Row i holds the logits that follow id i. */
VKMOE_API vkmoe_status vkmoe_logits_write(const char *path, const int32_t *ids, uint32_t count,
                                          const float *logits, uint32_t vocabulary,
                                          vkmoe_error *error);

#endif
