/* A window in which every pixel is a token of a MoE layer. */
#include "options.h"
#include "renderer.h"
#include "weights.h"
#include <GLFW/glfw3.h>

static const double STEP_SECONDS = 1.0 / 60, TITLE_SECONDS = 0.25;

static void print_glfw_error(int code, const char *message) {
    fprintf(stderr, "pixels: GLFW error %#x: %s\n", (unsigned)code, message);
}

static void on_key(GLFWwindow *window, int key, int scancode, int action, int modifiers) {
    (void)scancode, (void)modifiers;
    if (key == GLFW_KEY_ESCAPE && action == GLFW_PRESS) glfwSetWindowShouldClose(window, GLFW_TRUE);
}

/* Not every platform reports a resized window as an out-of-date swapchain. */
static void on_resize(GLFWwindow *window, int width, int height) {
    (void)width, (void)height;
    ((renderer *)glfwGetWindowUserPointer(window))->stale = true;
}

static GLFWwindow *open_window(const options *o) {
    glfwSetErrorCallback(print_glfw_error);
    if (!glfwInit()) FAIL("there is no display; xvfb-run provides one");
    glfwWindowHint(GLFW_CLIENT_API, GLFW_NO_API);
    GLFWwindow *window = glfwCreateWindow(o->width, o->height, "pixels", NULL, NULL);
    if (!window) FAIL("cannot open a window");
    glfwSetKeyCallback(window, on_key);
    return window;
}

/* Sleeps while the window is minimized. Returns false if it is closed meanwhile. */
static bool fit_window(GLFWwindow *window, renderer *r) {
    while (r->stale) {
        int width, height;
        glfwGetFramebufferSize(window, &width, &height);
        if (width && height) renderer_resize(r, (VkExtent2D){width, height});
        if (r->stale && glfwWindowShouldClose(window)) return false;
        if (r->stale) glfwWaitEvents();
    }
    return true;
}

static const char *title_of(const renderer *r) {
    static char title[512];
    char time[64] = "not timed";
    if (r->layer_ms > 0) snprintf(time, sizeof time, "%.2f ms", r->layer_ms);
    snprintf(title, sizeof title, "vkmoe: %s | %u tokens, %u chunk%s, %s | %s, %s", time, r->tokens,
             r->chunks, r->chunks == 1 ? "" : "s", vkmoe_plan_get_path(r->layer->plan, r->tokens),
             r->gpu->properties.deviceName,
             r->gpu->compute.handle == r->gpu->graphics.handle ? "one queue" : "async compute");
    return title;
}

static void run(GLFWwindow *window, renderer *r, const options *o) {
    screenshot shot;
    double seconds = 0, titled = 0;
    glfwSetTime(0);
    for (bool done = false; !done;) {
        glfwPollEvents();
        if (!fit_window(window, r)) {
            if (o->screenshot) FAIL("a minimized window gives no screenshot");
            break;
        }
        const double now = glfwGetTime();
        const bool last = glfwWindowShouldClose(window) || r->frames_drawn + 1 == o->frames;
        seconds = o->frames ? STEP_SECONDS * (double)r->frames_drawn : now;
        done = renderer_draw(r, (float)seconds, last && o->screenshot ? &shot : NULL) && last;
        if (now - titled < TITLE_SECONDS) continue;
        glfwSetWindowTitle(window, title_of(r));
        titled = now;
    }
    renderer_finish(r);
    if (o->screenshot) screenshot_write(&shot, o->screenshot);
    printf("%s\nframes: %llu, the last at %.6f s\n", title_of(r),
           (unsigned long long)r->frames_drawn, seconds);
}

int main(int argc, char **argv) {
    const options o = options_parse(argc, argv);
    GLFWwindow *window = open_window(&o);
    const instance instance = instance_create(o.validate);
    VkSurfaceKHR surface;
    CHECK_VK(glfwCreateWindowSurface(instance.handle, window, &HEAP, &surface));
    const gpu gpu = gpu_create(&instance, surface, o.device);
    layer layer = layer_create(&gpu, weights_build());
    swapchain swapchain = swapchain_create(&gpu, surface, o.screenshot != NULL);
    renderer renderer = renderer_create(&layer, &swapchain, (VkDeviceSize)o.scratch_mib << 20);
    glfwSetWindowUserPointer(window, &renderer);
    glfwSetFramebufferSizeCallback(window, on_resize);

    run(window, &renderer, &o);

    const size_t heap_bytes = heap_get_used_bytes();
    renderer_destroy(&renderer);
    swapchain_destroy(&swapchain);
    layer_destroy(&layer);
    gpu_destroy(&gpu);
    vkDestroySurfaceKHR(instance.handle, surface, &HEAP);
    const unsigned messages = instance_destroy(&instance);
    glfwTerminate();
    printf("host allocator: %zu bytes in use, %zu left at exit\n", heap_bytes,
           heap_get_used_bytes());
    if (o.validate) printf("%u validation messages\n", messages);
    return messages != 0;
}
