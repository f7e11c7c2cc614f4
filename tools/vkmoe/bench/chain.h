/* The chain of layers that bench times. Each has a router of its own, and their experts rotate
 * through several copies, so that no cache can hold the weights. */
#pragma once

#include "engine.h"

bool chain_is_on_software(const chain *layers);

/* How many of the layers are timed at this token count. */
uint32_t chain_length(const chain *layers, uint32_t tokens);

uint32_t chain_copies_wanted(const chain *layers);

/* As many of those as vkmoe_fit_estimate finds room for, which may be 0. It leaves out the routers
 * of the layers that borrow their experts, so chain_load may still find no room. */
uint32_t chain_copies_fitting(const chain *layers);

/* Does nothing if the chain is loaded with that many copies. A failure leaves it unloaded. */
vkmoe_status chain_load(chain *layers, uint32_t copies, vkmoe_error *error);

void chain_unload(chain *layers);
