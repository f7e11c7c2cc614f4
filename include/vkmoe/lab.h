/* The experiments of the DeepSeekMoE papers. Running a layer needs none of this. A host with its
 * own device adds <vkmoe/core_balance.h>. */
#ifndef VKMOE_LAB_H
#define VKMOE_LAB_H

#include <vkmoe/layer_balance.h> /* loads, the bias controller, capacity and ablations */
#include <vkmoe/segment.h>       /* cutting a checkpoint's experts into narrower ones */

#endif
