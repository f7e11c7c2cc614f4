/* A swapchain image as a PNG file. */
#pragma once

#include "arena.h"
#include "commands.h"
#include "swapchain.h"

typedef struct screenshot {
    arena memory;
    allocation pixels;
    VkExtent2D extent;
    VkFormat format;
} screenshot;

/* Records a copy of the image to the host, and changes `use` to the state that it leaves it in. */
void screenshot_record(screenshot *self, VkCommandBuffer commands, const swapchain *swapchain,
                       VkImage image, image_use *use);

/* Once the copy has run: writes the file, and frees the memory. */
void screenshot_write(screenshot *self, const char *path);
