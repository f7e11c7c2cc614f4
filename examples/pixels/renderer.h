/* The frames in flight: what an engine does with vkmoe every frame. */
#pragma once

#include "layer.h"
#include "pipelines.h"
#include "push.h"
#include "screenshot.h"

enum { FRAMES_IN_FLIGHT = 2 };

typedef struct frame {
    VkCommandBuffer compute, graphics;
    VkSemaphore acquired, computed;
    VkFence finished; /* by the graphics work, which has waited for the compute work */
    struct pane pane;
    vkmoe_forward forward;
    bool timed; /* its timestamps have been submitted and not yet read */
} frame;

typedef struct renderer {
    const gpu *gpu;
    const layer *layer;
    swapchain *swapchain;
    pipelines pipelines;
    VkDeviceSize scratch_budget_bytes;
    arena memory; /* all whose size follows the window's */
    frame frames[FRAMES_IN_FLIGHT];
    uint64_t frames_drawn;
    bool stale; /* resize before the next frame */

    uint32_t tokens, chunks;
    double layer_ms; /* of the last finished frame; 0 while there is none, or without timestamps */
} renderer;

renderer renderer_create(const layer *layer, swapchain *swapchain,
                         VkDeviceSize scratch_budget_bytes);
void renderer_destroy(renderer *self);

/* Leaves the renderer stale while the window has no area. */
void renderer_resize(renderer *self, VkExtent2D window);

/* Submits a frame, and a copy of it into `shot` unless that is NULL. Returns false if the swapchain
 * was out of date, and nothing was submitted. */
bool renderer_draw(renderer *self, float seconds, screenshot *shot);

/* Waits for all frames. */
void renderer_finish(renderer *self);
