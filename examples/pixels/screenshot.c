#include "screenshot.h"

#include <png.h>

void screenshot_record(screenshot *self, VkCommandBuffer commands, const swapchain *swapchain,
                       VkImage image, image_use *use) {
    const image_use copying = {VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL, VK_PIPELINE_STAGE_TRANSFER_BIT,
                               VK_ACCESS_TRANSFER_READ_BIT};
    const VkExtent2D extent = swapchain->extent;
    *self = (screenshot){.memory = {.gpu = swapchain->gpu, .host_visible = true},
                         .extent = extent,
                         .format = swapchain->format.format};
    self->pixels = arena_take(&self->memory, 4ULL * extent.width * extent.height);
    const VkBufferImageCopy region = {.bufferOffset = self->pixels.range.offset,
                                      .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                      .imageExtent = {extent.width, extent.height, 1}};
    commands_transition(commands, image, *use, copying);
    vkCmdCopyImageToBuffer(commands, image, copying.layout, self->pixels.range.buffer, 1, &region);
    commands_barrier(commands, copying.stage, VK_PIPELINE_STAGE_HOST_BIT);
    *use = copying;
}

void screenshot_write(screenshot *self, const char *path) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = self->extent.width,
                     .height = self->extent.height,
                     .format = self->format == VK_FORMAT_B8G8R8A8_UNORM ? PNG_FORMAT_BGRA
                                                                        : PNG_FORMAT_RGBA};
    if (!png_image_write_to_file(&png, path, 0, self->pixels.mapped, 0, NULL))
        FAIL("cannot write %s: %s", path, png.message);
    arena_release(&self->memory);
}
