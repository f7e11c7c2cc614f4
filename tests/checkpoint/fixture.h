/* Writing small model files, and loading them. Each test runs in an empty folder of its own. */
#pragma once

#include "support/suite.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/checkpoint.h>

/* A folder that exists in every test. */
#define MODEL "a 模型"
#define CONFIG MODEL "/config.json"
#define WEIGHTS MODEL "/model.safetensors"

enum { HIDDEN = 64, WIDTH = 96, EXPERTS = 4, TOP_K = 2, VOCABULARY = 5 };

/* Those sizes and one layer with experts, none shared, for any family. Configs here use ' for ". */
#define SHAPE                                                                                      \
    "'hidden_size': 64, 'moe_intermediate_size': 96, 'intermediate_size': 96, 'num_experts': 4, "  \
    "'num_experts_per_tok': 2, 'vocab_size': 5, 'num_hidden_layers': 1, "                          \
    "'first_k_dense_replace': 0, 'num_hash_layers': 0, 'n_shared_experts': 0"
#define FP8_BLOCKS "'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [64, 32]}"

/* A type, with its id in GGUF. FP4 is stored as I8. */
typedef enum stored_type {
    F32 = 0,
    Q8_0 = 8,
    IQ2_XS = 17,
    I32 = 26,
    I64 = 27,
    F16 = 1,
    BF16 = 30,
    FP8 = 50,
    FP4,
    E8M0
} stored_type;

typedef struct stored_tensor {
    char name[96];
    stored_type type;
    uint32_t shape[5]; /* ends with 0 */
    uint32_t number;   /* makes its values its own */
} stored_tensor;

extern vkmoe_error error;
extern vkmoe_checkpoint *checkpoint; /* closed after each test */
extern const vkmoe_weights *weights;

Suite *fixture_suite(const char *name, TCase **tests);

void write_bytes(const char *path, const void *bytes, size_t size);
void write_json(const char *path, const char *format, ...) VKMOE_PRINTF(2);

/* Valid until the next call. */
uint8_t *read_bytes(const char *path, size_t *size);

/* A config of SHAPE, where `keys` may add keys and override them. */
void write_config(const char *family, const char *keys);

/* A safetensors file with this header. */
void write_with_header(const char *path, const char *header, const void *data, size_t size);

/* Adds a tensor to those that the next files hold, or replaces the one of that name. In
 * safetensors, one with no sizes is empty. */
void add_tensor(const char *name, stored_type type, const uint32_t *shape);
#define ADD(name, type, ...) add_tensor(name, type, (const uint32_t[]){__VA_ARGS__, 0})

/* Tensors are named with this in front, from now on. */
void set_prefix(const char *prefix);

/* Adds one set of gate, up and down for each expert. Their names take the expert's number. */
void add_experts(const char *gate, const char *up, const char *down, stored_type type);

/* Adds a whole deepseek_v2 with these keys, whose one layer is dense. `type` is that of kv_b_proj.
 */
#define LATENT_KEYS                                                                                \
    "'first_k_dense_replace': 1, 'tie_word_embeddings': true, 'num_attention_heads': 2, "          \
    "'q_lora_rank': null, 'kv_lora_rank': 32, 'qk_rope_head_dim': 8, 'qk_nope_head_dim': 24, "     \
    "'v_head_dim': 16"
void add_latent_model(stored_type type);

/* What a tensor holds at an index, which for FP4 counts nibbles. */
float stored_value(const char *name, size_t index);

/* Each file takes every `parts`th tensor, from tensor `part`. */
void write_safetensors(const char *path, uint32_t part, uint32_t parts);
void write_shards(uint32_t parts); /* MODEL/0.safetensors and so on, and their index */

/* `keys` is a list such as "llama.block_count=1 a.real=2.5 a.list=1.0,2.0 a.text=word".
 * Of two with one name, the first counts. */
void write_gguf(const char *path, const char *keys, uint32_t part, uint32_t parts);

/* These set `checkpoint`, and the second sets `weights` to those of layer 0. */
vkmoe_status open_model(const char *path, const vkmoe_checkpoint_params *params);
vkmoe_status load_model(const char *path);

/* A layer's rules in a line, such as "sigmoid bias 2/1 best 2 norm x2.5 shared 96 clamp 10". */
const char *rules_of(uint32_t layer);
