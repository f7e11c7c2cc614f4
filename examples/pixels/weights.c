/* An expert adds some of the token's waves into a height between -1 and 1, and colours it. Its
 * gates are hinges at evenly spaced heights, whose weighted sum can follow any curve. Half of them
 * are multiplied by 1 and give the paint; half by the slope towards the light, and give relief. */
#include "weights.h"

#include "scene.h"
#include <string.h>

enum { HINGES = SCENE_WIDTH / 2, BIAS = 1, CHANNELS = 3, SHADOW = 0x120d26 };
static const float SPACING = 2.4F / HINGES, SHARPNESS = 32, ROUTER_GAIN = 8, LIGHT_HEADING = 1;

typedef struct pattern {
    int first_wave, wave_count, wave_step;
    float contrast; /* negative turns bumps into pits */
    float bands;    /* contour lines between the lowest and the highest place */
    int highlight;
} pattern;

static const pattern PATTERNS[SCENE_EXPERTS] = {
    {SCENE_FAN, 3, 4, 1, 0, 0xffe3b0},         {SCENE_MARBLE, 1, 1, 1, 0, 0xd8fbe8},
    {SCENE_STAR, 5, 1, 1.5F, 0, 0xfff6d8},     {SCENE_FAN + 1, 6, 2, 1.8F, 0, 0xffd98a},
    {SCENE_RIPPLES, 1, 1, 1, 0, 0xffd0b8},     {SCENE_GRAIN, 3, 1, -1.3F, 0, 0xf6fbc0},
    {SCENE_FAN + 1, 4, 3, 1.3F, 0, 0xffc4e4},  {SCENE_MARBLE + 1, 1, 1, 1, 0, 0xffe9b8},
    {SCENE_RIPPLES, 2, 1, 1, 0, 0xe0f8ff},     {SCENE_FAN + 3, 2, 6, 1, 2, 0xffc070},
    {SCENE_FAN + 2, 3, 4, -1.3F, 0, 0xf0ffe0}, {SCENE_FAN + 2, 2, 1, 1, 0, 0xfffbe8},
    {SCENE_GRAIN, 3, 1, 1, 0, 0x9ff0e8},       {SCENE_MARBLE, 2, 1, 1, 0, 0xfff0e0},
    {SCENE_STAR, 5, 1, -1.6F, 0, 0xf2e08a},    {SCENE_RIPPLES + 1, 1, 1, 1, 0, 0xffd6c8}};

static uint16_t router[SCENE_EXPERTS][SCENE_HIDDEN];
static struct {
    uint16_t gate[SCENE_WIDTH][SCENE_HIDDEN], up[SCENE_WIDTH][SCENE_HIDDEN];
    uint16_t down[SCENE_HIDDEN][SCENE_WIDTH];
} matrices[SCENE_EXPERTS];

uint16_t half_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t magnitude = bits & 0x7fffffff, least_normal = 113U << 23, rebias = 112U << 23;
    if (magnitude < least_normal) return 0;
    return (bits >> 16 & 0x8000) | (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

/* Each expert likes every tide at a phase of its own, and wins where most of them are near it. */
static void build_router_row(int expert) {
    for (int wave = SCENE_TIDES; wave < SCENE_FAN; wave++) {
        const float liked = SCENE_TAU * (expert * wave * 3 % 17) / 17 + 2.0F * wave * wave;
        router[expert][2 * wave] = half_from_float(ROUTER_GAIN * sin(liked));
        router[expert][2 * wave + 1] = half_from_float(ROUTER_GAIN * cos(liked));
    }
}

static float hinge_height(int hinge) { return (hinge - 0.5F * HINGES) * SPACING; }

static void build_hinge(int expert, int hinge) {
    const pattern *p = &PATTERNS[expert];
    uint16_t(*gate)[SCENE_HIDDEN] = &matrices[expert].gate[2 * hinge];
    uint16_t(*up)[SCENE_HIDDEN] = &matrices[expert].up[2 * hinge];
    const float share = copysign(1.0F / p->wave_count, p->contrast);
    for (int i = 0; i < p->wave_count; i++) {
        const int wave = p->first_wave + i * p->wave_step;
        const float facing = wave < SCENE_MARBLE ? cos(scene_heading(wave) - LIGHT_HEADING) : 0.7F;
        gate[0][2 * wave + 1] = half_from_float(SHARPNESS * share);
        up[1][2 * wave] = half_from_float(-share * facing);
    }
    gate[0][BIAS] = half_from_float(-SHARPNESS * hinge_height(hinge));
    up[0][BIAS] = half_from_float(1);
    memcpy(gate[1], gate[0], sizeof gate[0]);
}

static float ease(float from, float to, float value) {
    const float t = fmin(fmax((value - from) / (to - from), 0.0F), 1.0F);
    return t * t * (3 - 2 * t);
}

/* The curve that the hinges follow. It must start from 0, below the lowest height. */
static float paint(int expert, int channel, int hinge) {
    if (hinge < 1) return 0;
    const pattern *p = &PATTERNS[expert];
    const float height = hinge_height(hinge) * fabs(p->contrast);
    float color = scene_channel(SHADOW, channel);
    color +=
        (scene_channel(SCENE_EXPERT_COLORS[expert], channel) - color) * ease(-1.5F, -0.1F, height);
    color += (scene_channel(p->highlight, channel) - color) * ease(0.2F, 1.2F, height);
    return color * (0.8F + 0.2F * cos(SCENE_TAU / 2 * p->bands * height));
}

static void build_down_columns(int expert, int hinge) {
    for (int channel = 0; channel < CHANNELS; channel++) {
        const float bend = paint(expert, channel, hinge - 1) - 2 * paint(expert, channel, hinge) +
                           paint(expert, channel, hinge + 1);
        const float weight = bend / (SPACING * SHARPNESS);
        matrices[expert].down[channel][2 * hinge] = half_from_float(weight);
        matrices[expert].down[channel][2 * hinge + 1] =
            half_from_float(0.6F * fabs(PATTERNS[expert].contrast) * weight);
    }
}

static vkmoe_matrix view(const void *data, uint32_t rows, uint32_t columns) {
    return (vkmoe_matrix){
        .data = data, .format = VKMOE_FORMAT_F16, .rows = rows, .columns = columns};
}

const vkmoe_weights *weights_build(void) {
    static vkmoe_expert experts[SCENE_EXPERTS];
    static vkmoe_weights weights = {.description = {.hidden = SCENE_HIDDEN,
                                                    .experts = SCENE_EXPERTS,
                                                    .top_k = SCENE_TOP_K,
                                                    .routed = {.width = SCENE_WIDTH,
                                                               .gate_format = VKMOE_FORMAT_F16,
                                                               .up_format = VKMOE_FORMAT_F16,
                                                               .down_format = VKMOE_FORMAT_F16},
                                                    .router_format = VKMOE_FORMAT_F16,
                                                    .normalize = true},
                                    .experts = experts};
    weights.router = view(router, SCENE_EXPERTS, SCENE_HIDDEN);
    for (int expert = 0; expert < SCENE_EXPERTS; expert++) {
        build_router_row(expert);
        for (int hinge = 0; hinge < HINGES; hinge++) {
            build_hinge(expert, hinge);
            build_down_columns(expert, hinge);
        }
        experts[expert].gate = view(matrices[expert].gate, SCENE_WIDTH, SCENE_HIDDEN);
        experts[expert].up = view(matrices[expert].up, SCENE_WIDTH, SCENE_HIDDEN);
        experts[expert].down = view(matrices[expert].down, SCENE_HIDDEN, SCENE_WIDTH);
    }
    return &weights;
}
