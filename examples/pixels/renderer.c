/* A frame is two submissions joined by a semaphore. Where compute has a queue of its own, the layer
 * of one frame runs beside the drawing of the frame before. */
#include "renderer.h"

#include "scene.h"

static const VkPipelineStageFlags COMPUTE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                  COLOR = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT;

renderer renderer_create(const layer *layer, swapchain *swapchain,
                         VkDeviceSize scratch_budget_bytes) {
    const gpu *gpu = swapchain->gpu;
    renderer self = {.gpu = gpu,
                     .layer = layer,
                     .swapchain = swapchain,
                     .pipelines = pipelines_create(gpu, swapchain->pass),
                     .scratch_budget_bytes = scratch_budget_bytes,
                     .memory.gpu = gpu,
                     .stale = true};
    const VkFenceCreateInfo signaled = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO,
                                        .flags = VK_FENCE_CREATE_SIGNALED_BIT};
    for (frame *f = self.frames; f < self.frames + FRAMES_IN_FLIGHT; f++) {
        f->compute = commands_create(gpu, &gpu->compute);
        f->graphics = commands_create(gpu, &gpu->graphics);
        f->acquired = gpu_create_semaphore(gpu);
        f->computed = gpu_create_semaphore(gpu);
        CHECK_VK(vkCreateFence(gpu->device, &signaled, &HEAP, &f->finished));
    }
    return self;
}

void renderer_destroy(renderer *self) {
    VkDevice device = self->gpu->device;
    for (frame *f = self->frames; f < self->frames + FRAMES_IN_FLIGHT; f++) {
        vkDestroyQueryPool(device, f->forward.query_pool, &HEAP);
        vkDestroyFence(device, f->finished, &HEAP);
        vkDestroySemaphore(device, f->computed, &HEAP);
        vkDestroySemaphore(device, f->acquired, &HEAP);
    }
    arena_release(&self->memory);
    pipelines_destroy(self->gpu, &self->pipelines);
}

static void create_queries(const renderer *self, vkmoe_forward *forward) {
    const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = 1 + self->chunks * VKMOE_PASS_COUNT};
    CHECK_VK(vkCreateQueryPool(self->gpu->device, &info, &HEAP, &forward->query_pool));
    forward->query_count = info.queryCount;
}

/* The layer works in place, so a frame needs its tokens only once. */
static void resize_frame(renderer *self, frame *f, struct pane pane, vkmoe_range scratch) {
    const VkDeviceSize count = self->tokens;
    const allocation tokens = arena_take(&self->memory, count * SCENE_HIDDEN * sizeof(uint16_t));
    const allocation ids = arena_take(&self->memory, count * SCENE_TOP_K * sizeof(int32_t));
    const allocation weights = arena_take(&self->memory, count * SCENE_TOP_K * sizeof(float));
    f->pane = pane;
    f->pane.tokens = tokens.address;
    f->pane.expert_ids = ids.address;
    f->pane.expert_weights = weights.address;
    vkDestroyQueryPool(self->gpu->device, f->forward.query_pool, &HEAP);
    f->forward = (vkmoe_forward){.tokens = self->tokens,
                                 .router = self->layer->router,
                                 .table = self->layer->table,
                                 .scratch = scratch,
                                 .input = tokens.range,
                                 .output = tokens.range,
                                 .expert_ids = ids.range,
                                 .expert_weights = weights.range};
    if (self->gpu->compute.timestamp_bits) create_queries(self, &f->forward);
}

void renderer_resize(renderer *self, VkExtent2D window) {
    renderer_finish(self);
    self->stale = !swapchain_resize(self->swapchain, window);
    if (self->stale) return;
    const VkExtent2D extent = self->swapchain->extent;
    const struct pane pane = {.width = (extent.width + 1) / 2, .height = extent.height};
    self->tokens = pane.width * pane.height;
    VkDeviceSize scratch_bytes = vkmoe_plan_get_scratch_bytes(self->layer->plan, self->tokens);
    if (scratch_bytes > self->scratch_budget_bytes) scratch_bytes = self->scratch_budget_bytes;
    self->chunks = vkmoe_plan_get_chunks(self->layer->plan, self->tokens, scratch_bytes);
    self->layer_ms = 0;
    arena_release(&self->memory);
    /* The forwards follow one another on one queue, so one scratch serves all frames. */
    const vkmoe_range scratch = arena_take(&self->memory, scratch_bytes).range;
    for (int i = 0; i < FRAMES_IN_FLIGHT; i++) resize_frame(self, &self->frames[i], pane, scratch);
}

static uint64_t read_timestamp(const gpu *gpu, VkQueryPool pool, uint32_t query) {
    uint64_t ticks;
    if (vkGetQueryPoolResults(gpu->device, pool, query, 1, sizeof ticks, &ticks, sizeof ticks,
                              VK_QUERY_RESULT_64_BIT))
        FAIL("timestamp %u of a finished frame is missing", query);
    return ticks;
}

static void wait_for_frame(renderer *self, frame *f) {
    const gpu *gpu = self->gpu;
    CHECK_VK(vkWaitForFences(gpu->device, 1, &f->finished, VK_TRUE, UINT64_MAX));
    if (!f->timed) return;
    const uint64_t start = read_timestamp(gpu, f->forward.query_pool, 0);
    const uint64_t end = read_timestamp(gpu, f->forward.query_pool, f->forward.query_count - 1);
    const uint64_t ticks = (end - start) & UINT64_MAX >> (64 - gpu->compute.timestamp_bits);
    self->layer_ms = 1e-6 * gpu->properties.limits.timestampPeriod * (double)ticks;
    f->timed = false;
}

static frame *frame_after(renderer *self, uint32_t frames) {
    return &self->frames[(self->frames_drawn + frames) % FRAMES_IN_FLIGHT];
}

void renderer_finish(renderer *self) {
    for (uint32_t i = 0; i < FRAMES_IN_FLIGHT; i++) wait_for_frame(self, frame_after(self, i));
    CHECK_VK(vkDeviceWaitIdle(self->gpu->device));
}

static void push_pane(const renderer *self, const frame *f, VkCommandBuffer commands) {
    vkCmdPushConstants(commands, self->pipelines.layout, PIPELINES_PUSH_STAGES, 0, sizeof f->pane,
                       &f->pane);
}

static void submit_compute(const renderer *self, frame *f) {
    commands_begin(f->compute);
    f->timed = f->forward.query_pool != VK_NULL_HANDLE;
    if (f->timed) vkCmdResetQueryPool(f->compute, f->forward.query_pool, 0, f->forward.query_count);
    vkCmdBindPipeline(f->compute, VK_PIPELINE_BIND_POINT_COMPUTE, self->pipelines.tokens);
    push_pane(self, f, f->compute);
    vkCmdDispatch(f->compute, (f->pane.width - 1) / PUSH_GROUP_PIXELS + 1, f->pane.height, 1);
    /* For the tokens, and for the scratch, which the frame before may still be using. */
    commands_barrier(f->compute, COMPUTE, COMPUTE);
    CHECK_VKMOE(vkmoe_forward_record, self->layer->plan, f->compute, &f->forward);
    /* The semaphore makes the results visible to the drawing, so no barrier follows. */
    const VkSubmitInfo submit = {.signalSemaphoreCount = 1, .pSignalSemaphores = &f->computed};
    commands_submit(f->compute, &self->gpu->compute, submit, VK_NULL_HANDLE);
}

static void record_panes(const renderer *self, const frame *f, const target *t) {
    const VkRect2D area = {.extent = self->swapchain->extent};
    const VkViewport viewport = {
        .width = area.extent.width, .height = area.extent.height, .maxDepth = 1};
    const VkRenderPassBeginInfo pass = {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
                                        .renderPass = self->swapchain->pass,
                                        .framebuffer = t->framebuffer,
                                        .renderArea = area};
    vkCmdBeginRenderPass(f->graphics, &pass, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdBindPipeline(f->graphics, VK_PIPELINE_BIND_POINT_GRAPHICS, self->pipelines.draw);
    vkCmdSetViewport(f->graphics, 0, 1, &viewport);
    vkCmdSetScissor(f->graphics, 0, 1, &area);
    push_pane(self, f, f->graphics);
    vkCmdDraw(f->graphics, 3, 1, 0, 0);
    vkCmdEndRenderPass(f->graphics);
}

static void submit_graphics(const renderer *self, const frame *f, const target *t,
                            screenshot *shot) {
    const image_use acquired = {VK_IMAGE_LAYOUT_UNDEFINED, COLOR, 0};
    const image_use presented = {VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
                                 VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0};
    image_use use = {VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL, COLOR,
                     VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT};
    commands_begin(f->graphics);
    commands_transition(f->graphics, t->image, acquired, use);
    record_panes(self, f, t);
    if (shot) screenshot_record(shot, f->graphics, self->swapchain, t->image, &use);
    commands_transition(f->graphics, t->image, use, presented);
    const VkSemaphore waits[] = {f->computed, f->acquired};
    const VkPipelineStageFlags stages[] = {VK_PIPELINE_STAGE_FRAGMENT_SHADER_BIT, acquired.stage};
    const VkSubmitInfo submit = {.waitSemaphoreCount = COUNT(stages),
                                 .pWaitSemaphores = waits,
                                 .pWaitDstStageMask = stages,
                                 .signalSemaphoreCount = 1,
                                 .pSignalSemaphores = &t->drawn};
    CHECK_VK(vkResetFences(self->gpu->device, 1, &f->finished));
    commands_submit(f->graphics, &self->gpu->graphics, submit, f->finished);
}

/* Whether the call did its work. A suboptimal swapchain still serves for this frame. */
static bool note_result(renderer *self, VkResult result, const char *call) {
    if (result != VK_SUCCESS) self->stale = true;
    if (result == VK_ERROR_OUT_OF_DATE_KHR) return false;
    check_vulkan(result, call);
    return true;
}

bool renderer_draw(renderer *self, float seconds, screenshot *shot) {
    const swapchain *chain = self->swapchain;
    frame *f = frame_after(self, 0);
    wait_for_frame(self, f);
    uint32_t image;
    const VkResult result = vkAcquireNextImageKHR(self->gpu->device, chain->handle, UINT64_MAX,
                                                  f->acquired, VK_NULL_HANDLE, &image);
    if (!note_result(self, result, "vkAcquireNextImageKHR")) return false;
    f->pane.seconds = seconds;
    submit_compute(self, f);
    submit_graphics(self, f, &chain->targets[image], shot);
    const VkPresentInfoKHR present = {.sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
                                      .waitSemaphoreCount = 1,
                                      .pWaitSemaphores = &chain->targets[image].drawn,
                                      .swapchainCount = 1,
                                      .pSwapchains = &chain->handle,
                                      .pImageIndices = &image};
    note_result(self, vkQueuePresentKHR(self->gpu->graphics.handle, &present), "vkQueuePresentKHR");
    self->frames_drawn++;
    return true;
}
