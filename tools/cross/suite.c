/* Compiles the kernels that a device gets for the benchmark's layers, some others and some whole
 * models, each named LAYER.JOB, and prints what its driver says of them. Fails on a spill, and on a
 * kernel that does not use the instruction that it is for. Submits nothing.
 *
 *   suite [--fast] [--no-matrix] [--matrix] [--assembly] [KNOB=VALUE]... [PATTERN]...
 *
 * --matrix fails where the device gets no matrix kernels. KNOB is a vkmoe_knob's number, and
 * patterns pick kernels by name. Under a layer that saves each pipeline's assembly in
 * CAPTURE_FOLDER, it names the pipelines and describes their hot loops instead. */
#include "gpu/choice_model.h"
#include "gpu/context.h"
#include "gpu/probe.h"
#include "gpu/workloads.h"
#include "lab/gpu/balance_plan.h"
#include "runtime/device.h"
#include "statistics.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BANK(size, up, down)                                                                       \
    { size, VKMOE_FORMAT_##up, VKMOE_FORMAT_##up, VKMOE_FORMAT_##down, 0, false }
#define ROUTED(columns, count, chosen) .hidden = (columns), .experts = (count), .top_k = (chosen)
#define SIZES(columns, width, count, chosen, shared_width, type)                                   \
    ROUTED(columns, count, chosen), .routed = BANK(width, type, type),                             \
                                    .shared = BANK(shared_width, type, type)
#define BIASED(rule) .scoring = VKMOE_SCORING_##rule, .selection_biased = true, .normalize = true

static const struct layer {
    const char *name;
    vkmoe_description description;
    bool f16_tokens;
} LAYERS[] = {
    {.name = "v2-lite-q4_0", {SIZES(2048, 1408, 64, 6, 2816, Q4_0)}},
    {.name = "v2-lite-f16", {SIZES(2048, 1408, 64, 6, 2816, F16)}},
    {.name = "qwen3-q4_k", {SIZES(2048, 768, 128, 8, 0, Q4_K), .normalize = true}},
    {.name = "v3-q4_k",
     {SIZES(7168, 2048, 256, 8, 2048, Q4_K), BIASED(SIGMOID), .groups = 8, .groups_kept = 4,
      .group_best = 2}},
    {.name = "v4-flash-mxfp4", {SIZES(4096, 2048, 256, 6, 2048, MXFP4), BIASED(SQRT_SOFTPLUS)}},
    {.name = "mixtral-q8_0", {SIZES(4096, 14336, 8, 2, 0, Q8_0), .normalize = true}},
    /* Outside the benchmark. */
    {.name = "qwen3-q6_k", {SIZES(2048, 768, 128, 8, 0, Q6_K), .normalize = true}},
    {.name = "gpt-oss-mxfp4",
     {ROUTED(2880, 32, 4), .normalize = true, .router_biased = true,
      .activation = VKMOE_ACTIVATION_GPT_OSS,
      .routed = {2880, VKMOE_FORMAT_MXFP4, VKMOE_FORMAT_MXFP4, VKMOE_FORMAT_MXFP4, 7, true}}},
    {.name = "granite-q8_0", {SIZES(1536, 512, 40, 8, 0, Q8_0), .normalize = true}},
    {.name = "glm-air-q4_k",
     {ROUTED(4096, 128, 8), BIASED(SIGMOID), .routed = BANK(1408, Q4_K, Q5_0),
      .shared = BANK(1408, Q4_K, Q5_0)}},
    {.name = "v4-flash-fp4",
     {ROUTED(4096, 256, 6), BIASED(SQRT_SOFTPLUS), .router_format = VKMOE_FORMAT_BF16,
      .routed = BANK(2048, FP4, FP4), .shared = BANK(2048, FP8, FP8)}},
    {.name = "olmoe-bf16", {SIZES(2048, 1024, 64, 8, 0, BF16), .router_format = VKMOE_FORMAT_BF16}},
    {.name = "pixel-64", {SIZES(64, 64, 16, 2, 0, F16)}, .f16_tokens = true},
    {.name = "pixel-128", {SIZES(128, 256, 64, 2, 0, F16)}},
};

#define GROUPED(count, kv_count, each)                                                             \
    .heads = (count), .kv_heads = (kv_count), .key_size = (each), .value_size = (each),            \
    .rope = {.size = (each), .halves = true}
#define LATENT(count, rank, key, value)                                                            \
    .heads = (count), .kv_heads = 1, .key_size = (key), .value_size = (value), .latent = 512,      \
    .query_rank = (rank), .rope.size = 64

/* Without a vocabulary, only the attention is compiled. */
static const struct model {
    const char *name;
    vkmoe_attention attention;
    uint32_t hidden, vocabulary;
    vkmoe_format format;
} MODELS[] = {
    {"qwen3-30b",
     {GROUPED(32, 4, 128), .head_norm = VKMOE_HEAD_NORM_EACH},
     2048,
     151936,
     VKMOE_FORMAT_Q4_K},
    {"v2-lite", {LATENT(16, 0, 192, 128)}, 2048, 102400, VKMOE_FORMAT_Q4_0},
    {"gpt-oss", {GROUPED(64, 8, 64)}, 2880, 201088, VKMOE_FORMAT_Q8_0},
    {"olmoe",
     {GROUPED(16, 16, 128), .head_norm = VKMOE_HEAD_NORM_ALL},
     2048,
     50304,
     VKMOE_FORMAT_BF16},
    {.name = "v3", {LATENT(128, 1536, 192, 128)}},
    {.name = "glm-flash", {LATENT(20, 768, 256, 256)}},
    {.name = "head-80", {GROUPED(24, 2, 80)}},
    {.name = "head-256", {GROUPED(16, 2, 256), .head_norm = VKMOE_HEAD_NORM_EACH}},
};

static const char *const MODEL_JOBS[VKMOE_MODEL_PACK] = {
    [VKMOE_MODEL_EMBED] = "embed",   [VKMOE_MODEL_EMBED_LAST] = "embed",
    [VKMOE_MODEL_NORM] = "norm",     [VKMOE_MODEL_PREPARE] = "prepare",
    [VKMOE_MODEL_ATTEND] = "attend", [VKMOE_MODEL_DECODE] = "attend-one",
    [VKMOE_MODEL_MERGE] = "merge",   [VKMOE_MODEL_SAMPLE] = "sample",
};

static const char *const JOBS[VKMOE_JOB_TILES] = {
    [VKMOE_JOB_SHARED_GATE] = "shared-gate",
    [VKMOE_JOB_SCORE_FEW] = "score-few",
    [VKMOE_JOB_SELECT_FEW] = "select-few",
    [VKMOE_JOB_NARROW_BLOCKS] = "narrow-few",
    [VKMOE_JOB_DOWN_FEW] = "down-few",
    [VKMOE_JOB_UP_FEW] = "up-few",
    [VKMOE_JOB_UP_FEW + 1] = "shared-up-few",
    [VKMOE_JOB_SCORE_SOME] = "score-some",
    [VKMOE_JOB_SCORE_MANY] = "score-many",
    [VKMOE_JOB_SELECT_MANY] = "select-many",
    [VKMOE_JOB_CLEAR] = "clear",
    [VKMOE_JOB_BUCKET] = "bucket",
    [VKMOE_JOB_NARROW_TOKENS] = "narrow-tokens",
    [VKMOE_JOB_NARROW_HIDDEN] = "narrow-hidden",
    [VKMOE_JOB_COMBINE] = "combine",
};

static vkmoe_error error;
static vkmoe_device *device;
static PFN_vkSetDebugUtilsObjectNameEXT name_capture; /* null without the layer */
static bool prints_assembly;
static char **patterns;
static int pattern_count;
static uint32_t failures;

static void require(vkmoe_status status) {
    if (status == VKMOE_OK) return;
    fprintf(stderr, "suite: %s\n", error.message);
    exit(1);
}

/* The probe cannot run, so this is its answer. NVIDIA deals pairs of a row out to four neighbouring
 * lanes. RDNA4 gives half a row to a lane and half to the lane 16 above. RDNA3 gives a lane a row.
 */
static void assume_probe(vkmoe_capabilities *found, const char *card) {
    vkmoe_matrix_units *units = &found->matrix;
    const bool nvidia = found->vendor_id == 0x10de, rdna4 = strstr(card, "GFX12");
    vkmoe_probe_answer answer = {.held_count = units->k / (nvidia ? 4 : rdna4 ? 2 : 1)};
    for (uint32_t lane = 0; lane < units->lanes; lane++)
        for (uint32_t i = 0; i < answer.held_count; i++)
            answer.held[lane * VKMOE_PROBE_HELD + i] =
                nvidia ? lane / 4 * units->k + lane % 4 * 2 + i % 2 + i / 2 * 8
                       : lane % units->n * units->k + (rdna4 ? lane / 16 * 8 : 0) + i;
    if (units->m && !found->lean) units->map = vkmoe_lane_map_fit(units, &answer);
    units->scales_bytes = units->byte_k, found->pair_dots = found->offers_pair_dots;
}

/* What one trip of the hot loop does: a lane's multiply-adds, the tokens that share a weight, the
 * trips of the loops inside, and the share of the threads that stage weights. */
static void describe_loop(const vkmoe_kernel *kernel, FILE *file) {
    const vkmoe_constants *c = &kernel->constants;
    const vkmoe_format_bits bits = vkmoe_bits_of(c->FORMAT_0);
    const uint32_t pieces = 2 * c->TILE_ROWS * c->STEP_PIECES;
    const uint32_t runs = c->FORMAT_0 == VKMOE_FORMAT_Q6_K ? 2 : 1;
    uint32_t products = c->TILE_TOKENS * pieces * VKMOE_PIECE / c->THREADS;
    uint32_t tokens = c->TILE_TOKENS, inner = 1, innermost = 1;
    switch (kernel->shader) {
    case VKMOE_SHADER_attend_matrix:
        products = c->TILE_TOKENS * c->TILE_ROWS *
                   ((c->LATENT ? c->LATENT + c->ROPE_SIZE : c->KEY_SIZE) + c->RUN_COLUMNS) /
                   c->THREADS;
        break;
    case VKMOE_SHADER_project:
    case VKMOE_SHADER_matvec_up:
    case VKMOE_SHADER_matvec_down: products = 2 * c->AHEAD * VKMOE_PIECE, tokens = 1; break;
    case VKMOE_SHADER_matrix_registers: break;
    case VKMOE_SHADER_matrix_shared: inner = c->STAGE_COLUMNS / c->UNROLLED_COLUMNS; break;
    case VKMOE_SHADER_tiles_f32: inner = VKMOE_PIECE / 4; break;
    case VKMOE_SHADER_tiles_packed:
        inner = c->STEP_PIECES * runs;
        innermost = (kernel->arithmetic == VKMOE_IN_INT8 ? 2 : 4) / runs;
        break;
    default: products = 0;
    }
    const bool some_stage = kernel->shader == VKMOE_SHADER_matrix_shared && pieces < c->THREADS;
    fprintf(file, "\n# threads: %u\n# products: %u\n# tokens: %u\n", c->THREADS, products, tokens);
    fprintf(file, "# trips: %u %u\n# stagers: %g\n# bits: %g\n", inner, innermost,
            some_stage ? (double)pieces / c->THREADS : 1,
            bits.code + (bits.local + bits.super / 8.0) / VKMOE_PIECE);
}

static void capture(const vkmoe_kernel *kernel, const char *name, VkPipeline pipeline) {
    const VkDebugUtilsObjectNameInfoEXT label = {VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                                 NULL, VK_OBJECT_TYPE_PIPELINE, (uint64_t)pipeline,
                                                 name};
    name_capture(device->handle, &label);
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.s", getenv("CAPTURE_FOLDER"), name);
    FILE *file = fopen(path, "a");
    if (!file) require(VKMOE_FAIL(&error, VKMOE_ERROR_FILE, "cannot write %s", path));
    describe_loop(kernel, file);
    fclose(file);
}

static void compile(const vkmoe_kernel *kernel, const char *name) {
    bool wanted = pattern_count == 0;
    for (int i = 0; i < pattern_count; i++) wanted |= fnmatch(patterns[i], name, 0) == 0;
    if (!wanted || kernel->shader == VKMOE_SHADER_NONE) return;
    VkPipeline pipeline;
    require(vkmoe_pipeline_create(device->context, kernel, &pipeline, &error));
    if (name_capture) capture(kernel, name, pipeline);
    else failures += !judge_pipeline(device, kernel, name, pipeline, prints_assembly);
    device->context->vk.DestroyPipeline(device->handle, pipeline, NULL);
}

static void name_job(const vkmoe_choice *choice, uint32_t job, char *name, size_t bytes) {
    const vkmoe_constants *c = &choice->kernels[job].constants;
    if (job < VKMOE_JOB_TILES) snprintf(name, bytes, "%s", JOBS[job]);
    else if (job >= VKMOE_JOB_PACK) snprintf(name, bytes, "pack-%u", c->FORMAT_0);
    else
        snprintf(name, bytes, "%s%s-%u", job < vkmoe_tile_job(VKMOE_SHARED, 0, 0) ? "" : "shared-",
                 c->GATED ? "up" : "down", c->TILE_TOKENS);
}

static void compile_layer(const struct layer *layer, vkmoe_wishes wishes) {
    static vkmoe_choice choice;
    const uint32_t hidden = layer->description.hidden;
    wishes.tokens = (vkmoe_token_layout){layer->f16_tokens, hidden, hidden};
    vkmoe_choose(&device->context->capabilities, &layer->description, &wishes, &choice);
    printf("%-15s %s up to %u tokens, then %s\n", layer->name,
           vkmoe_few_path_name(choice.few_arithmetic), choice.few_tokens,
           vkmoe_many_path_name(choice.tiling));
    for (uint32_t job = 0; job < VKMOE_JOB_COUNT; job++) {
        if (vkmoe_first_kernel_like(choice.kernels, job) != job) continue;
        char name[96];
        const int at = snprintf(name, sizeof name, "%s.", layer->name);
        name_job(&choice, job, name + at, sizeof name - (size_t)at);
        compile(&choice.kernels[job], name);
    }
}

static void compile_model(const struct model *model) {
    static vkmoe_products products;
    static vkmoe_kernel kernels[VKMOE_MODEL_PRODUCTS + 16 * VKMOE_PRODUCT_JOBS];
    vkmoe_block block = {0};
    for (uint32_t i = 0; i < VKMOE_PROJECTION_COUNT; i++) block.formats[i] = model->format;
    const vkmoe_architecture m = {VKMOE_MAX(model->hidden, 8),
                                  VKMOE_MAX(model->vocabulary, 1),
                                  1,
                                  .attention = model->attention,
                                  .blocks = &block,
                                  .embedding_format = model->format,
                                  .tied = true};
    vkmoe_products_list(&m, &products);
    vkmoe_choose_model(&device->context->capabilities, &m,
                       &(vkmoe_model_capacity){.step_tokens = VKMOE_MAX_STEP_TOKENS}, &products,
                       kernels);
    const uint32_t end = model->vocabulary ? vkmoe_model_jobs(&products) : VKMOE_MODEL_MERGE;
    for (uint32_t job = model->vocabulary ? 0 : VKMOE_MODEL_PREPARE; job < end; job++) {
        const vkmoe_constants *c = &kernels[job].constants;
        const uint32_t own = (job - VKMOE_MODEL_PRODUCTS) % VKMOE_PRODUCT_JOBS;
        char name[96];
        if (job < VKMOE_MODEL_PACK)
            snprintf(name, sizeof name, "%s.%s", model->name, MODEL_JOBS[job]);
        else if (job < VKMOE_MODEL_PRODUCTS) continue;
        else if (own == VKMOE_PRODUCT_NARROW)
            snprintf(name, sizeof name, "%s.narrow-%u", model->name, c->COLUMNS);
        else
            snprintf(name, sizeof name, "%s.%ux%u-%u", model->name, c->ROWS, c->COLUMNS,
                     own ? c->TILE_TOKENS : 1);
        if (vkmoe_first_kernel_like(kernels, job) == job) compile(&kernels[job], name);
    }
}

/* The probes, the ceilings, and the balance of V3's experts. */
static void compile_others(void) {
    const vkmoe_capabilities *found = &device->context->capabilities;
    vkmoe_balance_plan plan = {.context = device->context, .description = LAYERS[3].description};
    require(vkmoe_balance_params_resolve(NULL, &plan.description, &plan.params, &error));
    for (uint32_t job = 0; job < VKMOE_BALANCE_JOBS; job++) {
        const vkmoe_kernel kernel = vkmoe_balance_kernel(&plan, job);
        compile(&kernel, "balance");
    }
    for (vkmoe_workload_kind kind = VKMOE_WORK_READ; kind <= VKMOE_WORK_MATRIX; kind++) {
        const vkmoe_workload work = vkmoe_workload_choose(found, kind, 1 << 30);
        compile(&work.kernel, "ceiling");
    }
}

int main(int count, char **arguments) {
    vkmoe_precision_params precision = {{VKMOE_EXTENSION_PRECISION, NULL}, VKMOE_PRECISION_DEFAULT};
    vkmoe_device_params params = {.next = &precision.head, .unprobed = true};
    vkmoe_wishes wishes = {0};
    bool needs_matrix = false;
    patterns = arguments;
    for (char **argument = arguments + 1; argument < arguments + count; argument++) {
        char *rest;
        const unsigned long knob = strtoul(*argument, &rest, 10);
        if (strcmp(*argument, "--fast") == 0) precision.precision = VKMOE_PRECISION_FAST;
        else if (strcmp(*argument, "--no-matrix") == 0) params.disabled = VKMOE_FEATURE_MATRIX;
        else if (strcmp(*argument, "--matrix") == 0) needs_matrix = true;
        else if (strcmp(*argument, "--assembly") == 0) prints_assembly = true;
        else if (*rest == '=' && knob < VKMOE_KNOB_COUNT)
            wishes.knobs[knob] = (uint32_t)strtoul(rest + 1, NULL, 10);
        else patterns[pattern_count++] = *argument;
    }
    vkmoe_vulkan vulkan;
    vkmoe_device_info info;
    require(vkmoe_instance_create(NULL, &vulkan, &error));
    require(vkmoe_instance_pick(&vulkan, NULL, &info, &error));
    const bool captured = getenv("CAPTURE_FOLDER");
    require(vkmoe_device_attach(&vulkan, &info, captured ? NULL : statistics_features(), &params,
                                &device, &error));
    if (captured)
        name_capture = (PFN_vkSetDebugUtilsObjectNameEXT)VKMOE_INSTANCE_FUNCTION(
            &vulkan, GetDeviceProcAddr)(device->handle, "vkCaptureName");
    else keep_statistics(device->context);

    vkmoe_capabilities *found = &device->context->capabilities;
    const vkmoe_matrix_units *units = &found->matrix;
    assume_probe(found, info.name);
    printf("%s, %s: %u lanes, %u bytes shared, matrices %ux%ux%u, %u lanes a row\n", info.name,
           info.driver, found->subgroup_size, found->shared_bytes, units->m, units->n, units->k,
           units->map.row_lanes);
    if (!found->subgroup_size || (needs_matrix && !units->m))
        require(VKMOE_FAIL(&error, VKMOE_ERROR_UNSUPPORTED, "kernels are missing: %s",
                           found->subgroup_size ? found->why_no_matrix : found->why_no_subgroups));
    for (size_t i = 0; i < VKMOE_COUNT(LAYERS); i++) compile_layer(&LAYERS[i], wishes);
    for (size_t i = 0; i < VKMOE_COUNT(MODELS); i++) compile_model(&MODELS[i]);
    if (!captured) compile_others();
    vkmoe_device_close(device);
    if (failures) printf("%u kernels failed\n", failures);
    return failures != 0;
}
