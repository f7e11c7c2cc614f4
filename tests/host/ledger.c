#include "host/ledger.h"

#include <stdlib.h>
#include <string.h>

struct ledger ledger;

/* Lies just before each allocation. */
typedef struct header {
    void *block;
    size_t bytes;
} header;

static VKAPI_ATTR void *VKAPI_CALL allocate(void *user, size_t bytes, size_t alignment,
                                            VkSystemAllocationScope scope) {
    (void)user, (void)scope;
    const size_t lead = alignment > sizeof(header) ? alignment : sizeof(header);
    void *block;
    if (posix_memalign(&block, lead, lead + bytes) != 0) return NULL;
    ledger.allocations++;
    ledger.live++;
    header *memory = (header *)((char *)block + lead);
    memory[-1] = (header){block, bytes};
    return memset(memory, 0xcd, bytes); /* no caller may count on zeros */
}

static VKAPI_ATTR void VKAPI_CALL release(void *user, void *memory) {
    (void)user;
    if (!memory) return;
    ledger.live--;
    free(((header *)memory)[-1].block);
}

static VKAPI_ATTR void *VKAPI_CALL reallocate(void *user, void *old, size_t bytes, size_t alignment,
                                              VkSystemAllocationScope scope) {
    void *memory = bytes ? allocate(user, bytes, alignment, scope) : NULL;
    if (bytes && !memory) return NULL;
    const size_t old_bytes = old ? ((header *)old)[-1].bytes : 0;
    if (memory && old) memcpy(memory, old, old_bytes < bytes ? old_bytes : bytes);
    release(user, old);
    return memory;
}

const VkAllocationCallbacks LEDGER_ALLOCATOR = {
    .pfnAllocation = allocate, .pfnReallocation = reallocate, .pfnFree = release};

/* CMakeLists.txt renames the core's heap functions to these. */
void *ledger_malloc(size_t bytes) {
    ledger.heap_calls++;
    return malloc(bytes);
}

void *ledger_calloc(size_t count, size_t bytes) {
    ledger.heap_calls++;
    return calloc(count, bytes);
}

void *ledger_realloc(void *old, size_t bytes) {
    ledger.heap_calls++;
    return realloc(old, bytes);
}
