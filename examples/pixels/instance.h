/* The Vulkan instance, with or without validation. */
#pragma once

#include <stdbool.h>
#include <volk.h>

#define INSTANCE_API_VERSION VK_API_VERSION_1_3

typedef struct instance {
    VkInstance handle;
    VkDebugUtilsMessengerEXT messenger; /* null without validation */
} instance;

/* Loads volk. GLFW must be running. */
instance instance_create(bool validate);

/* Returns how many messages validation has printed. */
unsigned instance_destroy(const instance *self);
