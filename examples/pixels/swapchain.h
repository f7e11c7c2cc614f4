/* The window's images. */
#pragma once

#include "gpu.h"

typedef struct target {
    VkImage image;
    VkImageView view;
    VkFramebuffer framebuffer;
    /* One an image, not one a frame: only getting the image back shows that its present is done. */
    VkSemaphore drawn;
} target;

typedef struct swapchain {
    const gpu *gpu;
    VkSurfaceKHR surface;
    VkSurfaceFormatKHR format; /* 8-bit RGBA or BGRA, stored as the shader writes it */
    VkImageUsageFlags usage;
    VkRenderPass pass; /* takes and leaves an image in the layout of a colour attachment */
    VkSwapchainKHR handle;
    VkExtent2D extent;
    uint32_t target_count;
    target *targets;
} swapchain;

/* It has no images until it is resized. Those of a `readable` one can be copied from. */
swapchain swapchain_create(const gpu *gpu, VkSurfaceKHR surface, bool readable);
void swapchain_destroy(swapchain *self);

/* The device must be idle. Returns false, and changes nothing, while the window has no area. */
bool swapchain_resize(swapchain *self, VkExtent2D window);
