/* A tensor file as tokens, as sequence lengths and as a selection bias. */
#include "fuzz.h"

#include <string.h>
#include <vkmoe/layer_balance.h>
#include <vkmoe/tokens.h>

#define RESULT FOLDER "/result.npy"

enum { HIDDEN = 4 };

/* What was read comes back the same from a file that vkmoe writes. */
static void check_round_trip(const vkmoe_description *layer, vkmoe_batch batch) {
    batch.output = (float *)batch.input;
    EXPECT(vkmoe_results_write(RESULT, layer, &batch, NULL) == VKMOE_OK);
    vkmoe_batch again = {0};
    EXPECT(vkmoe_tokens_read(RESULT, layer, &again, NULL) == VKMOE_OK);
    EXPECT(again.tokens == batch.tokens);
    EXPECT(!memcmp((const char *)again.input, (const char *)batch.input,
                   sizeof(float) * HIDDEN * batch.tokens));
    vkmoe_tokens_free(&again);
}

static void check_sequences(const char *path, uint32_t tokens) {
    vkmoe_sequences sequences;
    vkmoe_error error;
    if (vkmoe_sequences_read(path, tokens, &sequences, &error) != VKMOE_OK) return;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < sequences.count; i++) sum += sequences.lengths[i];
    EXPECT(!sequences.count || sum == tokens);
    vkmoe_sequences_free(&sequences);
}

static void check_ids(const char *path) {
    vkmoe_ids list;
    if (vkmoe_ids_read(path, 5, &list, NULL) != VKMOE_OK) return;
    EXPECT(list.count > 0);
    for (uint32_t i = 0; i < list.count; i++) EXPECT((uint32_t)list.ids[i] < 5);
    vkmoe_ids_free(&list);
}

bool fuzz_tokens(const char *path) {
    vkmoe_description layer = {.hidden = HIDDEN, .experts = 2, .top_k = 1, .routed.width = 4};
    vkmoe_error error;
    float bias[HIDDEN];
    check_ids(path);
    const bool is_bias = vkmoe_bias_read(path, HIDDEN, bias, &error) == VKMOE_OK;
    vkmoe_batch batch = {0};
    if (vkmoe_tokens_read(path, &layer, &batch, &error) != VKMOE_OK) return is_bias;
    check_round_trip(&layer, batch);
    check_sequences(path, batch.tokens);
    vkmoe_tokens_free(&batch);

    layer.hash_rows = 5;
    if (vkmoe_tokens_read(path, &layer, &batch, &error) == VKMOE_OK)
        for (uint32_t i = 0; i < batch.tokens; i++)
            EXPECT((uint32_t)batch.token_ids[i] < layer.hash_rows);
    vkmoe_tokens_free(&batch);
    return true;
}
