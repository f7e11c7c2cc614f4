/* Writing the parts of a checkpoint. The first and the last set the result's `file`. */
#pragma once

#include "lab/segment/stream.h"

vkmoe_status vkmoe_write_config(vkmoe_stream *stream);
vkmoe_status vkmoe_write_weights(vkmoe_stream *stream);
vkmoe_status vkmoe_write_side_files(vkmoe_stream *stream);
vkmoe_status vkmoe_write_gguf(vkmoe_stream *stream);
