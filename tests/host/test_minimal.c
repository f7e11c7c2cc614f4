/* A Vulkan 1.2 host that has enabled nothing but bufferDeviceAddress. The validation layer objects
 * to a shader or a call that needs more. */
#include "host/fixture.h"

START_TEST(results_are_right) {
    const uint32_t tokens = _i / LAYERS ? MANY : 1;
    const frame f = frame_make(fixture_layer(_i % LAYERS), tokens, tokens, 0);
    frame_run(&f);
    frame_verify(&f, 0, tokens);
}
END_TEST

START_TEST(a_device_without_the_feature_is_told_its_name) {
    VkDeviceCreateInfo info = *engine.params.device_info;
    info.pNext = NULL;
    vkmoe_context_params params = engine.params;
    params.device_info = &info;
    ck_assert_int_eq(vkCreateDevice(params.vulkan.physical_device, &info, NULL, &params.device),
                     VK_SUCCESS);
    vkmoe_context *context;
    ASSERT_REFUSED(vkmoe_context_create(&params, &context, &error), VKMOE_ERROR_UNSUPPORTED,
                   "bufferDeviceAddress");
    ck_assert_ptr_null(context);
    vkDestroyDevice(params.device, NULL);
}
END_TEST

START_TEST(an_older_instance_is_told_the_version) {
    vkmoe_context_params params = engine.params;
    params.vulkan.api_version = VK_API_VERSION_1_1;
    vkmoe_context *context;
    ck_assert_int_ne(vkmoe_context_create(&params, &context, &error), VKMOE_OK);
    ck_assert_msg(strstr(error.message, "1.2"), "%s", error.message);
}
END_TEST

Suite *test_suite(void) {
    engine_open(ENGINE_MINIMAL);
    fixture_open(&engine.params);
    Suite *suite = suite_create("minimal");
    TCase *tests = fixture_case(suite, "minimal");
    tcase_add_loop_test(tests, results_are_right, 0, 2 * LAYERS);
    tcase_add_test(tests, a_device_without_the_feature_is_told_its_name);
    tcase_add_test(tests, an_older_instance_is_told_the_version);
    return suite;
}
