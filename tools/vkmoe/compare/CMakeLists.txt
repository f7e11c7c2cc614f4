target_sources(vkmoe-program PRIVATE compare.c report.c)
