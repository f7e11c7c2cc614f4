// The same attention as attend_matrix.comp, without matrix units.
// Builds: f32, without subgroups
#version 460
#extension GL_GOOGLE_include_directive : require
#include "attention/attend.glsl"
