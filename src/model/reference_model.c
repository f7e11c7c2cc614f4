/* A whole model on one sequence, computed as its papers state it: keys and values are expanded in
 * full, and nothing is cached or folded. Only the MLPs' tokens and the sines pass through f32. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/reference.h>

#include "model/architecture.h"
#include "model/evaluation.h"
#include "model/rope.h"
#include "util/error.h"

typedef struct model_run {
    const vkmoe_model_weights *weights;
    const vkmoe_attention *attention;
    const vkmoe_block *block; /* the present layer's */
    const vkmoe_block_weights *views;
    size_t tokens, hidden;
    bool out_of_memory;

    /* Each has one row for each token. */
    double *state, *normed, *low_rank, *queries, *keys, *values, *mixed, *scores, *logits;
    double *head_keys; /* latent attention: of one head */
    float *rotations, *mlp_tokens;

    float *decoded; /* a vector, or one head's KEY_UP */
} model_run;

/* One run of values for each token, `stride` apart. */
typedef struct runs {
    double *first;
    size_t stride;
} runs;

static double *run_of(runs all, size_t token) { return all.first + token * all.stride; }

static bool allocate(model_run *run) {
    const vkmoe_attention *a = run->attention;
    const size_t tokens = run->tokens, heads = a->heads, kv_heads = a->kv_heads;
#define ALLOCATE(field, count) (run->field = calloc(count, sizeof *run->field))
    return ALLOCATE(state, tokens * run->hidden) && ALLOCATE(normed, tokens * run->hidden) &&
           ALLOCATE(low_rank, tokens * (a->query_rank + a->latent + 1)) &&
           ALLOCATE(queries, tokens * heads * a->key_size) &&
           ALLOCATE(keys, tokens * kv_heads * vkmoe_key_columns(a)) &&
           ALLOCATE(values, tokens * kv_heads * a->value_size) &&
           ALLOCATE(mixed, tokens * heads * a->value_size) && ALLOCATE(scores, tokens) &&
           ALLOCATE(logits, tokens * run->weights->architecture.vocabulary) &&
           ALLOCATE(head_keys, tokens * a->key_size) &&
           ALLOCATE(rotations, tokens * a->rope.size) &&
           ALLOCATE(mlp_tokens, tokens * run->hidden) &&
           ALLOCATE(decoded, VKMOE_MAX_SIZE + (size_t)a->latent * a->key_size);
#undef ALLOCATE
}

static void release(const model_run *run) {
    void *arrays[] = {run->state,     run->normed,     run->low_rank, run->queries, run->keys,
                      run->values,    run->mixed,      run->scores,   run->logits,  run->head_keys,
                      run->rotations, run->mlp_tokens, run->decoded};
    for (size_t i = 0; i < VKMOE_COUNT(arrays); i++) free(arrays[i]);
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void multiply(model_run *run, const vkmoe_matrix *matrix, const vkmoe_matrix *bias,
                     const double *inputs, double *outputs) {
    if (!vkmoe_matrix_multiply(matrix, bias, inputs, run->tokens, outputs))
        run->out_of_memory = true;
}

static void project(model_run *run, vkmoe_projection projection, const double *inputs,
                    double *outputs) {
    multiply(run, run->views->projections[projection],
             run->block->biased[projection] ? &run->views->biases[projection] : NULL, inputs,
             outputs);
}

/* Norms `count` runs, each as long as the weights, into packed rows. */
static void norm(model_run *run, const vkmoe_matrix *weights, double epsilon, runs from,
                 size_t count, double *to) {
    const size_t size = weights->columns;
    vkmoe_matrix_decode_row(weights, 0, run->decoded);
    for (size_t row = 0; row < count; row++) {
        const double *values = run_of(from, row);
        const double scale = 1 / sqrt(dot(values, values, size) / (double)size + epsilon);
        for (size_t i = 0; i < size; i++) to[row * size + i] = values[i] * scale * run->decoded[i];
    }
}

static void norm_state(model_run *run, const vkmoe_matrix *weights) {
    norm(run, weights, run->weights->architecture.norm_epsilon, (runs){run->state, run->hidden},
         run->tokens, run->normed);
}

/* Norms all of each token's `size` values in place, in as many runs as the weights make of them. */
static void norm_inner(model_run *run, const vkmoe_matrix *weights, double *values, size_t size) {
    norm(run, weights, run->attention->norm_epsilon, (runs){values, weights->columns},
         run->tokens * size / weights->columns, values);
}

static void rotate(const model_run *run, runs turning) {
    const vkmoe_rope *rope = &run->attention->rope;
    const size_t pairs = rope->size / 2;
    for (size_t token = 0; token < run->tokens; token++)
        for (size_t pair = 0; pair < pairs; pair++) {
            const float *angle = run->rotations + 2 * (token * pairs + pair);
            double *first = run_of(turning, token) + (rope->halves ? pair : 2 * pair);
            double *second = first + (rope->halves ? pairs : 1);
            const double x = *first, y = *second;
            *first = x * angle[0] - y * angle[1];
            *second = x * angle[1] + y * angle[0];
        }
}

/* Writes one head's part of `mixed`. */
static void attend(model_run *run, size_t head, runs keys, runs values) {
    const vkmoe_attention *a = run->attention;
    const size_t window = run->block->window;
    if (a->sinks) vkmoe_matrix_decode_row(&run->views->sinks, 0, run->decoded);
    const double sink = a->sinks ? run->decoded[head] : -INFINITY;
    for (size_t token = 0; token < run->tokens; token++) {
        const double *query = run->queries + (token * a->heads + head) * a->key_size;
        const size_t first = window && token >= window ? token + 1 - window : 0;
        double largest = sink;
        for (size_t at = first; at <= token; at++) {
            run->scores[at] =
                vkmoe_or_one(a->score_scale) * dot(query, run_of(keys, at), a->key_size);
            largest = fmax(largest, run->scores[at]);
        }
        double sum = exp(sink - largest);
        for (size_t at = first; at <= token; at++)
            sum += run->scores[at] = exp(run->scores[at] - largest);
        double *mixed = run->mixed + (token * a->heads + head) * a->value_size;
        memset(mixed, 0, a->value_size * sizeof *mixed);
        for (size_t at = first; at <= token; at++) {
            const double share = run->scores[at] / sum, *value = run_of(values, at);
            for (size_t i = 0; i < a->value_size; i++) mixed[i] += share * value[i];
        }
    }
}

static void attend_grouped(model_run *run) {
    const vkmoe_attention *a = run->attention;
    const size_t key_size = a->key_size, value_size = a->value_size;
    const size_t queries = a->heads * key_size, keys = a->kv_heads * key_size;
    project(run, VKMOE_PROJECTION_QUERY, run->normed, run->queries);
    project(run, VKMOE_PROJECTION_KEY, run->normed, run->keys);
    project(run, VKMOE_PROJECTION_VALUE, run->normed, run->values);
    if (a->head_norm) {
        norm_inner(run, &run->views->query_norm, run->queries, queries);
        norm_inner(run, &run->views->key_norm, run->keys, keys);
    }
    for (size_t at = 0; at < keys; at += key_size) rotate(run, (runs){run->keys + at, keys});
    for (size_t head = 0; head < a->heads; head++) {
        const size_t kv_head = head / (a->heads / a->kv_heads);
        rotate(run, (runs){run->queries + head * key_size, queries});
        attend(run, head, (runs){run->keys + kv_head * key_size, keys},
               (runs){run->values + kv_head * value_size, a->kv_heads * value_size});
    }
}

/* Fills `head_keys` from the normed latents in `low_rank`, and from the keys' turned parts. */
static void expand_keys(model_run *run, const vkmoe_matrix *key_up, runs turned) {
    const vkmoe_attention *a = run->attention;
    const size_t still = key_up->columns;
    for (uint32_t row = 0; row < a->latent; row++)
        vkmoe_matrix_decode_row(key_up, row, run->decoded + row * still);
    for (size_t token = 0; token < run->tokens; token++) {
        double *key = run->head_keys + token * a->key_size;
        memset(key, 0, still * sizeof *key);
        for (size_t row = 0; row < a->latent; row++)
            for (size_t i = 0; i < still; i++)
                key[i] += run->low_rank[token * a->latent + row] * run->decoded[row * still + i];
        memcpy(key + still, run_of(turned, token), a->rope.size * sizeof *key);
    }
}

static void attend_latent(model_run *run) {
    const vkmoe_attention *a = run->attention;
    const vkmoe_block_weights *views = run->views;
    const size_t key_size = a->key_size;
    if (a->query_rank) {
        project(run, VKMOE_PROJECTION_QUERY_DOWN, run->normed, run->low_rank);
        norm_inner(run, &views->query_norm, run->low_rank, a->query_rank);
    }
    project(run, VKMOE_PROJECTION_QUERY, a->query_rank ? run->low_rank : run->normed, run->queries);
    project(run, VKMOE_PROJECTION_KEY, run->normed, run->keys);
    const runs latents = {run->keys, vkmoe_key_columns(a)};
    const runs turning = {latents.first + a->latent, latents.stride};
    norm(run, &views->key_norm, a->norm_epsilon, latents, run->tokens, run->low_rank);
    rotate(run, turning);
    for (size_t head = 0; head < a->heads; head++) {
        rotate(run,
               (runs){run->queries + (head + 1) * key_size - a->rope.size, a->heads * key_size});
        expand_keys(run, &views->projections[VKMOE_PROJECTION_KEY_UP][head], turning);
        multiply(run, &views->projections[VKMOE_PROJECTION_VALUE_UP][head], NULL, run->low_rank,
                 run->values);
        attend(run, head, (runs){run->head_keys, key_size}, (runs){run->values, a->value_size});
    }
}

static vkmoe_status run_layer(model_run *run, uint32_t layer, vkmoe_error *error) {
    const size_t count = run->tokens * run->hidden;
    run->block = &run->weights->architecture.blocks[layer];
    run->views = &run->weights->blocks[layer];
    norm_state(run, &run->views->attention_norm);
    if (run->attention->latent) attend_latent(run);
    else attend_grouped(run);
    project(run, VKMOE_PROJECTION_OUTPUT, run->mixed, run->normed);
    for (size_t i = 0; i < count; i++)
        run->state[i] += vkmoe_or_one(run->attention->output_scale) * run->normed[i];

    norm_state(run, &run->views->mlp_norm);
    for (size_t i = 0; i < count; i++) run->mlp_tokens[i] = (float)run->normed[i];
    const vkmoe_batch batch = {
        .tokens = (uint32_t)run->tokens, .input = run->mlp_tokens, .output = run->mlp_tokens};
    VKMOE_TRY(vkmoe_reference_run(&run->views->mlp, &batch, error));
    for (size_t i = 0; i < count; i++) run->state[i] += run->mlp_tokens[i];
    return VKMOE_OK;
}

static vkmoe_status run_model(model_run *run, const int32_t *ids, float *logits,
                              vkmoe_error *error) {
    const vkmoe_model_weights *weights = run->weights;
    const vkmoe_architecture *m = &weights->architecture;
    const vkmoe_rope *rope = &m->attention.rope;
    double frequencies[VKMOE_MAX_HEAD_SIZE / 2];
    vkmoe_rope_frequencies(weights, frequencies);
    for (size_t token = 0; token < run->tokens; token++) {
        vkmoe_rope_row(rope, frequencies, (uint32_t)token, run->rotations + token * rope->size);
        vkmoe_matrix_decode_row(&weights->embedding, (uint32_t)ids[token], run->decoded);
        for (size_t i = 0; i < run->hidden; i++)
            run->state[token * run->hidden + i] =
                (double)vkmoe_or_one(m->embedding_scale) * run->decoded[i];
    }
    for (uint32_t layer = 0; layer < m->layers; layer++) VKMOE_TRY(run_layer(run, layer, error));
    norm_state(run, &weights->final_norm);
    multiply(run, m->tied ? &weights->embedding : &weights->head, NULL, run->normed, run->logits);
    if (run->out_of_memory) return VKMOE_FAIL_MEMORY(error);
    for (size_t i = 0; i < run->tokens * m->vocabulary; i++)
        logits[i] = (float)(vkmoe_or_one(m->logit_scale) * run->logits[i]);
    /* Their files may have changed meanwhile. */
    return vkmoe_model_weights_validate(weights, error);
}

vkmoe_status vkmoe_reference_run_model(const vkmoe_model_weights *weights, const int32_t *ids,
                                       uint32_t count, float *logits, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_model_weights_validate(weights, error));
    if (!count) return VKMOE_OK;
    const vkmoe_architecture *m = &weights->architecture;
    VKMOE_TRY(vkmoe_count_validate("count", count, 0, VKMOE_MAX_CONTEXT, error));
    VKMOE_TRY(vkmoe_ids_validate(ids, 0, count, m->vocabulary, error));
    VKMOE_REQUIRE(logits, error);
    model_run run = {
        .weights = weights, .attention = &m->attention, .tokens = count, .hidden = m->hidden};
    const bool allocated = allocate(&run);
    const model_run owner = run; /* from which the static analyser can tell that nothing leaks */
    const vkmoe_status status =
        allocated ? run_model(&run, ids, logits, error) : VKMOE_FAIL_MEMORY(error);
    release(&owner);
    return status;
}
