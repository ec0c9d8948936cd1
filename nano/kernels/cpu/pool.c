/* Runs a list of kernel launches on a few threads, without returning to Python in between.
 *
 * There are no barriers. Each launch is dealt out as one run of tasks per thread, an idle thread steals from the
 * others, and whoever finishes a launch's last task deals the next. So a thread that another process has pushed off
 * its core holds up nobody, unless it is in the middle of a task. Idle threads spin briefly and then sleep.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CACHE_LINE = 64, YIELD_AFTER_NS = 20000, SLEEP_AFTER_NS = 300000 };

/* A kernel with fewer parameters ignores the rest. */
typedef void Kernel(int64_t task, void *, void *, void *, void *, void *, void *, void *, void *);

/* Mirrored in nano/runtime/cpu.py. */
typedef struct {
    Kernel *kernel;
    void *arguments[8]; /* the first points to the number of rows */
    int32_t rows_per_block, tasks_per_block;
} Launch;

typedef struct Pool Pool;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t tasks; /* the first in the low half, the end in the high half */
    Pool *pool;
    pthread_t thread;
} Worker;

struct Pool {
    _Alignas(CACHE_LINE) const Launch *launch;
    _Atomic int64_t unfinished;
    _Alignas(CACHE_LINE) const Launch *end;
    atomic_bool running, closing;
    atomic_int sleepers;
    int threads;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    Worker workers[]; /* the first stands for the caller */
};

static uint64_t span(uint64_t first, uint64_t end) { return first | end << 32; }
static uint32_t first_of(uint64_t tasks) { return (uint32_t)tasks; }
static uint32_t end_of(uint64_t tasks) { return tasks >> 32; }

static void run_tasks(const Launch *launch, uint64_t tasks) {
    void *const *a = launch->arguments;
    for (uint32_t task = first_of(tasks); task < end_of(tasks); task++)
        launch->kernel(task, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static void wake_sleepers(Pool *pool) {
    if (pool->sleepers == 0) return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

/* Deals out the next launch that is worth sharing, or ends the run. */
static void deal(Pool *pool, const Launch *launch) {
    for (; launch < pool->end; launch++) {
        int64_t rows = *(const int32_t *)launch->arguments[0], threads = pool->threads;
        int64_t count = (rows + launch->rows_per_block - 1) / launch->rows_per_block * launch->tasks_per_block;
        if (count < 2 || threads == 1) {
            run_tasks(launch, span(0, count));
            continue;
        }
        pool->launch = launch;
        pool->unfinished = count;
        for (int64_t i = 0; i < threads; i++) {
            int64_t first = count * i / threads, end = count * (i + 1) / threads;
            /* An empty run is not stored: the launch could be over by now, and this would erase the next one's. */
            if (first < end) pool->workers[i].tasks = span(first, end);
        }
        wake_sleepers(pool);
        return;
    }
    pool->running = false;
    wake_sleepers(pool);
}

/* The owner takes one task from the front. A thief takes the back half, to read memory in order too. */
static uint64_t take(Worker *from, bool stealing) {
    uint64_t tasks = from->tasks;
    while (first_of(tasks) < end_of(tasks)) {
        uint32_t first = first_of(tasks), end = end_of(tasks), cut = first + (stealing ? (end - first) / 2 : 1);
        uint64_t front = span(first, cut), back = span(cut, end);
        if (atomic_compare_exchange_weak(&from->tasks, &tasks, stealing ? front : back)) return stealing ? back : front;
    }
    return 0;
}

static void work(Pool *pool, int self) {
    const Launch *launch = NULL;
    int64_t done = 0;
    for (int i = 0; i < pool->threads; i++) {
        for (uint64_t tasks; (tasks = take(&pool->workers[(self + i) % pool->threads], i > 0));) {
            /* Read only after taking a task: the launch cannot change until that task is reported done. */
            if (!launch) launch = pool->launch;
            run_tasks(launch, tasks);
            done += end_of(tasks) - first_of(tasks);
        }
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done) deal(pool, launch + 1);
}

static bool should_leave(Pool *pool, int self) { return self == 0 ? !pool->running : pool->closing; }

static bool should_wake(Pool *pool, int self) {
    for (int i = 0; i < pool->threads; i++) {
        uint64_t tasks = pool->workers[i].tasks;
        if (first_of(tasks) < end_of(tasks)) return true;
    }
    return should_leave(pool, self);
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void wait_for_work(Pool *pool, int self) {
    for (int64_t start = 0; !should_wake(pool, self);) {
        int64_t now = now_ns(); /* which is also the pause between polls */
        if (!start) start = now;
        if (now - start < YIELD_AFTER_NS) continue;
        if (now - start < SLEEP_AFTER_NS) {
            sched_yield();
            continue;
        }
        pthread_mutex_lock(&pool->mutex);
        pool->sleepers++;
        if (!should_wake(pool, self)) pthread_cond_wait(&pool->wake, &pool->mutex);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->mutex);
        start = 0;
    }
}

static void *serve(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    int self = worker - pool->workers;
    while (!should_leave(pool, self)) {
        work(pool, self);
        wait_for_work(pool, self);
    }
    return NULL;
}

static void stop(Pool *pool, int started) {
    pool->closing = true;
    wake_sleepers(pool);
    for (int i = 1; i < started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

/* NULL if the system refuses the threads. */
Pool *nano_pool_open(int threads) {
    size_t size = sizeof(Pool) + threads * sizeof(Worker);
    Pool *pool = aligned_alloc(CACHE_LINE, size);
    if (!pool) return NULL;
    memset(pool, 0, size);
    pool->threads = threads;
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (int i = 0; i < threads; i++) {
        pool->workers[i].pool = pool;
        if (i > 0 && pthread_create(&pool->workers[i].thread, NULL, serve, &pool->workers[i])) {
            stop(pool, i);
            return NULL;
        }
    }
    return pool;
}

void nano_pool_run(Pool *pool, const Launch *launches, int count) {
    pool->end = launches + count;
    pool->running = true;
    deal(pool, launches);
    serve(&pool->workers[0]);
}

void nano_pool_close(Pool *pool) { stop(pool, pool->threads); }
