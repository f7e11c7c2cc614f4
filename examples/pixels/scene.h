/* The picture as a function of place and time, compiled as GLSL by the shaders and as C by the
 * weights. A token is the sine and cosine of 32 waves; the first three outputs are its colour. */
#ifndef PIXELS_SCENE_H
#define PIXELS_SCENE_H

#ifdef VULKAN
#define SCENE_CONSTANT const
#define SCENE_FUNCTION
#else
#include <tgmath.h>
#define SCENE_CONSTANT static const
#define SCENE_FUNCTION static inline
#endif

#define SCENE_HIDDEN 64
#define SCENE_WIDTH 64
#define SCENE_EXPERTS 16
#define SCENE_TOP_K 2
#define SCENE_TAU 6.2831853F

/* The first wave of each family. Wave 0 stands still, so its cosine serves as a bias. */
#define SCENE_TIDES 1    /* long waves, for the router */
#define SCENE_FAN 8      /* 12 directions: stripes, squares, hexagons and quasicrystals */
#define SCENE_STAR 20    /* 5 directions */
#define SCENE_GRAIN 25   /* 3 directions, finer */
#define SCENE_MARBLE 28  /* 2 stirred waves */
#define SCENE_RIPPLES 30 /* 2 sets of rings */
#define SCENE_WAVES 32

/* Which way a wave's crests move, in radians. */
SCENE_FUNCTION float scene_heading(int wave) {
    if (wave < SCENE_FAN) return wave * 2.4F;
    if (wave < SCENE_STAR) return (wave - SCENE_FAN) * SCENE_TAU / 24;
    if (wave < SCENE_GRAIN) return (wave - SCENE_STAR) * SCENE_TAU / 5;
    return (wave - SCENE_GRAIN) * SCENE_TAU / 3 + 0.3F;
}

/* A slow swirl along one axis, which bends every wave alike. */
SCENE_FUNCTION float scene_swirl(float along, float across, float seconds) {
    return along + 0.085F * sin(5.1F * across + 0.31F * seconds) +
           0.022F * sin(11.0F * across + 4.0F * along - 0.43F * seconds);
}

SCENE_FUNCTION float scene_turns(int wave, float x, float y, float seconds) {
    const float ahead = x * cos(scene_heading(wave)) + y * sin(scene_heading(wave));
    if (wave < SCENE_TIDES) return 0.0F;
    if (wave < SCENE_FAN) return (0.75F + 0.1F * wave) * ahead + 0.008F * (wave - 4.5F) * seconds;
    if (wave < SCENE_STAR) return 31 * ahead - 0.10F * seconds;
    if (wave < SCENE_GRAIN) return 42 * ahead - 0.15F * seconds;
    if (wave < SCENE_MARBLE) return 48 * ahead - 0.20F * seconds;
    if (wave < SCENE_RIPPLES)
        return 17 * ahead + 1.1F * sin(17 * x + 2 * sin(13 * y + wave)) +
               0.7F * sin(23 * y + 9 * x) - 0.3F * seconds;
    const float side = wave == SCENE_RIPPLES ? 0.22F : -0.22F;
    return 30 * sqrt((x - side) * (x - side) + (y + side) * (y + side)) - 0.4F * seconds;
}

/* The angle of a wave at a pixel of a pane. The token's values 2 wave and 2 wave + 1 are its sine
 * and cosine. It lies within half a turn of 0, where Vulkan bounds their error. */
SCENE_FUNCTION float scene_angle(int wave, int column, int row, int width, int height,
                                 float seconds) {
    const float x = (column - 0.5F * width) / height, y = (row - 0.5F * height) / height;
    const float bent_x = scene_swirl(x, y, seconds), bent_y = scene_swirl(y, bent_x, seconds + 7);
    const float turns = scene_turns(wave, bent_x, bent_y, seconds);
    return SCENE_TAU * (turns - floor(turns + 0.5F));
}

SCENE_CONSTANT int SCENE_EXPERT_COLORS[SCENE_EXPERTS] = {
    0xe8503a, 0x1f9e9a, 0xf2a93b, 0x3d5fc4, 0xd6407f, 0x7fb845, 0x7a4bc2, 0xf07f3c,
    0x2a8fd4, 0xb5283f, 0x3fc49a, 0xe9cf6a, 0x23628f, 0xf08c9a, 0x1f7a5a, 0xa94fb0};

/* Red, green or blue of 0xRRGGBB, from 0 to 1. */
SCENE_FUNCTION float scene_channel(int color, int channel) {
    return (color >> (16 - 8 * channel) & 255) / 255.0F;
}

/* Both panes are shaded towards the seams, where the first expert's weight falls to a half. */
SCENE_FUNCTION float scene_seam(float first_weight) {
    const float doubt = 2 - 2 * first_weight;
    return 1 - 0.45F * sqrt(doubt + 0.01F) - 0.5F * doubt * doubt;
}

/* The token that a pixel of either pane shows. Fragments run in squares of four, so at an odd
 * height some lie below the last row. */
SCENE_FUNCTION int scene_token(int x, int y, int width, int height) {
    return (y < height ? y : height - 1) * width + x % width;
}

/* The map has the colour of a pixel's first expert, dotted with that of its second. */
SCENE_FUNCTION int scene_map_color(int column, int row, int first, int second) {
    return SCENE_EXPERT_COLORS[(column + row / 6 % 2 * 3) % 6 < 2 && row % 6 < 2 ? second : first];
}

#endif
