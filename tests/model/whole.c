/* Generated models, and their reference against a second way to compute them. That one takes a
 * token at a time, turns pairs as complex numbers, and folds the latent's expansions into the query
 * and the output, as a device does. */
#include "layers.h"
#include "model/architecture.h"
#include "model/rope.h"
#include "models.h"

#include <complex.h>

enum { TOKENS = 24, MOST = 256 /* values in any vector */ };

static vkmoe_error error;
static int32_t ids[TOKENS];

typedef struct vector {
    double at[MOST];
} vector;

static vector row_of(const vkmoe_matrix *matrix, uint32_t row) {
    float values[MOST] = {0};
    if (matrix->data) vkmoe_matrix_decode_row(matrix, row, values);
    vector result;
    for (size_t i = 0; i < MOST; i++) result.at[i] = values[i];
    return result;
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    while (count--) sum += a[count] * b[count];
    return sum;
}

/* `bias` may be an empty view. */
static vector product(const vkmoe_matrix *matrix, const vkmoe_matrix *bias, const double *x) {
    vector y = row_of(bias, 0);
    for (uint32_t r = 0; r < matrix->rows; r++) {
        const vector row = row_of(matrix, r);
        y.at[r] += dot(row.at, x, matrix->columns);
    }
    return y;
}

static vector projected(const vkmoe_block_weights *views, vkmoe_projection which, vector x) {
    return product(views->projections[which], &views->biases[which], x.at);
}

/* Norms `runs` runs of `size` values each. */
static vector normed(vector x, const vkmoe_matrix *weights, size_t size, size_t runs, double eps) {
    const vector gains = row_of(weights, 0);
    for (double *run = x.at; run < x.at + size * runs; run += size) {
        const double rms = sqrt(eps + dot(run, run, size) / (double)size);
        for (size_t i = 0; i < size; i++) run[i] *= gains.at[i] / rms;
    }
    return x;
}

static void turn(const vkmoe_model_weights *weights, double *x, uint32_t position) {
    const vkmoe_rope *rope = &weights->architecture.attention.rope;
    double frequencies[MOST];
    vkmoe_rope_frequencies(weights, frequencies);
    for (size_t i = 0; i < rope->size / 2; i++) {
        const size_t re = rope->halves ? i : 2 * i, im = rope->halves ? i + rope->size / 2 : re + 1;
        const double complex z = (x[re] + I * x[im]) * cexp(I * (position * frequencies[i])) *
                                 (rope->magnitude != 0 ? rope->magnitude : 1);
        x[re] = creal(z), x[im] = cimag(z);
    }
}

typedef struct cache {
    vector keys[TOKENS], values[TOKENS];
} cache;

/* Returns the queries. In latent attention the latent is the value too. */
static vector remember(const vkmoe_model_weights *weights, const vkmoe_block_weights *views,
                       vector x, uint32_t position, cache *held) {
    const vkmoe_attention *a = &weights->architecture.attention;
    const double eps = a->norm_epsilon;
    vector key = projected(views, VKMOE_PROJECTION_KEY, x), query = x;
    if (a->query_rank)
        query = normed(projected(views, VKMOE_PROJECTION_QUERY_DOWN, x), &views->query_norm,
                       a->query_rank, 1, eps);
    query = projected(views, VKMOE_PROJECTION_QUERY, query);
    if (a->head_norm == VKMOE_HEAD_NORM_EACH) {
        query = normed(query, &views->query_norm, a->key_size, a->heads, eps);
        key = normed(key, &views->key_norm, a->key_size, a->kv_heads, eps);
    } else if (a->head_norm == VKMOE_HEAD_NORM_ALL) {
        query = normed(query, &views->query_norm, (size_t)a->key_size * a->heads, 1, eps);
        key = normed(key, &views->key_norm, (size_t)a->key_size * a->kv_heads, 1, eps);
    }
    if (a->latent) key = normed(key, &views->key_norm, a->latent, 1, eps);
    for (size_t h = 0; h < a->kv_heads; h++)
        turn(weights, key.at + h * a->key_size + a->latent, position);
    for (size_t h = 0; h < a->heads; h++)
        turn(weights, query.at + h * a->key_size + (a->latent ? a->key_size - a->rope.size : 0),
             position);
    held->keys[position] = key;
    held->values[position] = a->latent ? key : projected(views, VKMOE_PROJECTION_VALUE, x);
    return query;
}

static vector attention(const vkmoe_model_weights *weights, uint32_t layer, vector x,
                        uint32_t position, cache *held) {
    const vkmoe_attention *a = &weights->architecture.attention;
    const vkmoe_block_weights *views = &weights->blocks[layer];
    const uint32_t window = weights->architecture.blocks[layer].window;
    const vector queries = remember(weights, views, x, position, held);
    const vkmoe_matrix none = {0};
    const size_t keys = vkmoe_key_columns(a), values = vkmoe_value_columns(a);
    vector heads;
    for (size_t h = 0; h < a->heads; h++) {
        const double *own = queries.at + h * a->key_size;
        const size_t kv = h * a->kv_heads / a->heads;
        vector folded, mixed = {0};
        if (a->latent) {
            folded = product(views->projections[VKMOE_PROJECTION_KEY_UP] + h, &none, own);
            for (size_t i = 1; i <= a->rope.size; i++) folded.at[keys - i] = own[a->key_size - i];
            own = folded.at;
        }
        double total = a->sinks ? exp(row_of(&views->sinks, 0).at[h]) : 0;
        for (uint32_t back = 0; back <= position && (!window || back < window); back++) {
            const uint32_t at = position - back;
            const double share =
                exp(a->score_scale * dot(own, held->keys[at].at + kv * keys, keys));
            for (size_t i = 0; i < values; i++)
                mixed.at[i] += share * held->values[at].at[kv * values + i];
            total += share;
        }
        if (a->latent)
            mixed = product(views->projections[VKMOE_PROJECTION_VALUE_UP] + h, &none, mixed.at);
        for (size_t i = 0; i < a->value_size; i++)
            heads.at[h * a->value_size + i] = mixed.at[i] / total;
    }
    return projected(views, VKMOE_PROJECTION_OUTPUT, heads);
}

static vector next_logits(const vkmoe_model_weights *weights, uint32_t position, cache *caches) {
    const vkmoe_architecture *m = &weights->architecture;
    vector x = row_of(&weights->embedding, (uint32_t)ids[position]);
    for (size_t i = 0; i < m->hidden; i++) x.at[i] *= m->embedding_scale;
    for (uint32_t layer = 0; layer < m->layers; layer++) {
        const vkmoe_block_weights *views = &weights->blocks[layer];
        vector y = normed(x, &views->attention_norm, m->hidden, 1, m->norm_epsilon);
        y = attention(weights, layer, y, position, &caches[layer]);
        for (size_t i = 0; i < m->hidden; i++) x.at[i] += m->attention.output_scale * y.at[i];
        y = normed(x, &views->mlp_norm, m->hidden, 1, m->norm_epsilon);
        float token[MOST];
        for (size_t i = 0; i < m->hidden; i++) token[i] = (float)y.at[i];
        const vkmoe_batch batch = {.tokens = 1, .input = token, .output = token};
        ASSERT_OK(vkmoe_reference_run(&views->mlp, &batch, &error));
        for (size_t i = 0; i < m->hidden; i++) x.at[i] += token[i];
    }
    x = normed(x, &weights->final_norm, m->hidden, 1, m->norm_epsilon);
    return product(m->tied ? &weights->embedding : &weights->head, &(vkmoe_matrix){0}, x.at);
}

enum { VARIANTS = 4 };

static test_model variant(int index) {
    test_model model = index % 2 ? latent_model() : grouped_model();
    if (index < 2) return model;
    vkmoe_attention a = model.architecture.attention;
    a.sinks = !a.sinks, a.rope.halves = !a.rope.halves, a.query_rank = 0;
    if (a.head_norm) a.head_norm = VKMOE_HEAD_NORM_ALL;
    a.value_size = 32;
    model = model_with(a, 2, VKMOE_FORMAT_Q8_0);
    model.architecture.tied = true;
    model.blocks[1].formats[VKMOE_PROJECTION_KEY] = VKMOE_FORMAT_FP8;
    return model;
}

START_TEST(the_reference_agrees_with_the_folded_form) {
    vkmoe_model_weights *weights = generate_model(variant(_i));
    const vkmoe_architecture *m = &weights->architecture;
    random_ids(1, m->vocabulary, ids, TOKENS);
    float *logits = reference_logits(weights, ids, TOKENS);
    static cache caches[2];
    for (uint32_t position = 0; position < TOKENS; position++) {
        const vector expected = next_logits(weights, position, caches);
        for (size_t id = 0; id < m->vocabulary; id++)
            ck_assert_double_eq_tol(logits[(size_t)position * m->vocabulary + id],
                                    m->logit_scale * expected.at[id], 1e-5);
    }
    free(logits);
    vkmoe_model_weights_destroy(weights);
}
END_TEST

START_TEST(a_scale_of_zero_is_one) {
    float *logits[2];
    for (int i = 0; i < 2; i++) {
        test_model model = grouped_model();
        vkmoe_architecture *m = &model.architecture;
        m->embedding_scale = m->logit_scale = m->attention.score_scale = (float)i;
        m->attention.rope.magnitude = m->attention.output_scale = (float)i;
        vkmoe_model_weights *weights = generate_model(model);
        logits[i] = reference_logits(weights, (const int32_t[]){3, 4}, 2);
        vkmoe_model_weights_destroy(weights);
    }
    ck_assert_double_eq(
        row_error(logits[0], logits[1], 2 * grouped_model().architecture.vocabulary), 0);
    free(logits[0]), free(logits[1]);
}
END_TEST

/* Tokens that grew alike would hide faults, and would all take the same experts in a benchmark. */
START_TEST(a_deep_model_heeds_the_token_and_its_context) {
    const test_model shallow = _i ? latent_model() : grouped_model();
    vkmoe_model_weights *weights =
        generate_model(model_with(shallow.architecture.attention, 60, VKMOE_FORMAT_F16));
    const uint32_t vocabulary = weights->architecture.vocabulary;
    const size_t last = (size_t)(TOKENS - 1) * vocabulary;
    random_ids(1, vocabulary, ids, TOKENS);
    float *logits = reference_logits(weights, ids, TOKENS), squares = 0;
    for (size_t i = 0; i < vocabulary; i++) squares += logits[last + i] * logits[last + i];
    ck_assert_double_eq_tol(sqrtf(squares / (float)vocabulary), 1.5, 0.5);
    ck_assert_double_gt(row_error(logits + last - vocabulary, logits + last, vocabulary), 1);
    random_ids(2, vocabulary, ids, TOKENS - 1);
    float *elsewhere = reference_logits(weights, ids, TOKENS);
    ck_assert_double_eq_tol(row_error(elsewhere + last, logits + last, vocabulary), 0.6, 0.4);
    free(logits), free(elsewhere);
    vkmoe_model_weights_destroy(weights);
}
END_TEST

START_TEST(layers_differ_and_share_their_memory) {
    test_model model = model_with(latent_model().architecture.attention, 3, VKMOE_FORMAT_F16);
    vkmoe_model_weights *weights = generate_model(model);
    ck_assert(vkmoe_architectures_equal(&weights->architecture, architecture_of(&model)));
    const vkmoe_block_weights *a = &weights->blocks[1], *b = &weights->blocks[2];
    const vkmoe_matrix *pairs[][2] = {
        {&a->attention_norm, &a->mlp_norm},
        {&a->key_norm, &b->key_norm},
        {&b->mlp_norm, &weights->final_norm},
        {a->projections[VKMOE_PROJECTION_QUERY], b->projections[VKMOE_PROJECTION_QUERY]},
        {a->projections[VKMOE_PROJECTION_KEY_UP] + 2, b->projections[VKMOE_PROJECTION_KEY_UP]},
        {&a->mlp.router, &b->mlp.router},
        {&a->mlp.experts[0].up, &b->mlp.experts[0].up},
        {&a->mlp.shared.down, &b->mlp.shared.down}};
    for (size_t i = 0; i < VKMOE_COUNT(pairs); i++) {
        const uint8_t *first = pairs[i][0]->data, *second = pairs[i][1]->data;
        ck_assert_mem_ne(first, second, 16);
        ck_assert_int_lt(second - first, 1024);
    }
    const vector norm = row_of(&weights->final_norm, 0);
    for (size_t i = 0; i < model.architecture.hidden; i++)
        ck_assert_double_eq_tol(norm.at[i], 1, 0.7);
    vkmoe_model_weights_destroy(weights);
}
END_TEST

START_TEST(the_seed_decides) {
    test_model model = grouped_model();
    const uint32_t vocabulary = model.architecture.vocabulary;
    float *logits[3];
    for (uint64_t i = 0; i < 3; i++) {
        vkmoe_model_weights *weights;
        ASSERT_OK(vkmoe_model_weights_generate(architecture_of(&model), i / 2, &weights, &error));
        logits[i] = reference_logits(weights, (const int32_t[]){3}, 1);
        vkmoe_model_weights_destroy(weights);
    }
    ck_assert_double_eq(row_error(logits[0], logits[1], vocabulary), 0);
    ck_assert_double_gt(row_error(logits[0], logits[2], vocabulary), 1);
    for (size_t i = 0; i < 3; i++) free(logits[i]);
}
END_TEST

START_TEST(bad_requests_are_refused) {
    test_model model = grouped_model();
    vkmoe_model_weights *weights = generate_model(model);
    float logits[2 * MOST];
    ASSERT_OK(vkmoe_reference_run_model(weights, NULL, 0, NULL, &error));
    ASSERT_REFUSED(vkmoe_reference_run_model(weights, (const int32_t[]){0, 101}, 2, logits, &error),
                   VKMOE_ERROR_ARGUMENT, "ids[1] is 101, but the vocabulary has ids 0 to 100");
    ASSERT_REFUSED(vkmoe_reference_run_model(weights, ids, 1, NULL, &error), VKMOE_ERROR_ARGUMENT,
                   "logits is NULL");
    vkmoe_model_weights_destroy(weights);
    model.architecture.layers = 0;
    ASSERT_REFUSED(vkmoe_model_weights_generate(architecture_of(&model), 0, &weights, &error),
                   VKMOE_ERROR_ARGUMENT, "layers is 0");
    ck_assert_ptr_null(weights);
    vkmoe_model_weights_destroy(NULL);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = suite_with_case("whole", &tests);
    tcase_add_loop_test(tests, the_reference_agrees_with_the_folded_form, 0, VARIANTS);
    tcase_add_test(tests, a_scale_of_zero_is_one);
    tcase_add_loop_test(tests, a_deep_model_heeds_the_token_and_its_context, 0, 2);
    tcase_add_test(tests, layers_differ_and_share_their_memory);
    tcase_add_test(tests, the_seed_decides);
    tcase_add_test(tests, bad_requests_are_refused);
    return suite;
}
