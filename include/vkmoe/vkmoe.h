/* vkmoe's interface has three groups of headers. Include the one that heads the group:
 *
 *   <vkmoe/vkmoe.h>  running layers and whole models on host arrays, with no Vulkan header
 *   <vkmoe/core.h>   recording layers on an engine's own Vulkan device, and with
 *                    <vkmoe/core_model.h> whole models
 *   <vkmoe/lab.h>    the experiments of the DeepSeekMoE papers
 */
#ifndef VKMOE_H
#define VKMOE_H

/* To run a layer, read these two. */
#include <vkmoe/checkpoint.h> /* a model's files, as views of its weights */
#include <vkmoe/runtime.h>    /* opening a device, loading a layer, and running it */

/* For a whole model, this one too. */
#include <vkmoe/runtime_model.h>

/* Each of these serves one further need. */
#include <vkmoe/generate.h>  /* random weights and tokens */
#include <vkmoe/placement.h> /* layers that are larger than one GPU */
#include <vkmoe/reference.h> /* checking a result on the CPU */
#include <vkmoe/storage.h>   /* keeping pipelines and tunings between runs */
#include <vkmoe/tokens.h>    /* files of tokens and of results */

/* Timing, as the program does it. */
#include <vkmoe/measure.h>

/* The lab comes along, since programs that include only this header may call it. */
#include <vkmoe/lab.h>

#endif
