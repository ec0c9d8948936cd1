"""A Jetson's memory, which the stand-in GPU takes its allocations from and a pretend /proc/meminfo reports."""

from pathlib import Path

CGROUP = "sys/fs/cgroup/nano.service"


class BoardMemory:
    """It behaves as NvMap does.

    Freed pages go to a pool, which serves allocations first and is not counted as available. An allocation that the
    pool and the free memory cannot serve takes page cache if the driver `reclaims`, and otherwise fails.
    """

    def __init__(self, write, free, cache=0, pool=0, pool_limit=1 << 60, reclaims=True, limit=None, charges=False):
        """`write` is the `system` fixture. `limit` is a cgroup's, and with `charges` the GPU's memory counts."""
        self._write = write
        self.free, self.cache, self.pool, self.pool_limit = free, cache, pool, pool_limit
        self.reclaims, self.limit, self.charges = reclaims, limit, charges
        self.held = 0
        self.least_available = self.available
        self.allocations = 0
        self.touched = []
        write({"proc/cpuinfo": Path("/proc/cpuinfo").read_text(), "proc/self/status": "VmRSS: 1000 kB"})
        self.report()

    @property
    def available(self):
        return self.free + self.cache

    def report(self):
        self.least_available = min(self.least_available, self.available)
        self._write({"proc/meminfo": f"MemFree: {self.free // 1024} kB\nMemAvailable: {self.available // 1024} kB\n"})
        if self.limit:
            used = 1_024_000 + (self.held + self.pool if self.charges else 0)
            self._write({"proc/self/cgroup": "0::/nano.service", f"{CGROUP}/memory.max": str(self.limit)})
            self._write({f"{CGROUP}/memory.current": str(used), f"{CGROUP}/memory.stat": "anon 1024000\nfile 0\n"})

    def touch(self, size):
        """A process takes anonymous memory and gives it back."""
        self.touched.append(size)
        reclaimed = min(max(size - self.free, 0), self.cache)
        self.free += reclaimed
        self.cache -= reclaimed
        self.report()

    def take(self, size):
        self.allocations += 1
        from_system = max(size - self.pool, 0)
        if from_system > (self.available if self.reclaims else self.free):
            return False
        self.pool -= size - from_system
        self.cache -= max(from_system - self.free, 0)
        self.free = max(self.free - from_system, 0)
        self.held += size
        self.report()
        return True

    def give(self, size):
        pooled = min(size, max(self.pool_limit - self.pool, 0))
        self.pool += pooled
        self.free += size - pooled
        self.held -= size
        self.report()
