// Preloaded to make a program's clocks run fast, while its sleeps keep their length. pacing.py says why.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <sys/time.h>
#include <time.h>

#define SPEED 10
#define CLOCKS 16
#define BILLION 1000000000LL

static int (*real_clock)(clockid_t, struct timespec *);
static long long origins[CLOCKS];

static long long to_nanoseconds(const struct timespec *time) { return time->tv_sec * BILLION + time->tv_nsec; }
static struct timespec to_timespec(long long time) { return (struct timespec){time / BILLION, time % BILLION}; }

int clock_gettime(clockid_t id, struct timespec *now) {
    if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real_clock(id, now);
    if (status || id < 0 || id >= CLOCKS) return status;
    long long real = to_nanoseconds(now);
    if (!origins[id]) origins[id] = real;
    // A processor clock starts again in each new thread or process.
    if (real > origins[id]) *now = to_timespec(origins[id] + (real - origins[id]) * SPEED);
    return 0;
}

static long long nanoseconds(clockid_t id) {
    struct timespec now = {0};
    clock_gettime(id, &now);
    return to_nanoseconds(&now);
}

// Its prototype differs between C libraries, so it gets its name from the assembler.
int fast_gettimeofday(struct timeval *now, void *zone) __asm__("gettimeofday");
int fast_gettimeofday(struct timeval *now, void *zone) {
    long long time = nanoseconds(CLOCK_REALTIME);
    if (now) *now = (struct timeval){time / BILLION, time % BILLION / 1000};
    return 0;
}

time_t time(time_t *result) {
    time_t now = nanoseconds(CLOCK_REALTIME) / BILLION;
    return result ? *result = now : now;
}

clock_t clock(void) { return nanoseconds(CLOCK_PROCESS_CPUTIME_ID) / (BILLION / CLOCKS_PER_SEC); }

unsigned alarm(unsigned seconds) {
    long long time = seconds * BILLION / SPEED;
    struct itimerval timer = {.it_value = {time / BILLION, time % BILLION / 1000}}, old = {0};
    setitimer(ITIMER_REAL, &timer, &old);
    return old.it_value.tv_sec * SPEED;
}

// A deadline on the fast clock lies far ahead on the real one.
int clock_nanosleep(clockid_t id, int flags, const struct timespec *time, struct timespec *left) {
    int (*real_sleep)(clockid_t, int, const struct timespec *, struct timespec *) = dlsym(RTLD_NEXT, "clock_nanosleep");
    if (!(flags & TIMER_ABSTIME)) return real_sleep(id, flags, time, left);
    long long length = to_nanoseconds(time) - nanoseconds(id);
    struct timespec relative = to_timespec(length > 0 ? length : 0);
    return real_sleep(id, 0, &relative, NULL);
}
