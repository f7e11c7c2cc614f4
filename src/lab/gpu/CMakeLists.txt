target_sources(vkmoe-gpu PRIVATE bias.c dropping.c plan.c statistics.c)
