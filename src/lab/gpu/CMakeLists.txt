target_sources(vkmoe-gpu PRIVATE bias.c dropping.c balance_plan.c statistics.c)
