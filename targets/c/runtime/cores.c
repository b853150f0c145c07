
/* How many threads to use where there is no Python to say: as `tensorc.num_threads()`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__
/* Gives how many of the two numbers the file starts with. */
static int read_numbers(const char *root, const char *group, const char *name, long *first, long *second) {
    char path[8192];
    snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count;
}

/* `cores`, or the CPU limit of one of this process's control groups or of one above it. */
static long within_quotas(long cores) {
    char line[4096];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = 0;
        char *controllers = strchr(line, ':'), *group = controllers ? strchr(controllers + 1, ':') : 0;
        if (!group) continue;
        const int is_unified = group == controllers + 1;
        *controllers = ',', *group++ = ',';
        const char *cpu = strstr(controllers, ",cpu,");
        for (char *end = group + strlen(group); end && (is_unified || (cpu && cpu < group)); end = strrchr(group, '/')) {
            long quota = 0, period = 0, unused;
            *end = 0;
            if (is_unified) read_numbers("/sys/fs/cgroup", group, "cpu.max", &quota, &period);
            else if (read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", &quota, &unused) > 0)
                read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", &period, &unused);
            if (quota > 0 && period > 0 && (quota - 1) / period < cores) cores = (quota - 1) / period + 1;
        }
    }
    if (groups) fclose(groups);
    return cores;
}
#endif

static int tc_default_threads(void) {
    const char *given = getenv("TENSORC_NUM_THREADS");
    long threads = given ? strtol(given, 0, 10) : 0;
    if (threads < 1) {
        threads = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
        cpu_set_t allowed;
        if (!sched_getaffinity(0, sizeof allowed, &allowed)) threads = CPU_COUNT(&allowed);
        threads = within_quotas(threads);
#endif
    }
    return threads < 1 ? 1 : threads < MAX_THREADS ? (int)threads : MAX_THREADS;
}
