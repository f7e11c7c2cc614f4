/* What a GGUF's keys say about its layers. */
#pragma once

#include "checkpoint/gguf.h"
#include "checkpoint/outline.h"

/* Reads the keys of a GGUF's first part. The caller names the file in the message. */
vkmoe_status vkmoe_gguf_outline(vkmoe_gguf_keys keys, vkmoe_outline *outline);
