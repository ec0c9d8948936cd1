/* Runs chains of launches on the CPU's thread pool, for ThreadSanitizer. Each launch reads what the last one wrote. */
#include "pool.c"

enum { THREADS = 4, TASKS = 13, LAUNCHES = 6, RUNS = 500 };

static void add_one(int64_t task, void *rows, void *from, void *to, void *d, void *e, void *f, void *g, void *h) {
    ((int *)to)[task] = ((int *)from)[(task + 5) % TASKS] + 1;
}

int main(void) {
    int32_t rows = 1;
    int values[2][TASKS] = {0};
    Launch launches[LAUNCHES];
    for (int n = 0; n < LAUNCHES; n++) launches[n] = (Launch){add_one, {&rows, values[n % 2], values[1 - n % 2]}, 1, TASKS};
    Pool *pool = nano_pool_open(THREADS);
    for (int run = 1; run <= RUNS; run++) {
        nano_pool_run(pool, launches, LAUNCHES);
        for (int task = 0; task < TASKS; task++)
            if (values[0][task] != run * LAUNCHES) return 1;
        if (run % 50 == 0) nanosleep(&(struct timespec){0, 2000000}, NULL); /* The workers go to sleep. */
    }
    nano_pool_close(pool);
    return 0;
}
