#include "instance.h"

#include "check.h"
#include "heap.h"
#include <GLFW/glfw3.h>
#include <stdatomic.h>
#include <string.h>

enum { MOST_EXTENSIONS = 16 };

static atomic_uint messages;

static VKAPI_ATTR VkBool32 VKAPI_CALL
print_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT type,
              const VkDebugUtilsMessengerCallbackDataEXT *data, void *user) {
    (void)severity, (void)type, (void)user;
    fprintf(stderr, "validation: %s\n", data->pMessage);
    messages++;
    return VK_FALSE;
}

static const char *const LAYER = "VK_LAYER_KHRONOS_validation";
static const VkDebugUtilsMessengerCreateInfoEXT MESSENGER = {
    .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
    .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
    .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                   VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
    .pfnUserCallback = print_message};
static const VkValidationFeatureEnableEXT SYNCHRONIZATION =
    VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
static const VkValidationFeaturesEXT VALIDATION = {
    .sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
    .pNext = &MESSENGER, /* for the creation and destruction of the instance itself */
    .enabledValidationFeatureCount = 1,
    .pEnabledValidationFeatures = &SYNCHRONIZATION};

static uint32_t list_extensions(bool validate, const char **names) {
    uint32_t count;
    const char **for_windows = glfwGetRequiredInstanceExtensions(&count);
    if (!for_windows || count + 2 > MOST_EXTENSIONS) FAIL("no Vulkan driver can draw to a window");
    memcpy(names, for_windows, count * sizeof *names);
    if (validate) {
        names[count++] = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
        names[count++] = VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME;
    }
    return count;
}

instance instance_create(bool validate) {
    if (volkInitialize()) FAIL("the Vulkan loader is not installed");
    const char *extensions[MOST_EXTENSIONS];
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "pixels",
                                           .apiVersion = INSTANCE_API_VERSION};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pNext = validate ? &VALIDATION : NULL,
                                       .pApplicationInfo = &application,
                                       .enabledLayerCount = validate,
                                       .ppEnabledLayerNames = &LAYER,
                                       .enabledExtensionCount =
                                           list_extensions(validate, extensions),
                                       .ppEnabledExtensionNames = extensions};
    instance self = {0};
    const VkResult result = vkCreateInstance(&info, &HEAP, &self.handle);
    if (result == VK_ERROR_LAYER_NOT_PRESENT) FAIL("--validate needs %s", LAYER);
    check_vulkan(result, "vkCreateInstance");
    volkLoadInstanceOnly(self.handle);
    if (validate)
        CHECK_VK(vkCreateDebugUtilsMessengerEXT(self.handle, &MESSENGER, &HEAP, &self.messenger));
    return self;
}

unsigned instance_destroy(const instance *self) {
    if (self->messenger) vkDestroyDebugUtilsMessengerEXT(self->handle, self->messenger, &HEAP);
    vkDestroyInstance(self->handle, &HEAP);
    return messages;
}
