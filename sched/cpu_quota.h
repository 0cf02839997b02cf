/* How many CPUs this process may really use. */
#ifndef LW_SCHED_CPU_QUOTA_H
#define LW_SCHED_CPU_QUOTA_H

/* The CPUs in the affinity mask, capped by the cgroup quota. At least 1. */
int lw_usable_cpus(void);

/*
 * The tightest CPU quota, in CPUs, from a process's cgroup (version 1 or 2) up to the root;
 * INFINITY without one. `membership` is a file like /proc/self/cgroup.
 */
double lw_cgroup_cpu_quota(const char *sysfs, const char *membership);

#endif
