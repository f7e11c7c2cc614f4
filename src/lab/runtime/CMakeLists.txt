target_sources(vkmoe-runtime PRIVATE ablate.c balancer.c bias.c files.c survey.c sweeps.c)
