#include "backend.h"

#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <ggml-vulkan.h>
#include <stdlib.h>
#include <string.h>

#define SETTING_PREFIX "GGML_VK_"
#define VISIBLE_DEVICES "GGML_VK_VISIBLE_DEVICES"

extern char **environ;

peer_state peer;

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* Left alone, ggml hides some devices and numbers the rest its own way. It reads the list once. */
static int show_devices(const vkmoe_device_info *device) {
    vkmoe_error error;
    vkmoe_device_info devices[VKMOE_MAX_DEVICES] = {*device};
    uint32_t count = 1;
    if (peer.all_devices) TRY_LIBRARY(vkmoe_devices_list(devices, &count, &error));
    line list = {""};
    for (uint32_t i = 0; i < count && i < GGML_VK_MAX_DEVICES; i++)
        line_add_item(&list, ",", "%u", devices[i].index);
    const char *before = getenv(VISIBLE_DEVICES);
    if (before && strcmp(before, list.text) != 0)
        complain(VISIBLE_DEVICES " is ignored: --device chooses the device");
    return setenv(VISIBLE_DEVICES, list.text, 1) ? FAIL("out of host memory") : EXIT_OK;
}

int engine_open(const vkmoe_device_info *device) {
    TRY(show_devices(device));
    ggml_time_init();
    ggml_backend_reg_t registry = ggml_backend_vk_reg();
    const size_t index = peer.all_devices ? device->index : 0;
    if (!registry || index >= ggml_backend_reg_dev_count(registry))
        return FAIL("ggml does not offer %s", device->name);
    ggml_backend_dev_t found = ggml_backend_reg_dev_get(registry, index);
    const char *name = ggml_backend_dev_description(found);
    if (strcmp(name, device->name) != 0)
        return FAIL("ggml offers %s in place of %s", name, device->name);
    peer.vulkan = ggml_backend_dev_init(found, NULL);
    peer.cpu = ggml_backend_cpu_init();
    if (peer.vulkan && peer.cpu) return EXIT_OK;
    engine_close();
    return FAIL("ggml cannot start on %s", device->name);
}

void engine_close(void) {
    ggml_backend_free(peer.vulkan);
    ggml_backend_free(peer.cpu);
    peer.vulkan = peer.cpu = NULL;
}

void engine_describe(json_object *document) {
    put_text(document, "program", "ggml");
    put_text(document, "version", ggml_version());
    put_text(document, "commit", ggml_commit());
    put_text(document, "vkmoe_version", vkmoe_version());
    put_text(document, "precision", "ggml's own");
    put_text(document, "tuning", "default");
    json_object *settings = put_list(document, "settings");
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, SETTING_PREFIX) && !starts_with(*entry, VISIBLE_DEVICES "="))
            add_text(settings, line_of("%s", *entry).text);
}

uint32_t engine_count_layouts(void) { return peer.wanted == GATE_UP_BEST ? 2 : 1; }

bool peer_is_merged(const chain *layers) {
    return peer.wanted == GATE_UP_MERGED || layers->layout == 1;
}

context *peer_create_context(size_t tensors) {
    return ggml_init((struct ggml_init_params){
        .mem_size = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false),
        .no_alloc = true});
}

vkmoe_status peer_allocate(context *tensors, ggml_backend_buffer_t *buffer, vkmoe_error *error) {
    *buffer = ggml_backend_alloc_ctx_tensors(tensors, peer.vulkan);
    return *buffer ? VKMOE_OK
                   : VKMOE_FAIL(error, VKMOE_ERROR_MEMORY, "ggml is out of device memory");
}
