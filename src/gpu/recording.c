#include "gpu/recording.h"

#include <stdio.h>

static void record_barrier(vkmoe_recording *recording, bool indirect) {
    vkmoe_record_barrier(recording->context, recording->commands, indirect);
    recording->barrier_due = false;
}

void vkmoe_recording_require_barrier(vkmoe_recording *recording) {
    recording->barrier_due = recording->dispatched;
}

void vkmoe_recording_indirect_barrier(vkmoe_recording *recording) {
    record_barrier(recording, true);
}

void vkmoe_recording_bind(vkmoe_recording *recording, VkPipeline pipeline, const void *push,
                          uint32_t push_bytes) {
    if (recording->barrier_due) record_barrier(recording, false);
    recording->dispatched = true;
    vkmoe_record_bind(recording->context, recording->commands, pipeline, push, push_bytes);
}

void vkmoe_recording_dispatch(const vkmoe_recording *recording, uint32_t x, uint32_t y,
                              uint32_t z) {
    recording->context->vk.CmdDispatch(recording->commands, x, y, z);
}

void vkmoe_recording_narrow(vkmoe_recording *recording, const vkmoe_kernel *kernel,
                            VkPipeline pipeline, const vkmoe_narrow_push *push,
                            uint32_t rows_a_token) {
    const uint32_t columns =
        kernel->shader == VKMOE_SHADER_narrow_rows
            ? push->result.stride
            : kernel->constants.THREADS * kernel->constants.SCALE_BLOCKS * VKMOE_BLOCK;
    vkmoe_recording_bind(recording, pipeline, push, sizeof *push);
    vkmoe_recording_dispatch(recording, rows_a_token, push->extent.most,
                             VKMOE_CEIL(push->result.stride, columns));
}

void vkmoe_recording_begin_label(const vkmoe_recording *recording, const char *name) {
    if (!recording->context->begin_label) return;
    char text[32];
    snprintf(text, sizeof text, "vkmoe %s", name);
    const VkDebugUtilsLabelEXT label = {.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT,
                                        .pLabelName = text};
    recording->context->begin_label(recording->commands, &label);
}

void vkmoe_recording_end_label(const vkmoe_recording *recording) {
    if (recording->context->end_label) recording->context->end_label(recording->commands);
}
