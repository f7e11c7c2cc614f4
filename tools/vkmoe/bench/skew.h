/* Uneven routing: a router bias that sends one expert a chosen multiple of the mean load. */
#pragma once

#include "engine.h"

enum { HOT_EXPERT = 0 };

vkmoe_status skew_validate(const chain *layers, vkmoe_error *error);

/* Moves the router's bias, or zeros if it has none, into `bias`, which `weights` then borrows. */
void skew_attach_bias(vkmoe_weights *weights, float *bias);

/* Sets HOT_EXPERT's entry of an attached bias by trials on the device. Needs the first layer. */
vkmoe_status skew_tune_bias(const chain *layers, const vkmoe_weights *weights, float *bias,
                            vkmoe_error *error);

/* HOT_EXPERT's tokens in a routed batch, over the mean of all experts'. */
double skew_measure(const vkmoe_description *layer, const vkmoe_batch *batch);
