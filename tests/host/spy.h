/* A dispatch table that stands between the core and the driver, and notes what passes. */
#pragma once

#include "host/engine.h"

enum { TAPE_LENGTH = 512, PUSH_BYTES = 128, LABEL_BYTES = 256 };

typedef enum command_kind {
    COMMAND_DISPATCH,
    COMMAND_BARRIER,
    COMMAND_TRANSFER,
} command_kind;

/* A dispatch holds the state that was bound for it, so that it can be recorded again alone. */
typedef struct command {
    command_kind kind;
    VkPipeline pipeline;
    VkPipelineLayout layout;
    uint8_t push[PUSH_BYTES];
    uint32_t push_bytes, groups[3];
    vkmoe_range arguments; /* of an indirect dispatch */
    bool labelled;
    VkPipelineStageFlags source_stages, destination_stages;
    VkAccessFlags source_access, destination_access; /* of global memory barriers only */
} command;

/* The commands that touch or order memory. */
typedef struct tape {
    command commands[TAPE_LENGTH];
    uint32_t length;
} tape;

typedef struct spy_counts {
    uint32_t lookups;             /* of entry points */
    uint32_t creates, destroys;   /* of any object */
    uint32_t pipelines, named;    /* how many were created, and how many were given a name */
    uint32_t other_allocators;    /* calls that were not given spy.allocator */
    uint32_t other_caches;        /* calls that were not given spy.cache */
    uint32_t labels, open_labels; /* begun, and not yet ended */
    uint32_t stray_label_ends;    /* with no label open */
    uint32_t graphics_commands;   /* with a bind point or stage that a compute queue lacks */
} spy_counts;

extern struct spy {
    const VkAllocationCallbacks *allocator;
    VkPipelineCache cache;
    bool muted; /* commands do nothing, and every buffer has one made-up address */
    spy_counts counts;
    char labels[LABEL_BYTES]; /* each followed by a space */
    /* The last function asked for that is neither in the table nor a query of the physical device.
     * The table has nothing that submits, waits or allocates device memory. */
    char stranger[VK_MAX_EXTENSION_NAME_SIZE];
    tape tape;
} spy;

/* The engine's parameters, with the spy as the table. */
vkmoe_context_params spy_params(void);

/* Empties the tape, the labels and the counts. */
void spy_rewind(void);
