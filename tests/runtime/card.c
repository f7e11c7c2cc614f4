#include "runtime/card.h"

#include "gpu/plan.h"
#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { ATOM_BYTES = 256, MOST_THINGS = 64 };
enum { COHERENT_TYPE, CACHED_TYPE };

#define POLL_SECONDS 1e-6
#define WAKING_SECONDS 5e-5

struct card card;

#define REAL(name) VKMOE_INSTANCE_FUNCTION(&device->vulkan, name)
#define STAND_IN(type, name) static VKAPI_ATTR type VKAPI_CALL card_##name

/* A record for each queue, fence and cached allocation. */
static struct thing {
    uint64_t handle;
    double done_at;
    /* The host works on `cache`, and the device on `memory`. What differs from `clean` is dirty. */
    uint8_t *memory, *cache, *clean;
    size_t bytes;
} things[MOST_THINGS];

static double now, recorded_seconds;

/* Takes a free record where the handle has none. */
static struct thing *thing_of(uint64_t handle) {
    struct thing *spare = NULL;
    for (struct thing *t = things; t < things + MOST_THINGS; t++) {
        if (t->handle == handle) return t;
        if (!t->handle) spare = t;
    }
    if (!spare) abort();
    spare->handle = handle;
    return spare;
}

STAND_IN(void, GetPhysicalDeviceQueueFamilyProperties)
(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *families) {
    REAL(GetPhysicalDeviceQueueFamilyProperties)(physical, count, families);
    for (uint32_t i = 0; i < VKMOE_COUNT(card.families) && card.families[i].queueCount; i++)
        families[i] = card.families[i], *count = i + 1;
}

/* A device with made-up families is not created, since the driver has no such queues. */
STAND_IN(VkResult, CreateDevice)
(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
 VkDevice *made) {
    card.family = info->pQueueCreateInfos->queueFamilyIndex;
    return card.families->queueCount ? VK_ERROR_INITIALIZATION_FAILED
                                     : REAL(CreateDevice)(physical, info, allocator, made);
}

/* The two types that Mesa gives Meteor Lake and Arrow Lake under the i915 kernel driver. */
STAND_IN(void, GetPhysicalDeviceMemoryProperties)
(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory) {
    REAL(GetPhysicalDeviceMemoryProperties)(physical, memory);
    if (!card.incoherent) return;
    const VkMemoryPropertyFlags both =
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    memory->memoryTypeCount = 2;
    memory->memoryTypes[COHERENT_TYPE] =
        (VkMemoryType){both | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
    memory->memoryTypes[CACHED_TYPE] = (VkMemoryType){both | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 0};
}

STAND_IN(void, GetBufferMemoryRequirements)
(VkDevice handle, VkBuffer buffer, VkMemoryRequirements *needs) {
    REAL(GetBufferMemoryRequirements)(handle, buffer, needs);
    if (card.incoherent) needs->memoryTypeBits |= 1 << COHERENT_TYPE | 1 << CACHED_TYPE;
}

STAND_IN(VkResult, AllocateMemory)
(VkDevice handle, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator,
 VkDeviceMemory *made) {
    VkMemoryAllocateInfo real = *info;
    card.allocations++;
    if (card.incoherent)
        real.memoryTypeIndex = vkmoe_memory_type(&device->memory, ~0U, VKMOE_ON_HOST);
    const VkResult result = REAL(AllocateMemory)(handle, &real, allocator, made);
    if (result == VK_SUCCESS && card.incoherent && info->memoryTypeIndex == CACHED_TYPE)
        thing_of((uint64_t)*made)->bytes = info->allocationSize;
    return result;
}

STAND_IN(VkResult, MapMemory)
(VkDevice handle, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize bytes, VkFlags flags,
 void **mapped) {
    const VkResult result = REAL(MapMemory)(handle, memory, offset, bytes, flags, mapped);
    struct thing *t = thing_of((uint64_t)memory);
    if (result != VK_SUCCESS || !t->bytes) return result;
    t->memory = memset(*mapped, 0, t->bytes);
    *mapped = t->cache = calloc(2, t->bytes);
    t->clean = t->cache + t->bytes;
    return result;
}

STAND_IN(void, FreeMemory)
(VkDevice handle, VkDeviceMemory memory, const VkAllocationCallbacks *allocator) {
    if (!memory) return;
    struct thing *t = thing_of((uint64_t)memory);
    free(t->cache);
    *t = (struct thing){0};
    REAL(FreeMemory)(handle, memory, allocator);
}

static void move_atoms(const VkMappedMemoryRange *range, bool flushes) {
    const struct thing *t = thing_of((uint64_t)range->memory);
    ck_assert_msg(t->cache, "coherent memory is flushed or invalidated");
    ck_assert(range->offset % ATOM_BYTES == 0 && range->size % ATOM_BYTES == 0);
    ck_assert(range->size && range->offset + range->size <= t->bytes);
    for (size_t at = range->offset; at < range->offset + range->size; at += ATOM_BYTES) {
        const bool dirty = memcmp(t->cache + at, t->clean + at, ATOM_BYTES) != 0;
        if (dirty && !flushes) ck_abort_msg("what the host wrote is invalidated before a flush");
        if (dirty) memcpy(t->memory + at, t->cache + at, ATOM_BYTES);
        if (!flushes) memcpy(t->cache + at, t->memory + at, ATOM_BYTES);
        memcpy(t->clean + at, t->cache + at, ATOM_BYTES);
    }
}

STAND_IN(VkResult, FlushMappedMemoryRanges)
(VkDevice handle, uint32_t count, const VkMappedMemoryRange *ranges) {
    (void)handle;
    if (card.failing_flushes) return card.failing_flushes--, VK_ERROR_OUT_OF_HOST_MEMORY;
    for (uint32_t i = 0; i < count; i++) move_atoms(&ranges[i], true);
    return VK_SUCCESS;
}

STAND_IN(VkResult, InvalidateMappedMemoryRanges)
(VkDevice handle, uint32_t count, const VkMappedMemoryRange *ranges) {
    (void)handle;
    if (card.failing_invalidations)
        return card.failing_invalidations--, VK_ERROR_OUT_OF_HOST_MEMORY;
    for (uint32_t i = 0; i < count; i++) move_atoms(&ranges[i], false);
    card.invalidations += count;
    return VK_SUCCESS;
}

STAND_IN(VkResult, QueueSubmit)
(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    struct thing *line = thing_of((uintptr_t)queue);
    card.overlaps += line->done_at > now;
    line->done_at = fmax(line->done_at, now) + recorded_seconds;
    thing_of((uint64_t)fence)->done_at = line->done_at;
    card.longest_seconds = fmax(card.longest_seconds, recorded_seconds);
    card.submissions++, recorded_seconds = 0;
    return REAL(QueueSubmit)(queue, count, infos, fence);
}

STAND_IN(VkResult, WaitForFences)
(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t timeout) {
    const double done_at = thing_of((uint64_t)*fences)->done_at;
    if (timeout) card.sleeps++, now = now < done_at ? done_at + WAKING_SECONDS : now;
    else card.polls++, now += POLL_SECONDS, card.polled_seconds += POLL_SECONDS;
    const bool loses = !timeout && card.polls == card.losing_poll;
    if (now < done_at && !loses) return VK_TIMEOUT;
    const VkResult result = REAL(WaitForFences)(handle, count, fences, all, UINT64_MAX);
    return loses ? VK_ERROR_DEVICE_LOST : result;
}

/* A muted card has no pipelines, which would take most of a test's time to compile. */
STAND_IN(VkResult, CreateComputePipelines)
(VkDevice handle, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *infos,
 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    (void)handle, (void)cache, (void)infos, (void)allocator;
    memset(made, 1, count * sizeof(uint64_t));
    return VK_SUCCESS;
}

STAND_IN(void, DestroyPipeline)
(VkDevice handle, VkPipeline pipeline, const VkAllocationCallbacks *allocator) {
    (void)handle, (void)pipeline, (void)allocator;
}

STAND_IN(void, CmdBindPipeline)
(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
    (void)commands, (void)point, (void)pipeline;
}

STAND_IN(void, CmdDispatch)(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    (void)commands, (void)x, (void)y, (void)z;
}

static PFN_vkVoidFunction offer(const char *name);

STAND_IN(PFN_vkVoidFunction, GetDeviceProcAddr)(VkDevice handle, const char *name) {
    return offer(name) ? offer(name) : REAL(GetDeviceProcAddr)(handle, name);
}

STAND_IN(PFN_vkVoidFunction, GetInstanceProcAddr)(VkInstance instance, const char *name) {
    return offer(name) ? offer(name) : device->vulkan.get_instance_proc_addr(instance, name);
}

static PFN_vkVoidFunction offer(const char *name) {
#define OFFER(function)                                                                            \
    if (!strcmp(name, "vk" #function)) return (PFN_vkVoidFunction)card_##function
    OFFER(AllocateMemory);
    OFFER(CreateDevice);
    OFFER(FlushMappedMemoryRanges);
    OFFER(FreeMemory);
    OFFER(GetBufferMemoryRequirements);
    OFFER(GetDeviceProcAddr);
    OFFER(GetPhysicalDeviceMemoryProperties);
    OFFER(GetPhysicalDeviceQueueFamilyProperties);
    OFFER(InvalidateMappedMemoryRanges);
    OFFER(MapMemory);
    OFFER(QueueSubmit);
    OFFER(WaitForFences);
    if (!card.muted) return NULL;
    OFFER(CmdBindPipeline);
    OFFER(CmdDispatch);
    OFFER(CreateComputePipelines);
    OFFER(DestroyPipeline);
    return NULL;
}

/* Routing that is given costs what it picks, and still lies in the staging of its member. A forward
 * with a shared expert on the window's table has no routed ones. */
static double count_picks(const vkmoe_plan *plan, const vkmoe_forward *forward) {
    const size_t top_k = plan->description.top_k;
    if (forward->flags & VKMOE_FORWARD_ROUTE_ONLY) return 0;
    if (!(forward->flags & VKMOE_FORWARD_GIVEN_ROUTING)) return (double)(forward->tokens * top_k);
    vkmoe_device *const *member = card.device->members;
    while ((*member)->context != plan->context) member++;
    if (forward->table.buffer == (*member)->window.range.buffer &&
        !(forward->flags & VKMOE_FORWARD_NO_SHARED))
        return 0;
    const int32_t *ids = (const int32_t *)((*member)->staging.mapped + forward->expert_ids.offset) +
                         forward->first_token * top_k;
    double picks = 0;
    for (size_t i = 0; i < forward->tokens * top_k; i++) picks += ids[i] >= 0;
    return picks;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
vkmoe_status __real_vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                         const vkmoe_forward *forward, vkmoe_error *said);

vkmoe_status __wrap_vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                         const vkmoe_forward *forward, vkmoe_error *said) {
    const vkmoe_description *d = &plan->description;
    const bool shares = !(forward->flags & (VKMOE_FORWARD_ROUTE_ONLY | VKMOE_FORWARD_NO_SHARED));
    const double rows = d->routed.width * count_picks(plan, forward) +
                        (shares ? d->shared.width * forward->tokens : 0);
    if (card.flops != 0) recorded_seconds += 6 * rows * d->hidden / card.flops;
    if (card.router_flops != 0 && !(forward->flags & VKMOE_FORWARD_GIVEN_ROUTING))
        recorded_seconds += 2.0 * d->hidden * d->experts * forward->tokens / card.router_flops;
    return card.muted ? VKMOE_OK : __real_vkmoe_forward_record(plan, commands, forward, said);
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);

void *__wrap_malloc(size_t bytes) { return card.allocations++, __real_malloc(bytes); }

void *__wrap_calloc(size_t count, size_t bytes) {
    return card.allocations++, __real_calloc(count, bytes);
}

void *__wrap_realloc(void *old, size_t bytes) {
    return card.allocations++, __real_realloc(old, bytes);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    now += 1e-8;
    *time = (struct timespec){(time_t)now, (long)(1e9 * (now - floor(now)))};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void card_open(uint32_t members, const char *budget) {
    vkmoe_vulkan vulkan = device->vulkan;
    vkmoe_device_info info = device->info;
    vulkan.get_instance_proc_addr = card_GetInstanceProcAddr;
    info.kind = card.software ? VKMOE_DEVICE_SOFTWARE : VKMOE_DEVICE_DISCRETE;
    const vkmoe_device_params params = {.disabled = VKMOE_FEATURE_MATRIX | VKMOE_FEATURE_FLOAT16};
    for (uint32_t i = 0; i < members; i++) {
        vkmoe_device *member;
        const vkmoe_status status =
            vkmoe_device_attach(&vulkan, &info, NULL, &params, &member, &error);
        if (card.families->queueCount) return;
        ASSERT_OK(status);
        if (budget) ASSERT_OK(vkmoe_memory_parse(budget, &member->budget, &error));
        member->heaps.shared &= !budget;
        if (i) vkmoe_device_join(card.device, member);
        else card.device = member;
    }
}

void card_close(void) {
    vkmoe_device_detach(card.device);
    card = (struct card){0};
    memset(things, 0, sizeof things);
}

void card_reset_counts(void) {
    card.submissions = card.polls = card.sleeps = card.invalidations = 0;
    card.allocations = card.overlaps = 0;
    card.longest_seconds = card.polled_seconds = 0;
}
