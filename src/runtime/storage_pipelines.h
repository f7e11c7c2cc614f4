/* The driver's pipeline cache in a file. */
#pragma once

#include "runtime/state.h"

/* Adds the pipelines of the device's file, if it has one that is sound. */
void vkmoe_pipelines_load(vkmoe_device *device);

/* Writes that file, if there is a folder and the pipelines have grown. */
void vkmoe_pipelines_save(vkmoe_device *device);
