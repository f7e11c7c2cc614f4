/* Each submission, wait and allocation in turn is made to fail, on two members with a budget. */
#include "placement/members.h"

enum { TOKENS = 40 };
enum { SUBMIT, WAIT, ALLOCATE, FAULTS };

static vkmoe_runtime_functions real;
static uint32_t calls_left; /* until the one that fails; 0 once it has */

static bool is_due(void) { return calls_left && !--calls_left; }

static VKAPI_ATTR VkResult VKAPI_CALL faulty_submit(VkQueue queue, uint32_t count,
                                                    const VkSubmitInfo *infos, VkFence fence) {
    return is_due() ? VK_ERROR_DEVICE_LOST : real.QueueSubmit(queue, count, infos, fence);
}

static VKAPI_ATTR VkResult VKAPI_CALL faulty_wait(VkDevice handle, uint32_t count,
                                                  const VkFence *fences, VkBool32 all,
                                                  uint64_t timeout) {
    const VkResult result = real.WaitForFences(handle, count, fences, all, timeout);
    return is_due() ? VK_ERROR_DEVICE_LOST : result;
}

static VKAPI_ATTR VkResult VKAPI_CALL faulty_allocate(VkDevice handle,
                                                      const VkMemoryAllocateInfo *info,
                                                      const VkAllocationCallbacks *allocator,
                                                      VkDeviceMemory *memory) {
    return is_due() ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                    : real.AllocateMemory(handle, info, allocator, memory);
}

static void plant(int fault, uint32_t call) {
    real = device->vk, calls_left = call;
    for (uint32_t i = 0; i < device->member_count; i++) {
        vkmoe_device *member = device->members[i];
        if (fault == SUBMIT) member->vk.QueueSubmit = faulty_submit;
        if (fault == WAIT) member->vk.WaitForFences = faulty_wait;
        if (fault != ALLOCATE) continue;
        member->vk.AllocateMemory = faulty_allocate;
        vkmoe_buffer_release(member, &member->scratch),
            vkmoe_buffer_release(member, &member->tokens);
        vkmoe_buffer_release(member, &member->window),
            vkmoe_buffer_release(member, &member->staging);
    }
}

/* A load that pushes the first layer's experts out, then streamed batches, and exchanges. */
static vkmoe_status work(trial *first, trial *second) {
    VKMOE_TRY(vkmoe_layer_load(device, second->weights, NULL, &second->layer, &error));
    first->batch.tokens = TOKENS;
    VKMOE_TRY(vkmoe_layer_run(first->layer, &first->batch, &error));
    memset(first->batch.output, 0, sizeof(float) * TOKENS * HIDDEN);
    return vkmoe_layer_run(first->layer, &first->batch, &error);
}

static void check_aftermath(int fault, trial *first, vkmoe_status status) {
    ck_assert_int_eq(status, fault == ALLOCATE ? VKMOE_ERROR_MEMORY : VKMOE_ERROR_DEVICE);
    ck_assert_msg(!strncmp(error.message, "member ", 7), "%s", error.message);
    for (uint32_t i = 0; i < device->member_count; i++) ck_assert_uint_eq(members_pending(i), 0);
    for (size_t i = 0; i < (size_t)TOKENS * HIDDEN; i++) ck_assert(first->batch.output[i] == 0);
    first->batch.tokens = 1;
    if (fault == ALLOCATE) members_check(first, TOKENS);
    else
        ASSERT_REFUSED(vkmoe_layer_run(first->layer, &first->batch, &error), VKMOE_ERROR_DEVICE,
                       "the device was lost");
}

START_TEST(a_failure_ends_the_call_and_leaves_nothing) {
    uint32_t call = 0;
    for (vkmoe_status status = VKMOE_ERROR_DEVICE; status != VKMOE_OK;) {
        members_use(2, "800K");
        trial first = trial_make(&V2, NULL, TOKENS), second = trial_make(&V2, NULL, 1);
        for (size_t i = 0; i < (size_t)TOKENS * HIDDEN; i++)
            first.input[i] = first.input[i % (3 * HIDDEN)];
        trial_load(&first);
        plant(_i, ++call);
        status = work(&first, &second);
        ck_assert_int_eq(status == VKMOE_OK, calls_left > 0);
        calls_left = 0;
        if (status != VKMOE_OK) check_aftermath(_i, &first, status);
        else ck_assert_uint_gt(members_total().promotions, 0);
        trial_free(&second), trial_free(&first);
    }
    ck_assert_uint_gt(call, 8);
}
END_TEST

void add_failure_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_failure_ends_the_call_and_leaves_nothing, 0, FAULTS);
}
