#include "arena.h"

enum { BLOCK_BYTES = 16 << 20, ALIGNMENT = 128 };

typedef struct block {
    struct block *next;
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceAddress address;
    VkDeviceSize bytes, used_bytes;
    char *mapped;
} block;

static VkBuffer create_buffer(const gpu *gpu, VkDeviceSize bytes) {
    const uint32_t families[] = {gpu->graphics.family, gpu->compute.family};
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = bytes,
                                     .usage = VKMOE_BUFFER_USAGE,
                                     .sharingMode = families[0] == families[1]
                                                        ? VK_SHARING_MODE_EXCLUSIVE
                                                        : VK_SHARING_MODE_CONCURRENT,
                                     .queueFamilyIndexCount = COUNT(families),
                                     .pQueueFamilyIndices = families};
    VkBuffer buffer;
    CHECK_VK(vkCreateBuffer(gpu->device, &info, &HEAP, &buffer));
    return buffer;
}

static uint32_t find_memory_type(const arena *self, uint32_t allowed_types) {
    const VkMemoryPropertyFlags wanted = self->host_visible ? VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
                                                            : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(self->gpu->physical, &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++)
        if (allowed_types >> i & 1 && memory.memoryTypes[i].propertyFlags & wanted) return i;
    FAIL("the device has no memory type for a buffer");
}

static block *add_block(arena *self, VkDeviceSize bytes) {
    VkDevice device = self->gpu->device;
    block *b = malloc(sizeof *b);
    if (!b) FAIL("out of memory");
    *b = (block){.next = self->blocks, .buffer = create_buffer(self->gpu, bytes), .bytes = bytes};
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, b->buffer, &needs);
    const VkMemoryAllocateFlagsInfo addressable = {.sType =
                                                       VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                   .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .pNext = &addressable,
                                       .allocationSize = needs.size,
                                       .memoryTypeIndex =
                                           find_memory_type(self, needs.memoryTypeBits)};
    CHECK_VK(vkAllocateMemory(device, &info, &HEAP, &b->memory));
    CHECK_VK(vkBindBufferMemory(device, b->buffer, b->memory, 0));
    if (self->host_visible)
        CHECK_VK(vkMapMemory(device, b->memory, 0, VK_WHOLE_SIZE, 0, (void **)&b->mapped));
    const VkBufferDeviceAddressInfo whose = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = b->buffer};
    b->address = vkGetBufferDeviceAddress(device, &whose);
    return self->blocks = b;
}

allocation arena_take(arena *self, VkDeviceSize bytes) {
    const VkDeviceSize padded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    block *b = self->blocks;
    while (b && b->bytes - b->used_bytes < padded) b = b->next;
    if (!b) b = add_block(self, padded > BLOCK_BYTES ? padded : BLOCK_BYTES);
    const VkDeviceSize offset = b->used_bytes;
    b->used_bytes += padded;
    return (allocation){.range = {b->buffer, offset, bytes},
                        .address = b->address + offset,
                        .mapped = b->mapped ? b->mapped + offset : NULL};
}

void arena_release(arena *self) {
    while (self->blocks) {
        block *b = self->blocks;
        self->blocks = b->next;
        vkDestroyBuffer(self->gpu->device, b->buffer, &HEAP);
        vkFreeMemory(self->gpu->device, b->memory, &HEAP);
        free(b);
    }
}
