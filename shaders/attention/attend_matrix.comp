// Attention on matrix units. Reads queries and the cache; writes each head's weighted values.
// Builds: f16, with subgroups; matrix
#version 460
#extension GL_GOOGLE_include_directive : require
#include "attention/attend.glsl"
