#include "heap.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Lies just before each block. */
typedef struct header {
    void *start;
    size_t bytes;
} header;

static atomic_size_t used_bytes; /* drivers allocate on their own threads too */

static VKAPI_ATTR void *VKAPI_CALL allocate(void *user, size_t bytes, size_t alignment,
                                            VkSystemAllocationScope scope) {
    (void)user, (void)scope;
    if (alignment < sizeof(header)) alignment = sizeof(header);
    char *start = malloc(sizeof(header) + alignment + bytes);
    if (!start) return NULL;
    char *block = start + sizeof(header);
    block += -(uintptr_t)block & (alignment - 1);
    ((header *)block)[-1] = (header){start, bytes};
    used_bytes += bytes;
    return block;
}

static VKAPI_ATTR void VKAPI_CALL release(void *user, void *block) {
    (void)user;
    if (!block) return;
    const header before = ((header *)block)[-1];
    used_bytes -= before.bytes;
    free(before.start);
}

static VKAPI_ATTR void *VKAPI_CALL reallocate(void *user, void *old, size_t bytes, size_t alignment,
                                              VkSystemAllocationScope scope) {
    void *block = bytes ? allocate(user, bytes, alignment, scope) : NULL;
    if (block && old) {
        const size_t old_bytes = ((header *)old)[-1].bytes;
        memcpy(block, old, old_bytes < bytes ? old_bytes : bytes);
    }
    if (block || !bytes) release(user, old);
    return block;
}

const VkAllocationCallbacks HEAP = {
    .pfnAllocation = allocate, .pfnReallocation = reallocate, .pfnFree = release};

size_t heap_get_used_bytes(void) { return used_bytes; }
