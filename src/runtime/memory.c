#include "runtime/memory.h"

#include "shared.h"
#include <inttypes.h>

#define MIB (1ULL << 20)

uint32_t vkmoe_memory_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                           vkmoe_memory where) {
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
                                coherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    const VkMemoryPropertyFlags needed = where == VKMOE_ON_DEVICE ? local
                                         : where == VKMOE_ON_HOST ? visible | coherent
                                                                  : visible;
    uint32_t best = VK_MAX_MEMORY_TYPES;
    uint64_t best_merit = 0;
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
        const VkMemoryPropertyFlags flags = memory->memoryTypes[i].propertyFlags;
        const bool ordinary = !(flags & ~(local | visible | coherent | cached));
        if (!(allowed >> i & 1) || (flags & needed) != needed || !ordinary) continue;
        /* Weights go to the largest heap: the one that the host can see may be a small window. The
         * host reads results, which is slow where it does not cache them. */
        const uint64_t merit =
            where == VKMOE_ON_DEVICE
                ? (memory->memoryHeaps[memory->memoryTypes[i].heapIndex].size >> 8 << 1) +
                      !(flags & visible)
                : (flags & cached ? 4U : 0U) + (flags & local ? 0U : 2U) + !!(flags & coherent);
        if (best == VK_MAX_MEMORY_TYPES || merit > best_merit) best = i, best_merit = merit;
    }
    return best;
}

static vkmoe_status create(vkmoe_device *device, vkmoe_buffer *buffer, VkDeviceSize bytes,
                           vkmoe_memory where, vkmoe_error *error) {
    if (bytes > device->largest_buffer_bytes)
        return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "the device's limit is %" PRIu64,
                          device->largest_buffer_bytes);
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes, .usage = VKMOE_BUFFER_USAGE};
    VkBuffer handle;
    VKMOE_DEVICE_TRY(CreateBuffer, &info, NULL, &handle);
    buffer->range = (vkmoe_range){handle, 0, bytes};
    buffer->where = where == VKMOE_ON_DEVICE ? where : VKMOE_ON_HOST;
    device->heaps.held_bytes[buffer->where] += bytes;
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, handle, &needs);
    /* Under pressure, a driver would otherwise move idle weights to the host unseen. */
    const VkMemoryPriorityAllocateInfoEXT priority = {
        VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT, NULL, 1};
    const bool urgent = device->heaps.has_priority && where == VKMOE_ON_DEVICE;
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .pNext = urgent ? &priority : NULL,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
        VKMOE_ROUND_UP(needs.size, VKMOE_ATOM_BYTES),
        vkmoe_memory_type(&device->memory, needs.memoryTypeBits, where)};
    if (allocation.memoryTypeIndex == VK_MAX_MEMORY_TYPES)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED, "the device has no memory for it");
    VkDeviceMemory memory;
    VKMOE_DEVICE_TRY(AllocateMemory, &allocation, NULL, &memory);
    buffer->memory = memory;
    VKMOE_DEVICE_TRY(BindBufferMemory, handle, memory, 0);
    if (where == VKMOE_ON_DEVICE) return VKMOE_OK;
    buffer->incoherent = !(device->memory.memoryTypes[allocation.memoryTypeIndex].propertyFlags &
                           VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    VKMOE_DEVICE_TRY(MapMemory, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->mapped);
    return VKMOE_OK;
}

vkmoe_status vkmoe_buffer_reserve(vkmoe_device *device, vkmoe_buffer *buffer, VkDeviceSize bytes,
                                  vkmoe_memory where, vkmoe_error *error) {
    if (bytes <= buffer->range.bytes) return VKMOE_OK;
    vkmoe_buffer_release(device, buffer);
    const vkmoe_status status = create(device, buffer, bytes, where, error);
    if (status == VKMOE_OK) return VKMOE_OK;
    vkmoe_buffer_release(device, buffer);
    vkmoe_error_prefix(error, "a buffer of %" PRIu64 " bytes", bytes);
    return status;
}

void vkmoe_buffer_release(vkmoe_device *device, vkmoe_buffer *buffer) {
    device->repeatable = NULL;
    device->vk.DestroyBuffer(device->handle, buffer->range.buffer, NULL);
    device->vk.FreeMemory(device->handle, buffer->memory, NULL);
    device->heaps.held_bytes[buffer->where] -= buffer->range.bytes;
    *buffer = (vkmoe_buffer){0};
}

static uint32_t heap_of(const vkmoe_device *device, vkmoe_memory where) {
    const uint32_t type = vkmoe_memory_type(&device->memory, UINT32_MAX, where);
    return type < VK_MAX_MEMORY_TYPES ? device->memory.memoryTypes[type].heapIndex : 0;
}

vkmoe_status vkmoe_heaps_read(vkmoe_device *device, vkmoe_error *error) {
    const vkmoe_vulkan *vulkan = &device->vulkan;
    vkmoe_heaps *heaps = &device->heaps;
    VKMOE_INSTANCE_FUNCTION(vulkan, GetPhysicalDeviceMemoryProperties)
    (vulkan->physical_device, &device->memory);
    heaps->apart = heap_of(device, VKMOE_ON_HOST) != heap_of(device, VKMOE_ON_DEVICE);
    heaps->host_bytes = device->memory.memoryHeaps[heap_of(device, VKMOE_ON_HOST)].size;
    /* With a budget, a software device stands in for a card. */
    heaps->shared = device->info.kind == VKMOE_DEVICE_SOFTWARE
                        ? device->budget.budget == VKMOE_BUDGET_FREE
                        : device->info.kind == VKMOE_DEVICE_INTEGRATED || !heaps->apart;
    if (heaps->shared) device->budget = (vkmoe_memory_params){0};
    device->window_bytes = VKMOE_MIN(device->info.memory_bytes / 32, 512 * MIB);
    VKMOE_TRY(vkmoe_device_has_extension(vulkan, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME,
                                         &heaps->has_budget, error));
    return vkmoe_device_has_extension(vulkan, VK_EXT_MEMORY_PRIORITY_EXTENSION_NAME,
                                      &heaps->has_priority, error);
}

/* What the device's buffers may take in all, those that exist included. */
static VkDeviceSize free_bytes(const vkmoe_device *device, vkmoe_memory where) {
    const vkmoe_heaps *heaps = &device->heaps;
    const VkDeviceSize size =
        where == VKMOE_ON_DEVICE ? device->info.memory_bytes : heaps->host_bytes;
    if (!heaps->has_budget) return size;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT now = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &now};
    VKMOE_INSTANCE_FUNCTION(&device->vulkan, GetPhysicalDeviceMemoryProperties2)
    (device->vulkan.physical_device, &all);
    const uint32_t heap = heap_of(device, where);
    VkDeviceSize own = heaps->apart ? 0 : heaps->held_bytes[VKMOE_ON_DEVICE];
    if (heaps->apart && where == VKMOE_ON_DEVICE) own = heaps->held_bytes[where];
    else
        for (uint32_t i = 0; i < device->first->member_count; i++)
            own += device->first->members[i]->heaps.held_bytes[VKMOE_ON_HOST];
    const VkDeviceSize others = now.heapUsage[heap] - VKMOE_MIN(now.heapUsage[heap], own);
    return VKMOE_MIN(size, now.heapBudget[heap] - VKMOE_MIN(now.heapBudget[heap], others));
}

/* Less the scratch, the window and the tokens. One heap that holds everything has no margin, since
 * what it turned away would have nowhere else to go. */
static VkDeviceSize device_room(const vkmoe_device *device) {
    const VkDeviceSize bytes = free_bytes(device, VKMOE_ON_DEVICE);
    const VkDeviceSize margin = device->scratch_bytes + device->window_bytes +
                                VKMOE_MIN(device->info.memory_bytes / 16, 512 * MIB);
    return device->heaps.apart ? bytes - VKMOE_MIN(bytes, margin) : bytes;
}

vkmoe_room vkmoe_device_get_room(const vkmoe_device *member) {
    const VkDeviceSize host = free_bytes(member, VKMOE_ON_HOST);
    const vkmoe_room room = {device_room(member), host - host / 16};
    if (!member->heaps.shared) return room;
    return (vkmoe_room){room.device_bytes + (member->heaps.apart ? room.host_bytes : 0), 0};
}

vkmoe_memory vkmoe_heap_for_weights(const vkmoe_device *device, VkDeviceSize bytes) {
    const vkmoe_heaps *heaps = &device->heaps;
    return heaps->shared && heaps->apart &&
                   heaps->held_bytes[VKMOE_ON_DEVICE] + bytes > device_room(device)
               ? VKMOE_ON_HOST
               : VKMOE_ON_DEVICE;
}
