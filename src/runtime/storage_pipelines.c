/* The driver's pipeline cache in a file. A checksum comes first, because drivers check only the
 * cache's header, and some crash on damage behind it. */
#include "runtime/storage_pipelines.h"
#include "util/file.h"

#include <stdlib.h>
#include <string.h>

/* A cache only grows, by the kernels of every model and version that was run. Past this, it starts
 * again. */
enum { MOST_BYTES = 64 << 20 };

/* FNV-1a, on 64 bits at a time and with a rotation that lets their top bits spread. */
static uint64_t checksum_of(const uint8_t *data, size_t bytes) {
    uint64_t sum = UINT64_C(0xcbf29ce484222325) ^ bytes;
    for (size_t at = 0; at < bytes; at += sizeof sum) {
        uint64_t word = 0;
        memcpy(&word, data + at, bytes - at < sizeof word ? bytes - at : sizeof word);
        sum = ((sum << 23 | sum >> 41) ^ word) * UINT64_C(0x100000001b3);
    }
    return sum;
}

static size_t cache_bytes(const vkmoe_device *device) {
    size_t bytes = 0;
    const VkResult result =
        device->vk.GetPipelineCacheData(device->handle, device->storage.pipelines, &bytes, NULL);
    return result == VK_SUCCESS ? bytes : 0;
}

static void merge(vkmoe_device *device, const uint8_t *data, size_t bytes) {
    const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = bytes,
                                            .pInitialData = data};
    VkPipelineCache stored;
    if (device->vk.CreatePipelineCache(device->handle, &info, NULL, &stored) != VK_SUCCESS) return;
    device->vk.MergePipelineCaches(device->handle, device->storage.pipelines, 1, &stored);
    device->vk.DestroyPipelineCache(device->handle, stored, NULL);
}

void vkmoe_pipelines_load(vkmoe_device *device) {
    vkmoe_bytes file;
    uint64_t checksum;
    if (vkmoe_file_map(device->storage.pipelines_path, &file, NULL) == VKMOE_OK) {
        if (file.size > sizeof checksum && file.size <= MOST_BYTES) {
            const vkmoe_bytes cache = {file.data + sizeof checksum, file.size - sizeof checksum};
            memcpy(&checksum, file.data, sizeof checksum);
            if (checksum == checksum_of(cache.data, cache.size))
                merge(device, cache.data, cache.size);
        }
        vkmoe_platform_unmap(file);
    }
    device->storage.saved_bytes = cache_bytes(device);
}

void vkmoe_pipelines_save(vkmoe_device *device) {
    vkmoe_storage *storage = &device->storage;
    size_t bytes = storage->pipelines_path ? cache_bytes(device) : 0;
    uint8_t *data = bytes > storage->saved_bytes ? malloc(bytes) : NULL;
    if (data &&
        device->vk.GetPipelineCacheData(device->handle, storage->pipelines, &bytes, data) ==
            VK_SUCCESS &&
        vkmoe_platform_make_folder(storage->folder)) {
        const uint64_t checksum = checksum_of(data, bytes);
        const vkmoe_bytes pieces[] = {{(const uint8_t *)&checksum, sizeof checksum}, {data, bytes}};
        vkmoe_file_write(storage->pipelines_path, pieces, VKMOE_COUNT(pieces), NULL);
        storage->saved_bytes = bytes;
    }
    free(data);
}
