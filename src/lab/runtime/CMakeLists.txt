target_sources(vkmoe-runtime PRIVATE ablate.c balance_job.c balancer.c bias.c files.c sweeps.c)
