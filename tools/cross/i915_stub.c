/* Stands in for Linux's i915 driver and for libdrm's list of devices, so that Mesa's ANV compiles
 * shaders for a card that is not there. Nothing executes.
 *
 *   STUB_PCI_ID=56a0 LD_PRELOAD=i915_stub.so PROGRAM
 *
 * The PCI id decides the generation. The topology and the memory sizes are made up. */
#include <dlfcn.h>
#include <errno.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xf86drm.h>

enum { INTEL = 0x8086, PAGE_BYTES = 4096, REVISION = 8, MMAP_VERSION_WITH_OFFSETS = 4 };
static const uint64_t MEMORY_BYTES = 8ULL << 30, ADDRESS_SPACE_BYTES = 1ULL << 48;

/* The device node is a sparse file. A buffer is a range of it, and its handle is its first page. */
static const off_t NODE_BYTES = 1LL << 40;
static struct stat node;
static char node_path[32];
static atomic_uint next_page = 1;

static char *node_paths[DRM_NODE_MAX] = {node_path, node_path, node_path};
static drmPciBusInfo bus;
static drmPciDeviceInfo card = {.vendor_id = INTEL};
static drmDevice only_device = {.nodes = node_paths,
                                .available_nodes = 1 << DRM_NODE_RENDER,
                                .bustype = DRM_BUS_PCI,
                                .businfo.pci = &bus,
                                .deviceinfo.pci = &card};

__attribute__((constructor)) static void create_node(void) {
    const char *id = getenv("STUB_PCI_ID");
    if (!id) {
        fputs("i915 stub: set STUB_PCI_ID to a card's PCI id, such as 56a0\n", stderr);
        exit(1);
    }
    card.device_id = (uint16_t)strtoul(id, NULL, 16);
    const int fd = memfd_create("i915", 0);
    if (fd < 0 || ftruncate(fd, NODE_BYTES) != 0 || fstat(fd, &node) != 0) {
        perror("i915 stub");
        exit(1);
    }
    snprintf(node_path, sizeof node_path, "/proc/self/fd/%d", fd);
}

int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int max_devices) {
    (void)flags;
    if (devices && max_devices > 0) devices[0] = &only_device;
    return 1;
}

int drmGetDevice2(int fd, uint32_t flags, drmDevicePtr *device) {
    (void)fd, (void)flags;
    *device = &only_device;
    return 0;
}

drmVersionPtr drmGetVersion(int fd) {
    static drmVersion version = {
        .version_major = 1, .version_minor = 6, .name_len = 4, .name = "i915"};
    (void)fd;
    return &version;
}

void drmFreeDevices(drmDevicePtr devices[], int count) { (void)devices, (void)count; }
void drmFreeDevice(drmDevicePtr *device) { (void)device; }
void drmFreeVersion(drmVersionPtr version) { (void)version; }

/* The kernel's answers are a header followed by an array. A length of 0 asks for the size alone. */
static void answer(struct drm_i915_query_item *item, const void *header, size_t header_bytes,
                   const void *array, size_t array_bytes) {
    char *to = (char *)(uintptr_t)item->data_ptr; /* NOLINT(performance-no-int-to-ptr) */
    const int32_t bytes = (int32_t)(header_bytes + array_bytes);
    if (item->length >= bytes) {
        memcpy(to, header, header_bytes);
        memcpy(to + header_bytes, array, array_bytes);
    }
    item->length = bytes;
}

static void answer_topology(struct drm_i915_query_item *item) {
    const struct drm_i915_query_topology_info header = {.max_slices = 1,
                                                        .max_subslices = 4,
                                                        .max_eus_per_subslice = 16,
                                                        .subslice_offset = 1,
                                                        .subslice_stride = 1,
                                                        .eu_offset = 2,
                                                        .eu_stride = 2};
    /* A bit for the slice, then for each subslice, then for each of their execution units. */
    const uint8_t masks[] = {0x01, 0x0f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    answer(item, &header, sizeof header, masks, sizeof masks);
}

static void answer_engines(struct drm_i915_query_item *item) {
    const struct drm_i915_query_engine_info header = {.num_engines = 1};
    const struct drm_i915_engine_info engine = {.engine.engine_class = I915_ENGINE_CLASS_RENDER};
    answer(item, &header, sizeof header, &engine, sizeof engine);
}

static void answer_memory(struct drm_i915_query_item *item) {
    const struct drm_i915_query_memory_regions header = {.num_regions = 2};
    const struct drm_i915_memory_region_info regions[] = {
        {.region.memory_class = I915_MEMORY_CLASS_SYSTEM,
         .probed_size = MEMORY_BYTES,
         .unallocated_size = MEMORY_BYTES},
        {.region.memory_class = I915_MEMORY_CLASS_DEVICE,
         .probed_size = MEMORY_BYTES,
         .unallocated_size = MEMORY_BYTES,
         .probed_cpu_visible_size = MEMORY_BYTES,
         .unallocated_cpu_visible_size = MEMORY_BYTES}};
    answer(item, &header, sizeof header, regions, sizeof regions);
}

static void answer_query(const struct drm_i915_query *query) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct drm_i915_query_item *items = (void *)(uintptr_t)query->items_ptr;
    for (struct drm_i915_query_item *item = items; item < items + query->num_items; item++)
        switch (item->query_id) {
        case DRM_I915_QUERY_TOPOLOGY_INFO:
        case DRM_I915_QUERY_GEOMETRY_SUBSLICES: answer_topology(item); break;
        case DRM_I915_QUERY_ENGINE_INFO: answer_engines(item); break;
        case DRM_I915_QUERY_MEMORY_REGIONS: answer_memory(item); break;
        default: item->length = -EINVAL;
        }
}

static void answer_parameter(const struct drm_i915_getparam *parameter) {
    switch (parameter->param) {
    case I915_PARAM_MMAP_GTT_VERSION: *parameter->value = MMAP_VERSION_WITH_OFFSETS; break;
    case I915_PARAM_REVISION: *parameter->value = REVISION; break;
    default: *parameter->value = 1; /* the rest ask whether the kernel has a feature */
    }
}

static void create_buffer(struct drm_i915_gem_create *buffer) {
    buffer->handle = atomic_fetch_add(&next_page, (buffer->size + PAGE_BYTES - 1) / PAGE_BYTES);
}

static void locate_buffer(struct drm_i915_gem_mmap_offset *buffer) {
    buffer->offset = (uint64_t)buffer->handle * PAGE_BYTES;
}

static bool is_node(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_dev == node.st_dev && file.st_ino == node.st_ino;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    if (!is_node(fd)) {
        int (*const real_ioctl)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
        return real_ioctl(fd, request, data);
    }
    /* Callers that hold the request in an int extend its sign. */
    switch ((uint32_t)request) {
    case DRM_IOCTL_I915_QUERY: answer_query(data); break;
    case DRM_IOCTL_I915_GETPARAM: answer_parameter(data); break;
    case DRM_IOCTL_I915_GEM_CREATE:
    case DRM_IOCTL_I915_GEM_CREATE_EXT: create_buffer(data); break;
    case DRM_IOCTL_I915_GEM_MMAP_OFFSET: locate_buffer(data); break;
    case DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM:
        ((struct drm_i915_gem_context_param *)data)->value = ADDRESS_SPACE_BYTES;
        break;
    case DRM_IOCTL_GET_CAP: ((struct drm_get_cap *)data)->value = 1; break;
    case DRM_IOCTL_SYNCOBJ_CREATE: ((struct drm_syncobj_create *)data)->handle = 1; break;
    default: break; /* succeeds, with nothing to return */
    }
    return 0;
}
