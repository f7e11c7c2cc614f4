#include "swapchain.h"

enum { MOST_FORMATS = 256 };

static VkSurfaceFormatKHR choose_format(const gpu *gpu, VkSurfaceKHR surface) {
    VkSurfaceFormatKHR formats[MOST_FORMATS];
    uint32_t count = MOST_FORMATS;
    CHECK_VK(vkGetPhysicalDeviceSurfaceFormatsKHR(gpu->physical, surface, &count, formats));
    for (uint32_t i = 0; i < count; i++)
        if (formats[i].colorSpace == VK_COLOR_SPACE_SRGB_NONLINEAR_KHR &&
            (formats[i].format == VK_FORMAT_B8G8R8A8_UNORM ||
             formats[i].format == VK_FORMAT_R8G8B8A8_UNORM))
            return formats[i];
    FAIL("the window has no 8-bit UNORM format");
}

static VkRenderPass create_pass(VkDevice device, VkFormat format) {
    const VkAttachmentReference color = {0, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
    const VkAttachmentDescription attachment = {.format = format,
                                                .samples = VK_SAMPLE_COUNT_1_BIT,
                                                .loadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                                                .storeOp = VK_ATTACHMENT_STORE_OP_STORE,
                                                .initialLayout = color.layout,
                                                .finalLayout = color.layout};
    const VkSubpassDescription subpass = {.colorAttachmentCount = 1, .pColorAttachments = &color};
    const VkRenderPassCreateInfo info = {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
                                         .attachmentCount = 1,
                                         .pAttachments = &attachment,
                                         .subpassCount = 1,
                                         .pSubpasses = &subpass};
    VkRenderPass pass;
    CHECK_VK(vkCreateRenderPass(device, &info, &HEAP, &pass));
    return pass;
}

swapchain swapchain_create(const gpu *gpu, VkSurfaceKHR surface, bool readable) {
    swapchain self = {.gpu = gpu,
                      .surface = surface,
                      .format = choose_format(gpu, surface),
                      .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT};
    if (readable) self.usage |= VK_IMAGE_USAGE_TRANSFER_SRC_BIT;
    self.pass = create_pass(gpu->device, self.format.format);
    return self;
}

static target create_target(const swapchain *self, VkImage image) {
    target t = {.image = image, .drawn = gpu_create_semaphore(self->gpu)};
    const VkImageViewCreateInfo view = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
        .image = image,
        .viewType = VK_IMAGE_VIEW_TYPE_2D,
        .format = self->format.format,
        .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    CHECK_VK(vkCreateImageView(self->gpu->device, &view, &HEAP, &t.view));
    const VkFramebufferCreateInfo framebuffer = {.sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
                                                 .renderPass = self->pass,
                                                 .attachmentCount = 1,
                                                 .pAttachments = &t.view,
                                                 .width = self->extent.width,
                                                 .height = self->extent.height,
                                                 .layers = 1};
    CHECK_VK(vkCreateFramebuffer(self->gpu->device, &framebuffer, &HEAP, &t.framebuffer));
    return t;
}

static void create_targets(swapchain *self) {
    CHECK_VK(vkGetSwapchainImagesKHR(self->gpu->device, self->handle, &self->target_count, NULL));
    VkImage *images = calloc(self->target_count, sizeof(VkImage));
    self->targets = calloc(self->target_count, sizeof(target));
    if (!images || !self->targets) FAIL("out of memory");
    CHECK_VK(vkGetSwapchainImagesKHR(self->gpu->device, self->handle, &self->target_count, images));
    for (uint32_t i = 0; i < self->target_count; i++)
        self->targets[i] = create_target(self, images[i]);
    free(images);
}

static void destroy_images(const swapchain *self) {
    for (uint32_t i = 0; i < self->target_count; i++) {
        vkDestroyFramebuffer(self->gpu->device, self->targets[i].framebuffer, &HEAP);
        vkDestroyImageView(self->gpu->device, self->targets[i].view, &HEAP);
        vkDestroySemaphore(self->gpu->device, self->targets[i].drawn, &HEAP);
    }
    free(self->targets);
    vkDestroySwapchainKHR(self->gpu->device, self->handle, &HEAP);
}

static uint32_t clamp(uint32_t value, uint32_t least, uint32_t most) {
    return value < least ? least : value > most ? most : value;
}

/* Wayland leaves the size to the swapchain. */
static VkExtent2D choose_extent(const VkSurfaceCapabilitiesKHR *can, VkExtent2D window) {
    if (can->currentExtent.width != UINT32_MAX) return can->currentExtent;
    return (VkExtent2D){
        clamp(window.width, can->minImageExtent.width, can->maxImageExtent.width),
        clamp(window.height, can->minImageExtent.height, can->maxImageExtent.height)};
}

bool swapchain_resize(swapchain *self, VkExtent2D window) {
    VkSurfaceCapabilitiesKHR can;
    CHECK_VK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(self->gpu->physical, self->surface, &can));
    if (self->usage & ~can.supportedUsageFlags) FAIL("this window cannot give a screenshot");
    const VkExtent2D extent = choose_extent(&can, window);
    if (!extent.width || !extent.height) return false;
    const VkSwapchainCreateInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .surface = self->surface,
        .minImageCount = can.minImageCount + (can.minImageCount != can.maxImageCount),
        .imageFormat = self->format.format,
        .imageColorSpace = self->format.colorSpace,
        .imageExtent = extent,
        .imageArrayLayers = 1,
        .imageUsage = self->usage,
        .preTransform = can.currentTransform,
        /* Every pixel is opaque, so any mode will do. */
        .compositeAlpha = can.supportedCompositeAlpha & (0U - can.supportedCompositeAlpha),
        .presentMode = VK_PRESENT_MODE_FIFO_KHR,
        .oldSwapchain = self->handle};
    VkSwapchainKHR handle;
    CHECK_VK(vkCreateSwapchainKHR(self->gpu->device, &info, &HEAP, &handle));
    destroy_images(self);
    self->handle = handle;
    self->extent = extent;
    create_targets(self);
    return true;
}

void swapchain_destroy(swapchain *self) {
    destroy_images(self);
    vkDestroyRenderPass(self->gpu->device, self->pass, &HEAP);
}
