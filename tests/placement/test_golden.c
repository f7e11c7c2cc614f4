/* The golden cases on each placement. Each member compiles each case anew, so several members take
 * only some of them, unless VKMOE_CASES names the folder. */
#include "checkpoint/store.h"
#include "placement/members.h"

#include <glob.h>
#include <json.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    uint32_t members;
    const char *budget;
} SETTINGS[] = {{1, "25%"}, {1, "7%"}, {1, "0%"}, {2, NULL}, {3, NULL}, {4, NULL}, {3, "25%"}};

static glob_t cases;

/* The worst token's distance from the stored output. */
static double distance(const char *path, const vkmoe_batch *batch, size_t hidden) {
    vkmoe_tensor_file golden = {.path = (char *)path};
    ASSERT_OK(vkmoe_store_open_file(&golden, NULL, &error));
    const uint8_t *stored = vkmoe_tensor_file_find(&golden, "output")->data;
    double worst = 0;
    for (size_t token = 0; token < batch->tokens; token++) {
        double squares = 0, norm = 0;
        for (size_t i = token * hidden; i < (token + 1) * hidden; i++) {
            float expected;
            memcpy(&expected, stored + sizeof expected * i, sizeof expected);
            squares += pow(batch->output[i] - expected, 2), norm += pow(expected, 2);
        }
        worst = fmax(worst, sqrt(squares / norm));
    }
    vkmoe_tensor_file_close(&golden);
    return worst;
}

static double check_case(const char *about_path) {
    const int folder = (int)(strlen(about_path) - strlen("case.json"));
    char path[1024];
    json_object *about = json_object_from_file(about_path);
    snprintf(path, sizeof path, "%.*s%s", folder, about_path,
             json_object_get_string(json_object_object_get(about, "model")));
    vkmoe_checkpoint *checkpoint;
    const vkmoe_weights *weights;
    ASSERT_OK(vkmoe_checkpoint_open(path, NULL, &checkpoint, &error));
    ASSERT_OK(vkmoe_checkpoint_get_weights(
        checkpoint, json_object_get_int(json_object_object_get(about, "layer")), &weights, &error));
    json_object_put(about);
    snprintf(path, sizeof path, "%.*scase.safetensors", folder, about_path);
    const vkmoe_description *d = &weights->description;
    trial t = {.weights = (vkmoe_weights *)weights};
    ASSERT_OK(vkmoe_tokens_read(path, d, &t.batch, &error));
    const uint32_t tokens = t.batch.tokens;
    t.batch.output = calloc(tokens, d->hidden * sizeof(float));
    t.batch.expert_ids = calloc(tokens, d->top_k * sizeof(int32_t));
    t.batch.expert_weights = calloc(tokens, d->top_k * sizeof(float));
    members_check(&t, 1);
    double worst = distance(path, &t.batch, d->hidden);
    members_check(&t, tokens);
    worst = fmax(worst, distance(path, &t.batch, d->hidden));
    ck_assert_msg(worst <= VKMOE_TOLERANCE, "%s is off by %.1e", about_path, worst);
    ck_assert(!vkmoe_layer_is_whole(t.layer));
    t.weights = NULL;
    vkmoe_batch read = t.batch;
    trial_free(&t);
    vkmoe_tokens_free(&read);
    vkmoe_checkpoint_close(checkpoint);
    return worst;
}

START_TEST(cases_match) {
    double worst = 0;
    members_use(SETTINGS[_i].members, SETTINGS[_i].budget);
    ck_assert_uint_gt(cases.gl_pathc, 0);
    const size_t stride = getenv("VKMOE_CASES") || device->member_count == 1 ? 1 : 4;
    size_t count = 0;
    for (size_t i = 0; i < cases.gl_pathc; i += stride, count++)
        worst = fmax(worst, check_case(cases.gl_pathv[i]));
    printf("%u members, budget %s: %zu cases, worst error %.1e\n", SETTINGS[_i].members,
           SETTINGS[_i].budget ? SETTINGS[_i].budget : "default", count, worst);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("golden");
    if (!suite) return NULL;
    char pattern[1024];
    const char *folder = getenv("VKMOE_CASES");
    snprintf(pattern, sizeof pattern, "%s/*/case.json", folder ? folder : CASES);
    glob(pattern, 0, NULL, &cases);
    tcase_add_loop_test(members_case(suite, "golden"), cases_match, 0, VKMOE_COUNT(SETTINGS));
    return suite;
}
