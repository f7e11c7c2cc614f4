// Reads each expert's load, and moves its selection bias one step towards the mean load, which is
// compared exactly. One workgroup.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "common/common.glsl"
#include "lab/balance_interface.h"

layout(push_constant) uniform Push { vkmoe_bias_push push; };

// These sum each load divided by EXPERTS, because the sum of the loads could overflow.
shared uint quotients, remainders;

void main() {
    if (THREAD == 0) quotients = 0, remainders = 0;
    barrier();
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS) {
        const uint load = Words(push.loads).v[expert];
        atomicAdd(quotients, load / EXPERTS);
        atomicAdd(remainders, load % EXPERTS);
    }
    barrier();
    const uint mean = quotients + remainders / EXPERTS;
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS) {
        const uint load = Words(push.loads).v[expert];
        if (load != mean || remainders % EXPERTS != 0)
            OutFloats(push.bias).v[expert] += load > mean ? -push.rate : push.rate;
    }
}
