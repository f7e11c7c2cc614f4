/* What a GGUF's keys say about the model around its MoE layers. */
#pragma once

#include "checkpoint/gguf.h"
#include "checkpoint/outline.h"

/* Sets `whole` in an outline that has its layers. A failure is kept there. */
void vkmoe_gguf_read_whole(vkmoe_gguf_keys keys, vkmoe_outline *outline);
