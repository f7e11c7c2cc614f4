/* Every knob's values on a device, and the files that a device keeps. */
#include "gpu/context.h"
#include "gpu/rig.h"
#include "runtime/storage_pipelines.h"
#include "util/file.h"

#include <stdlib.h>

enum { TOKENS = 100 };

static const vkmoe_description LAYER = {
    .hidden = 160,
    .experts = 3,
    .top_k = 2,
    .routed = {96, VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, 0, false}};

START_TEST(every_value_keeps_the_result) {
    const vkmoe_knob_info *info = vkmoe_knob_describe((vkmoe_knob)_i);
    trial t = trial_make(&LAYER, NULL, TOKENS);
    uint32_t taken = 0;
    for (const uint32_t *value = info->values; value < info->values + info->value_count; value++) {
        vkmoe_tuning tuning = {.head.type = VKMOE_EXTENSION_TUNING}, resolved;
        tuning.knobs[_i] = *value;
        /* The larger tiles take lavapipe long to compile. */
        if (_i == VKMOE_KNOB_TILE_STRIPS) tuning.knobs[VKMOE_KNOB_TILE_TOKENS] = 16;
        ASSERT_OK(vkmoe_device_resolve_tuning(device, &LAYER, &tuning, &resolved, &error));
        if (_i != VKMOE_KNOB_TILE_STRIPS) ck_assert_uint_le(resolved.knobs[_i], *value);
        if (resolved.knobs[_i] != *value) continue;
        taken++, t.batch.next = &tuning.head;
        trial_check(&t, _i == VKMOE_KNOB_FEW_TOKENS ? *value : _i < VKMOE_KNOB_TILING ? 4 : TOKENS);
        if (_i == VKMOE_KNOB_FEW_TOKENS) trial_check(&t, *value + 1);
    }
    ck_assert_msg(taken, "the device takes no value of %s", info->name);
    trial_free(&t);
}
END_TEST

START_TEST(a_value_that_is_not_listed_is_refused) {
    trial t = trial_make(&LAYER, NULL, 1);
    trial_load(&t);
    vkmoe_tuning tuning = {.head.type = VKMOE_EXTENSION_TUNING,
                           .knobs[VKMOE_KNOB_TILE_TOKENS] = 48};
    t.batch.tokens = 1, t.batch.next = &tuning.head;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_ARGUMENT,
                   "tile_tokens is 48");
    tuning.head.next = &tuning.head;
    ASSERT_REFUSED(vkmoe_layer_run(t.layer, &t.batch, &error), VKMOE_ERROR_ARGUMENT, "two structs");
    trial_free(&t);
}
END_TEST

static int pipelines;
static PFN_vkCreateComputePipelines create_pipeline;
static PFN_vkDestroyPipeline destroy_pipeline;

static VKAPI_ATTR VkResult VKAPI_CALL create_counted(VkDevice handle, VkPipelineCache cache,
                                                     uint32_t count,
                                                     const VkComputePipelineCreateInfo *infos,
                                                     const VkAllocationCallbacks *allocator,
                                                     VkPipeline *made) {
    pipelines += (int)count;
    return create_pipeline(handle, cache, count, infos, allocator, made);
}

static VKAPI_ATTR void VKAPI_CALL destroy_counted(VkDevice handle, VkPipeline pipeline,
                                                  const VkAllocationCallbacks *allocator) {
    pipelines -= pipeline != VK_NULL_HANDLE;
    destroy_pipeline(handle, pipeline, allocator);
}

START_TEST(variants_borrow_pipelines_and_old_ones_go) {
    trial t = trial_make(
        &(vkmoe_description){.hidden = 8, .experts = 8, .top_k = 1, .routed.width = 8}, NULL, 1);
    trial_load(&t);
    create_pipeline = device->context->vk.CreateComputePipelines;
    destroy_pipeline = device->context->vk.DestroyPipeline;
    device->context->vk.CreateComputePipelines = create_counted;
    device->context->vk.DestroyPipeline = destroy_counted;
    const vkmoe_switches switches = {{VKMOE_EXTENSION_SWITCHES, NULL}, .masked = 1};
    t.batch.next = &switches.head;
    trial_check(&t, 1);
    const int own = pipelines; /* of the kernels that select */
    ck_assert(own >= 1 && own <= 3);
    /* These change no kernel. */
    const uint32_t *few = vkmoe_knob_describe(VKMOE_KNOB_FEW_TOKENS)->values;
    const uint32_t *apart = vkmoe_knob_describe(VKMOE_KNOB_SELECT_APART)->values + 1;
    for (uint32_t i = 0; i < 32; i++) {
        ck_assert_int_eq(pipelines, own);
        const vkmoe_tuning tuning = {
            {VKMOE_EXTENSION_TUNING, NULL},
            {[VKMOE_KNOB_FEW_TOKENS] = few[i / 4], [VKMOE_KNOB_SELECT_APART] = apart[i % 4]}};
        t.batch.next = &tuning.head;
        trial_check(&t, 1);
    }
    ck_assert_int_eq(pipelines, 0);
    t.batch.next = NULL;
    trial_check(&t, 1);
    trial_free(&t);
}
END_TEST

START_TEST(saving_keeps_another_devices_tuning) {
    static const char OTHER[] = "vkmoe-tuning 1\ndevice 1 2 driver 3 4\nlayer 64 64 8 2 0 f16 "
                                "features 0 few_tokens 12\nend";
    const char *path = "two-devices.tuning";
    ASSERT_OK(
        vkmoe_file_write(path, &(vkmoe_bytes){(const uint8_t *)OTHER, strlen(OTHER)}, 1, &error));
    ASSERT_REFUSED(vkmoe_device_load_tuning(device, path, &error), VKMOE_ERROR_FILE,
                   "for device 0001:0002");
    const vkmoe_tuning tuning = {.head.type = VKMOE_EXTENSION_TUNING};
    for (vkmoe_description layer = LAYER; layer.top_k; layer.top_k--)
        ASSERT_OK(vkmoe_device_save_tuning(device, &layer, &tuning, &error));
    ASSERT_OK(vkmoe_device_load_tuning(device, path, &error));
    ck_assert_uint_eq(vkmoe_device_count_tuned(device), LAYER.top_k);
    vkmoe_bytes file;
    ASSERT_OK(vkmoe_file_map(path, &file, &error));
    ck_assert(vkmoe_bytes_start_with(file, OTHER));
    vkmoe_platform_unmap(file);
    vkmoe_platform_remove(path);
    ASSERT_OK(vkmoe_device_load_tuning(device, NULL, &error));
}
END_TEST

/* lavapipe keeps nothing in a pipeline cache, so these stand in for a driver that does. */
static char compiled[64], merged[64];
static PFN_vkCreatePipelineCache create_cache;

static VKAPI_ATTR VkResult VKAPI_CALL get_data(VkDevice handle, VkPipelineCache cache,
                                               size_t *bytes, void *data) {
    (void)handle, (void)cache;
    *bytes = strlen(compiled) + 1;
    if (data) memcpy(data, compiled, *bytes);
    return VK_SUCCESS;
}

static VKAPI_ATTR VkResult VKAPI_CALL create_noting(VkDevice handle,
                                                    const VkPipelineCacheCreateInfo *info,
                                                    const VkAllocationCallbacks *allocator,
                                                    VkPipelineCache *cache) {
    memcpy(merged, info->pInitialData, info->initialDataSize);
    return create_cache(handle, &(VkPipelineCacheCreateInfo){.sType = info->sType}, allocator,
                        cache);
}

static const char *merged_from(const char *folder) {
    *merged = 0;
    ASSERT_OK(vkmoe_device_use_folder(device, folder, &error));
    return merged;
}

START_TEST(pipelines_come_back_unless_they_are_damaged) {
    const vkmoe_runtime_functions real = device->vk;
    create_cache = real.CreatePipelineCache;
    device->vk.GetPipelineCacheData = get_data, device->vk.CreatePipelineCache = create_noting;
    char folder[] = "pipelines-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_str_eq(merged_from(folder), "");
    vkmoe_pipelines_save(device);
    ck_assert_int_eq(vkmoe_platform_classify(device->storage.pipelines_path), VKMOE_PATH_ABSENT);

    strcpy(compiled, "a driver's own bytes");
    vkmoe_description other = LAYER;
    other.scale = 2; /* a new plan, from the same pipelines */
    const vkmoe_plan *plan;
    ASSERT_OK(vkmoe_device_plan(device, &other, &plan, &error));
    ck_assert_str_eq(merged_from(folder), compiled);

    uint8_t bytes[sizeof compiled];
    FILE *file = fopen(device->storage.pipelines_path, "rb");
    ck_assert_ptr_nonnull(file);
    const vkmoe_bytes whole = {bytes, fread(bytes, 1, sizeof bytes, file)};
    fclose(file);
    for (size_t i = 0; i < whole.size; i++) {
        bytes[i] ^= 0x80;
        ASSERT_OK(vkmoe_file_write(device->storage.pipelines_path, &whole, 1, &error));
        ck_assert_str_eq(merged_from(folder), "");
        bytes[i] ^= 0x80;
        ASSERT_OK(
            vkmoe_file_write(device->storage.pipelines_path, &(vkmoe_bytes){bytes, i}, 1, &error));
        ck_assert_str_eq(merged_from(folder), "");
    }
    vkmoe_platform_remove(device->storage.pipelines_path);
    vkmoe_platform_remove(folder);
    ck_assert_str_eq(merged_from(""), "");
    device->vk = real;
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("tuning");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "knobs");
    /* Only matrix kernels have strips. */
    const bool has_strips = vkmoe_device_get_kernels(device).matrix_m;
    for (int knob = 0; knob < VKMOE_KNOB_COUNT; knob++)
        if ((knob == VKMOE_KNOB_TILE_STRIPS) == has_strips)
            tcase_add_loop_test(tests, every_value_keeps_the_result, knob, knob + 1);
    if (has_strips) return suite;
    tests = rig_case(suite, "storage");
    tcase_add_test(tests, variants_borrow_pipelines_and_old_ones_go);
    tcase_add_test(tests, a_value_that_is_not_listed_is_refused);
    tcase_add_test(tests, saving_keeps_another_devices_tuning);
    tcase_add_test(tests, pipelines_come_back_unless_they_are_damaged);
    return suite;
}
