target_sources(vkmoe-model PRIVATE dropping.c rules.c statistics.c)
