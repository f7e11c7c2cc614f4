/* judge SCREENSHOT SECONDS: paints the sample's frame with the CPU reference, and prints as JSON
 * how far each pane of the screenshot is from it. */
#include "check.h"
#include "scene.h"
#include "weights.h"
#include <png.h>
#include <vkmoe/reference.h>

enum { CHANNELS = 3, MOST_COLUMNS = 4096, RANKED = SCENE_TOP_K + 1 };

/* On the device, a token's values may round to the next f16, which the router's gain turns into a
 * few percent of a score. */
static const float NEAR_TIE = 0.95F;

/* What the reference makes of one row of the pane. */
static struct {
    float tokens[MOST_COLUMNS][SCENE_HIDDEN], output[MOST_COLUMNS][SCENE_HIDDEN];
    int32_t experts[MOST_COLUMNS][SCENE_TOP_K], ranked_experts[MOST_COLUMNS][RANKED];
    float weights[MOST_COLUMNS][SCENE_TOP_K], ranked_weights[MOST_COLUMNS][RANKED];
} expected;

/* Errors are in steps of 1/255. */
typedef struct tally {
    unsigned values;
    double worst, sum;
} tally;

static void make_token(int column, int row, int width, int height, float seconds) {
    uint16_t halves[SCENE_HIDDEN];
    for (int wave = 0; wave < SCENE_WAVES; wave++) {
        const float angle = scene_angle(wave, column, row, width, height, seconds);
        halves[2 * wave] = half_from_float(sin(angle));
        halves[2 * wave + 1] = half_from_float(cos(angle));
    }
    const vkmoe_matrix view = {
        .data = halves, .format = VKMOE_FORMAT_F16, .rows = 1, .columns = SCENE_HIDDEN};
    vkmoe_matrix_decode_row(&view, 0, expected.tokens[column]);
}

/* The second run ranks one expert more, to show how narrowly each was chosen. */
static void run_reference(vkmoe_weights weights, int width) {
    vkmoe_batch batch = {.tokens = width,
                         .input = *expected.tokens,
                         .output = *expected.output,
                         .expert_ids = *expected.experts,
                         .expert_weights = *expected.weights};
    CHECK_VKMOE(vkmoe_reference_run, &weights, &batch);
    weights.description.top_k = RANKED;
    batch.flags = VKMOE_FORWARD_ROUTE_ONLY;
    batch.expert_ids = *expected.ranked_experts;
    batch.expert_weights = *expected.ranked_weights;
    CHECK_VKMOE(vkmoe_reference_run, &weights, &batch);
}

static bool is_near_tie(const float *ranked) {
    for (int i = 1; i < RANKED; i++)
        if (ranked[i] > NEAR_TIE * ranked[i - 1]) return true;
    return false;
}

static void count(tally *t, uint8_t shown, double wanted) {
    const double error = fabs(shown - 255 * fmin(fmax(wanted, 0), 1));
    t->values++;
    t->sum += error;
    t->worst = fmax(t->worst, error);
}

static void judge_row(const uint8_t (*shown)[CHANNELS], int row, int width, int window_width,
                      tally *output, tally *map) {
    for (int x = 0; x < window_width; x++) {
        const int column = x < width ? x : x - width;
        const int32_t *experts = expected.experts[column];
        if (is_near_tie(expected.ranked_weights[column])) continue;
        const float seam = scene_seam(expected.weights[column][0]);
        const int color = scene_map_color(column, row, experts[0], experts[1]);
        for (int c = 0; c < CHANNELS; c++)
            if (x < width) count(output, shown[x][c], seam * expected.output[column][c]);
            else count(map, shown[x][c], seam * scene_channel(color, c));
    }
}

static uint8_t *read_png(const char *path, png_image *png) {
    *png = (png_image){.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_file(png, path)) FAIL("%s: %s", path, png->message);
    if (png->width < 2 || png->width > 2 * MOST_COLUMNS) FAIL("%s is %u wide", path, png->width);
    png->format = PNG_FORMAT_RGB;
    uint8_t *pixels = calloc((size_t)png->width * png->height, CHANNELS);
    if (!pixels || !png_image_finish_read(png, NULL, pixels, 0, NULL)) FAIL("cannot read %s", path);
    return pixels;
}

static void print_tally(const char *name, const tally *t) {
    printf(", \"%s\": {\"pixels\": %u, \"worst\": %g, \"mean\": %g}", name, t->values / CHANNELS,
           t->worst, t->sum / t->values);
}

int main(int argc, char **argv) {
    if (argc != 3) FAIL("usage: judge SCREENSHOT SECONDS");
    png_image png;
    uint8_t *pixels = read_png(argv[1], &png);
    const vkmoe_weights *weights = weights_build();
    const int width = (png.width + 1) / 2, height = png.height;
    const float seconds = strtof(argv[2], NULL);
    tally output = {0}, map = {0};
    for (int row = 0; row < height; row++) {
        for (int column = 0; column < width; column++)
            make_token(column, row, width, height, seconds);
        run_reference(*weights, width);
        judge_row((const void *)(pixels + (size_t)row * png.width * CHANNELS), row, width,
                  png.width, &output, &map);
    }
    free(pixels);
    printf("{\"size\": [%u, %u]", png.width, png.height);
    print_tally("output", &output);
    print_tally("map", &map);
    puts("}");
}
