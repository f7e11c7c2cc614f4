/* A driver that cannot build a kernel: the layer takes the next path, and the kernel is named. */
#include "gpu/plan.h"
#include "gpu/rig.h"

enum { TOKENS = 40 };

static const uint32_t UNBUILDABLE[5];
static PFN_vkCreateShaderModule create_module;
static vkmoe_shader_table shaders;

/* Each trial changes the scale, since a device keeps the plan of a description. */
static vkmoe_description layer = {
    .hidden = 160,
    .experts = 4,
    .top_k = 2,
    .routed = {32, VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_Q4_0, 0, false}};

static VKAPI_ATTR VkResult VKAPI_CALL create_or_refuse(VkDevice handle,
                                                       const VkShaderModuleCreateInfo *info,
                                                       const VkAllocationCallbacks *allocator,
                                                       VkShaderModule *module) {
    if (info->codeSize == sizeof UNBUILDABLE) return VK_ERROR_UNKNOWN;
    return create_module(handle, info, allocator, module);
}

static void start(void) {
    shaders = device->context->shaders, create_module = device->context->vk.CreateShaderModule;
    device->context->vk.CreateShaderModule = create_or_refuse;
}

static void finish(void) {
    device->context->shaders = shaders, device->context->vk.CreateShaderModule = create_module;
}

static void refuse(vkmoe_shader shader, vkmoe_arithmetic arithmetic, bool subgroups) {
    device->context->shaders.builds[shader][arithmetic][subgroups] =
        (vkmoe_spirv){UNBUILDABLE, sizeof UNBUILDABLE};
}

static trial next_trial(void) {
    layer.scale++;
    return trial_make(&layer, NULL, TOKENS);
}

/* Refuses one build after another for a job, until the job has one that every device can build. */
START_TEST(each_path_gives_way_to_the_next) {
    const uint32_t job = _i ? VKMOE_JOB_DOWN_FEW : vkmoe_tile_job(VKMOE_ROUTED, VKMOE_UP, 0);
    vkmoe_kernel_name first = {""};
    for (uint32_t round = 0;; round++) {
        ck_assert_uint_lt(round, 8);
        trial t = next_trial();
        trial_check(&t, _i ? 2 : TOKENS);
        const vkmoe_kernel kernel = t.layer->plan->choice.kernels[job];
        if (round) ck_assert_ptr_nonnull(strstr(vkmoe_device_get_warning(device), first.text));
        else ck_assert_str_eq(t.layer->plan->warning.message, "");
        trial_free(&t);
        if (kernel.arithmetic == VKMOE_IN_F32 && !kernel.constants.SUBGROUP_SIZE) break;
        if (!round) first = vkmoe_kernel_name_of(&kernel);
        refuse(kernel.shader, kernel.arithmetic, kernel.constants.SUBGROUP_SIZE);
    }
}
END_TEST

START_TEST(a_kernel_without_a_replacement_is_named) {
    refuse(VKMOE_SHADER_bucket, VKMOE_IN_F32, false);
    trial t = next_trial();
    ASSERT_REFUSED(vkmoe_layer_load(device, t.weights, NULL, &t.layer, &error), VKMOE_ERROR_DEVICE,
                   "cannot build the kernel \"bucket f32\"");
    trial_free(&t);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = rig_suite("fallback");
    if (!suite) return NULL;
    TCase *tests = rig_case(suite, "fallback");
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, each_path_gives_way_to_the_next, 0, 2);
    tcase_add_test(tests, a_kernel_without_a_replacement_is_named);
    return suite;
}
