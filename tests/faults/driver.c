/* The stand-in for the Vulkan loader. Every call that has a VkResult can fail, and then spoils what
 * it was to write. The instance, the device and the pipelines are real, and are made only once. */
#include "faults/injector.h"

#include "runtime/device.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT = 512, CACHE_HEADER_BYTES = 32 };

static PFN_vkGetInstanceProcAddr loader;
static VkInstance the_instance;
static VkDevice the_device;
static VkPipelineLayout the_layout;
static struct kept {
    uint64_t key;
    VkShaderModule module;
    VkPipeline pipeline;
} kept[MOST_KEPT];
static size_t cache_bytes; /* grows with each pipeline, so that there is something to save */
static VkFence unwaited;   /* whose wait failed, so that its work may still be running */

#define REAL(name) ((PFN_vk##name)loader(the_instance, "vk" #name))
#define STAND_IN(type, name) static VKAPI_ATTR type VKAPI_CALL faulty_##name

/* For the calls that are made too often to be looked up each time. */
static vkmoe_runtime_functions real;
static vkmoe_core_functions real_core;

static VkResult fault(const char *call, fault_kind special, void *output, size_t bytes) {
    if (!injector_is_due(call, special)) return VK_SUCCESS;
    if (output) memset(output, 0x5a, bytes);
    return injector.kind == FAULT_LOSS ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_HOST_MEMORY;
}

#define MAY_FAIL_AS(name, special, output, bytes)                                                  \
    const VkResult planted = fault("vk" #name, special, output, bytes);                            \
    if (planted != VK_SUCCESS) return planted
#define MAY_FAIL(name, output, bytes) MAY_FAIL_AS(name, FAULT_ONCE, output, bytes)

static VkResult hold(VkResult result, const void *handle) {
    uint64_t thing;
    memcpy(&thing, handle, sizeof thing);
    if (result == VK_SUCCESS) injector_hold(thing);
    return result;
}

static bool release(uint64_t thing) {
    if (!thing) return false;
    if (unwaited && injector.kind == FAULT_ONCE) injector.misuse = "destroyed what may be in use";
    if (injector_release(thing)) return true;
    injector.misuse = "destroyed what it does not hold";
    return false;
}

/* Calls that pass straight on, unless they fail. */
#define PASSED(name, special, output, bytes, parameters, ...)                                      \
    STAND_IN(VkResult, name) parameters {                                                          \
        MAY_FAIL_AS(name, special, output, bytes);                                                 \
        return real.name(__VA_ARGS__);                                                             \
    }
#define PLAIN(name, parameters, ...) PASSED(name, FAULT_ONCE, NULL, 0, parameters, __VA_ARGS__)
PLAIN(BeginCommandBuffer, (VkCommandBuffer c, const VkCommandBufferBeginInfo *i), c, i)
PLAIN(EndCommandBuffer, (VkCommandBuffer c), c)
PLAIN(BindBufferMemory, (VkDevice d, VkBuffer b, VkDeviceMemory m, VkDeviceSize at), d, b, m, at)
PLAIN(ResetCommandPool, (VkDevice d, VkCommandPool p, VkFlags f), d, p, f)
PLAIN(FlushMappedMemoryRanges, (VkDevice d, uint32_t n, const VkMappedMemoryRange *r), d, n, r)
PLAIN(InvalidateMappedMemoryRanges, (VkDevice d, uint32_t n, const VkMappedMemoryRange *r), d, n, r)
PLAIN(ResetFences, (VkDevice d, uint32_t n, const VkFence *f), d, n, f)
PLAIN(AllocateCommandBuffers,
      (VkDevice d, const VkCommandBufferAllocateInfo *i, VkCommandBuffer *c), d, i, c)
PASSED(MapMemory, FAULT_ONCE, to, sizeof *to,
       (VkDevice d, VkDeviceMemory m, VkDeviceSize at, VkDeviceSize n, VkFlags f, void **to), d, m,
       at, n, f, to)
PASSED(QueueSubmit, FAULT_LOSS, NULL, 0, (VkQueue q, uint32_t n, const VkSubmitInfo *i, VkFence f),
       q, n, i, f)
PASSED(GetQueryPoolResults, FAULT_LOSS, to, bytes,
       (VkDevice d, VkQueryPool p, uint32_t at, uint32_t n, size_t bytes, void *to,
        VkDeviceSize stride, VkFlags f),
       d, p, at, n, bytes, to, stride, f)

STAND_IN(VkResult, WaitForFences)
(VkDevice d, uint32_t n, const VkFence *f, VkBool32 all, uint64_t t) {
    const VkResult result = real.WaitForFences(d, n, f, all, t),
                   planted = fault("vkWaitForFences", FAULT_LOSS, NULL, 0);
    if (planted == VK_ERROR_OUT_OF_HOST_MEMORY) unwaited = *f, injector.failed_waits++;
    else if (unwaited == *f) unwaited = VK_NULL_HANDLE;
    return planted == VK_SUCCESS ? result : planted;
}

#define LISTING(name, parameters, ...)                                                             \
    STAND_IN(VkResult, name) parameters {                                                          \
        MAY_FAIL(name, n, sizeof *n);                                                              \
        return REAL(name)(__VA_ARGS__);                                                            \
    }
LISTING(EnumeratePhysicalDevices, (VkInstance i, uint32_t *n, VkPhysicalDevice *to), i, n, to)
LISTING(EnumerateDeviceExtensionProperties,
        (VkPhysicalDevice p, const char *layer, uint32_t *n, VkExtensionProperties *to), p, layer,
        n, to)
#if VKMOE_MATRIX_KERNELS
LISTING(GetPhysicalDeviceCooperativeMatrixPropertiesKHR,
        (VkPhysicalDevice p, uint32_t *n, VkCooperativeMatrixPropertiesKHR *to), p, n, to)
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): these are types */
#define CREATE(name, Info, Handle)                                                                 \
    STAND_IN(VkResult, name)                                                                       \
    (VkDevice d, const Info *info, const VkAllocationCallbacks *a, Handle *made)
#define DESTROY(name, Handle)                                                                      \
    STAND_IN(void, name)(VkDevice d, Handle object, const VkAllocationCallbacks *a)
/* NOLINTEND(bugprone-macro-parentheses) */
#define OBJECT(create, destroy, Info, Handle)                                                      \
    CREATE(create, Info, Handle) {                                                                 \
        MAY_FAIL(create, made, sizeof(uint64_t));                                                  \
        return hold(real.create(d, info, a, made), made);                                          \
    }                                                                                              \
    DESTROY(destroy, Handle) {                                                                     \
        if (release((uint64_t)object)) real.destroy(d, object, a);                                 \
    }
OBJECT(AllocateMemory, FreeMemory, VkMemoryAllocateInfo, VkDeviceMemory)
OBJECT(CreateBuffer, DestroyBuffer, VkBufferCreateInfo, VkBuffer)
OBJECT(CreateCommandPool, DestroyCommandPool, VkCommandPoolCreateInfo, VkCommandPool)
OBJECT(CreateFence, DestroyFence, VkFenceCreateInfo, VkFence)
OBJECT(CreatePipelineCache, DestroyPipelineCache, VkPipelineCacheCreateInfo, VkPipelineCache)
OBJECT(CreateQueryPool, DestroyQueryPool, VkQueryPoolCreateInfo, VkQueryPool)

PLAIN(MergePipelineCaches,
      (VkDevice d, VkPipelineCache to, uint32_t n, const VkPipelineCache *from), d, to, n, from)

STAND_IN(VkResult, GetPipelineCacheData)(VkDevice d, VkPipelineCache c, size_t *bytes, void *data) {
    (void)d, (void)c;
    MAY_FAIL(GetPipelineCacheData, bytes, sizeof *bytes);
    if (data) memset(data, 0, *bytes);
    else *bytes = CACHE_HEADER_BYTES + cache_bytes;
    return VK_SUCCESS;
}

static uint64_t hash(uint64_t sum, const void *words, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++)
        sum = (sum ^ ((const uint32_t *)words)[i]) * 0x100000001b3;
    return sum;
}

static struct kept *find_kept(uint64_t key) {
    struct kept *k = kept;
    while (k->key && k->key != key)
        if (++k == kept + MOST_KEPT) abort();
    k->key = key;
    return k;
}

CREATE(CreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule) {
    MAY_FAIL(CreateShaderModule, made, sizeof(uint64_t));
    struct kept *k = find_kept(hash(1, info->pCode, info->codeSize));
    if (!k->module && real_core.CreateShaderModule(d, info, a, &k->module) != VK_SUCCESS) abort();
    *made = k->module;
    return hold(VK_SUCCESS, made);
}

CREATE(CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout) {
    MAY_FAIL(CreatePipelineLayout, made, sizeof(uint64_t));
    if (!the_layout && real_core.CreatePipelineLayout(d, info, a, &the_layout) != VK_SUCCESS)
        abort();
    *made = the_layout;
    return hold(VK_SUCCESS, made);
}

STAND_IN(VkResult, CreateComputePipelines)
(VkDevice d, VkPipelineCache cache, uint32_t n, const VkComputePipelineCreateInfo *info,
 const VkAllocationCallbacks *a, VkPipeline *made) {
    *made = VK_NULL_HANDLE;
    const VkResult planted = fault("vkCreateComputePipelines", FAULT_NO_PIPELINE, NULL, 0);
    if (planted != VK_SUCCESS) return injector.kind == FAULT_NO_PIPELINE ? VK_SUCCESS : planted;
    const VkSpecializationInfo *constants = info->stage.pSpecializationInfo;
    struct kept *k =
        find_kept(hash((uint64_t)info->stage.module, constants->pData, constants->dataSize));
    if (!k->pipeline && real_core.CreateComputePipelines(d, cache, n, info, a, &k->pipeline))
        abort();
    *made = k->pipeline, cache_bytes++;
    return hold(VK_SUCCESS, made);
}

#define KEEP(name, Handle)                                                                         \
    DESTROY(name, Handle) { (void)d, (void)a, release((uint64_t)object); }
KEEP(DestroyShaderModule, VkShaderModule)
KEEP(DestroyPipelineLayout, VkPipelineLayout)
KEEP(DestroyPipeline, VkPipeline)

STAND_IN(VkResult, CreateInstance)
(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *a, VkInstance *made) {
    MAY_FAIL(CreateInstance, made, sizeof(void *));
    const VkResult result =
        the_instance ? VK_SUCCESS : REAL(CreateInstance)(info, a, &the_instance);
    *made = the_instance, unwaited = VK_NULL_HANDLE, cache_bytes = 0;
    return hold(result, made);
}

STAND_IN(VkResult, CreateDevice)
(VkPhysicalDevice p, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *a,
 VkDevice *made) {
    MAY_FAIL(CreateDevice, made, sizeof(void *));
    if (!the_device) {
        if (REAL(CreateDevice)(p, info, a, &the_device) != VK_SUCCESS) abort();
#define LOAD(name) real.name = REAL(name);
#define LOAD_CORE(name) real_core.name = REAL(name);
        VKMOE_RUNTIME_FUNCTIONS(LOAD)
        VKMOE_CORE_FUNCTIONS(LOAD_CORE)
    }
    *made = the_device;
    return hold(VK_SUCCESS, made);
}

STAND_IN(void, DestroyInstance)(VkInstance i, const VkAllocationCallbacks *a) {
    (void)a, release((uintptr_t)i);
}

STAND_IN(void, DestroyDevice)(VkDevice d, const VkAllocationCallbacks *a) {
    (void)a, release((uintptr_t)d);
}

STAND_IN(void, CmdDispatch)(VkCommandBuffer c, uint32_t x, uint32_t y, uint32_t z) {
    if (!injector.muted) real_core.CmdDispatch(c, x, y, z);
}

static PFN_vkVoidFunction look_up(const char *name);

STAND_IN(PFN_vkVoidFunction, GetDeviceProcAddr)(VkDevice d, const char *name) {
    return (void)d, look_up(name);
}

STAND_IN(PFN_vkVoidFunction, GetInstanceProcAddr)(VkInstance i, const char *name) {
    return (void)i, look_up(name);
}

/* A function that is neither offered here nor known to have no result ends the test. */
static PFN_vkVoidFunction look_up(const char *name) {
#define OFFER(function)                                                                            \
    { "vk" #function, (PFN_vkVoidFunction)faulty_##function }
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } OFFERS[] = {
        OFFER(AllocateCommandBuffers),
        OFFER(AllocateMemory),
        OFFER(BeginCommandBuffer),
        OFFER(BindBufferMemory),
        OFFER(CmdDispatch),
        OFFER(CreateBuffer),
        OFFER(CreateCommandPool),
        OFFER(CreateComputePipelines),
        OFFER(CreateDevice),
        OFFER(CreateFence),
        OFFER(CreateInstance),
        OFFER(CreatePipelineCache),
        OFFER(CreatePipelineLayout),
        OFFER(CreateQueryPool),
        OFFER(CreateShaderModule),
        OFFER(DestroyBuffer),
        OFFER(DestroyCommandPool),
        OFFER(DestroyDevice),
        OFFER(DestroyFence),
        OFFER(DestroyInstance),
        OFFER(DestroyPipeline),
        OFFER(DestroyPipelineCache),
        OFFER(DestroyPipelineLayout),
        OFFER(DestroyQueryPool),
        OFFER(DestroyShaderModule),
        OFFER(EndCommandBuffer),
        OFFER(EnumerateDeviceExtensionProperties),
        OFFER(EnumeratePhysicalDevices),
        OFFER(FlushMappedMemoryRanges),
        OFFER(FreeMemory),
        OFFER(GetDeviceProcAddr),
        OFFER(GetPipelineCacheData),
        OFFER(GetQueryPoolResults),
        OFFER(InvalidateMappedMemoryRanges),
        OFFER(MapMemory),
        OFFER(MergePipelineCaches),
        OFFER(QueueSubmit),
        OFFER(ResetCommandPool),
        OFFER(ResetFences),
        OFFER(WaitForFences),
#if VKMOE_MATRIX_KERNELS
        OFFER(GetPhysicalDeviceCooperativeMatrixPropertiesKHR),
#endif
    };
    static const char *const WITHOUT_RESULT[] = {"vkCmd",
                                                 "vkGetBuffer",
                                                 "vkGetDeviceQueue",
                                                 "vkGetPhysicalDeviceFeatures",
                                                 "vkGetPhysicalDeviceMemory",
                                                 "vkGetPhysicalDeviceProperties",
                                                 "vkGetPhysicalDeviceQueue"};
    for (size_t i = 0; i < VKMOE_COUNT(OFFERS); i++)
        if (!strcmp(name, OFFERS[i].name)) return OFFERS[i].function;
    for (size_t i = 0; i < VKMOE_COUNT(WITHOUT_RESULT); i++)
        if (strstr(name, WITHOUT_RESULT[i]) == name) return loader(the_instance, name);
    fprintf(stderr, "%s has no stand-in\n", name);
    abort();
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
PFN_vkGetInstanceProcAddr __real_vkmoe_loader_open(void);

PFN_vkGetInstanceProcAddr __wrap_vkmoe_loader_open(void) {
    if (!loader) loader = __real_vkmoe_loader_open();
    return loader ? faulty_GetInstanceProcAddr : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void driver_close(void) {
    if (!the_device) return;
    for (const struct kept *k = kept; k < kept + MOST_KEPT; k++) {
        real_core.DestroyPipeline(the_device, k->pipeline, NULL);
        real_core.DestroyShaderModule(the_device, k->module, NULL);
    }
    real_core.DestroyPipelineLayout(the_device, the_layout, NULL);
    real.DestroyDevice(the_device, NULL);
    REAL(DestroyInstance)(the_instance, NULL);
}
