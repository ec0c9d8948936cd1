// Runs a thread block on one CPU thread, with a coroutine for each GPU thread.
//
// A warp runs until its next barrier before another starts, so a missing barrier gives wrong numbers every time.
#undef _FORTIFY_SOURCE  // which forbids jumping between stacks
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>

#include "warp.h"

Dim3 threadIdx, blockIdx;

namespace {

enum class State { ready, in_exchange, at_barrier, finished };

struct Thread {
    jmp_buf resume;
    State state;
    Offer offer;
    bool created;
    alignas(64) char stack[1 << 18];
};

Thread threads[1024], *current;
Offer offers[32];
jmp_buf scheduler;
const std::function<void()> *kernel;

void pause(State state) {
    current->state = state;
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void live() {
    for (;;) {
        (*kernel)();
        pause(State::finished);
    }
}

// ucontext makes a system call for every switch, so it serves only to get onto a new stack.
void resume(unsigned number) {
    current = &threads[number];
    threadIdx = {number, 0, 0};
    if (_setjmp(scheduler)) return;
    if (current->created) _longjmp(current->resume, 1);
    current->created = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {current->stack, 0, sizeof current->stack};
    makecontext(&context, live, 0);
    setcontext(&context);
}

// False if only some lanes reach an exchange, which is undefined on a GPU.
bool run_warp(unsigned first) {
    for (Thread *lanes = threads + first;;) {
        for (unsigned lane = 0; lane < 32; lane++)
            if (lanes[lane].state == State::ready) resume(first + lane);
        int waiting = std::count_if(lanes, lanes + 32, [](Thread &lane) { return lane.state == State::in_exchange; });
        if (waiting < 32) return waiting == 0;
        for (unsigned lane = 0; lane < 32; lane++) offers[lane] = lanes[lane].offer, lanes[lane].state = State::ready;
    }
}

}  // namespace

void __syncthreads() { pause(State::at_barrier); }

const Offer *exchange_in_warp(Offer mine) {
    current->offer = mine;
    pause(State::in_exchange);
    return offers;
}

// False if the threads disagree about an exchange or a barrier. With `reverse`, the last warp goes first.
bool run_block(const std::function<void()> &body, unsigned count, bool reverse) {
    kernel = &body;
    for (;;) {
        for (unsigned number = 0; number < count; number++) threads[number].state = State::ready;
        bool agreed = true;
        for (unsigned first = 0; first < count && agreed; first += 32)
            agreed = run_warp(reverse ? count - 32 - first : first);
        unsigned finished = std::count_if(threads, threads + count, [](Thread &t) { return t.state == State::finished; });
        if (!agreed || (finished && finished < count)) {
            for (Thread &thread : threads) thread.created = false;
            return false;
        }
        if (finished) return true;
    }
}
