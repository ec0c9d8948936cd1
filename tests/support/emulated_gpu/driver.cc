// A stand-in for libcuda, compiled against NVIDIA's own header so that names, types and constants are the real ones.
//
// It is strict where a GPU may happen to be lenient: work is done only when the host waits for it, new memory is full
// of NaN and ends at a guard page, and each thread must set the context.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "warp.h"

bool run_block(const std::function<void()> &body, unsigned count, bool reverse);

using Queue = std::vector<std::function<void()>>;
using Kernel = int(void **);

struct CUstream_st { Queue pending; };
struct CUevent_st { CUstream stream = nullptr; };
struct CUgraph_st : Queue {};
struct CUgraphExec_st : Queue {};

// Mirrored in __init__.py.
struct State {
    const char *(*library_for)(const void *cubin);
    int (*account)(int64_t change);  // if set, hears of each allocation and free, and may refuse the first
    int (*on_block)(const char *kernel, int rows, int x, int y);  // if set, hears of each block, and may skip it
    int64_t capability, version, integrated, capacity;
    int64_t allocated, handles, replays, bytes_to_host;
    int64_t fault;
    int64_t refusals, pinned_refusals;  // how many of the next allocations fail, for no lasting reason
    int64_t graphs_built, pageable_bytes_with_gil, reverse;
} emulator;

static thread_local CUcontext context;
static std::map<char *, size_t> allocations;
static std::map<char *, size_t> pinned;
static std::map<CUfunction, std::string> kernel_names;
static constexpr size_t PAGE = 4096;

#define NEEDS_CONTEXT if (!context) return CUDA_ERROR_INVALID_CONTEXT

static size_t round_up(size_t size, size_t multiple) { return (size + multiple - 1) / multiple * multiple; }

static CUresult submit(CUstream stream, std::function<void()> work) {
    stream->pending.push_back(work);
    return CUDA_SUCCESS;
}

static bool is_within(const std::map<char *, size_t> &blocks, const void *start, size_t size) {
    auto after = blocks.upper_bound((char *)start);
    return after != blocks.begin() && (char *)start + size <= std::prev(after)->first + std::prev(after)->second;
}

static bool is_allocated(const void *start, size_t size) { return is_within(allocations, start, size); }

// A real driver may not return from a copy with pageable memory until it is done.
static void note_copy(const void *host, size_t size) {
    static auto holds_gil = (int (*)())dlsym(RTLD_DEFAULT, "PyGILState_Check");
    if (!is_within(pinned, host, size) && holds_gil()) emulator.pageable_bytes_with_gil += size;
}

template <class Handle> static CUresult create(Handle *handle, Handle value) {
    NEEDS_CONTEXT;
    emulator.handles++, *handle = value;
    return CUDA_SUCCESS;
}

template <class Handle> static CUresult destroy(Handle handle) {
    NEEDS_CONTEXT;
    emulator.handles--, delete handle;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return *version = emulator.version, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return strncpy(name, "Emulated GPU", size), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *primary, CUdevice) { return *primary = (CUcontext)&emulator, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext wanted) { return (context = wanted) == (CUcontext)&emulator ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuGetErrorName(CUresult, const char **name) { return *name = "CUDA_ERROR", CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_INTEGRATED: return *value = emulator.integrated, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = emulator.capability / 10, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = emulator.capability % 10, CUDA_SUCCESS;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    NEEDS_CONTEXT;
    *total = emulator.capacity, *free = emulator.capacity - emulator.allocated;
    return CUDA_SUCCESS;
}

static CUresult allocate(std::map<char *, size_t> &blocks, int64_t &refusals, char **address, size_t size) {
    NEEDS_CONTEXT;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (refusals > 0) return refusals--, CUDA_ERROR_OUT_OF_MEMORY;
    if (emulator.account && !emulator.account(size)) return CUDA_ERROR_OUT_OF_MEMORY;
    size_t body = round_up(size, PAGE);
    char *base = (char *)mmap(nullptr, body + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(base, 0xff, body);
    mprotect(base + body, PAGE, PROT_NONE);
    *address = base + body - round_up(size, 16);
    blocks[*address] = size;
    return CUDA_SUCCESS;
}

// Returns the block's size, or 0 if there is no such block.
static int64_t release(std::map<char *, size_t> &blocks, char *address) {
    auto found = blocks.extract(address);
    if (!found) return 0;
    int64_t size = found.mapped();
    munmap((void *)((size_t)address / PAGE * PAGE), round_up(size, PAGE) + PAGE);
    if (emulator.account) emulator.account(-size);
    return size;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    if (emulator.allocated + size > emulator.capacity) return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = allocate(allocations, emulator.refusals, (char **)address, size);
    if (result == CUDA_SUCCESS) emulator.allocated += size;
    return result;
}

CUresult cuMemFree(CUdeviceptr address) {
    int64_t size = release(allocations, (char *)address);
    emulator.allocated -= size;
    return size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocHost(void **address, size_t size) {
    CUresult result = allocate(pinned, emulator.pinned_refusals, (char **)address, size);
    if (result == CUDA_SUCCESS) emulator.handles++;
    return result;
}

CUresult cuMemFreeHost(void *address) {
    return release(pinned, (char *)address) ? (emulator.handles--, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    if (!is_allocated((void *)to, size)) return CUDA_ERROR_INVALID_VALUE;
    return submit(stream, [=] { memset((void *)to, value, size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    if (!is_allocated((void *)to, size)) return CUDA_ERROR_INVALID_VALUE;
    note_copy(from, size);
    return submit(stream, [=] { memcpy((void *)to, from, size); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    if (!is_allocated((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    note_copy(to, size);
    return submit(stream, [=] { memcpy(to, (void *)from, size), emulator.bytes_to_host += size; });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    if (!is_allocated((void *)to, size) || !is_allocated((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    return memcpy((void *)to, (void *)from, size), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    if (!is_allocated((void *)to, size) || !is_allocated((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    return submit(stream, [=] { memcpy((void *)to, (void *)from, size); });
}

CUresult cuCtxSynchronize() { return (CUresult)emulator.fault; }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return flags == CU_STREAM_NON_BLOCKING ? create(stream, new CUstream_st) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    return flags == (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING) ? create(event, new CUevent_st) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return event->stream = stream, CUDA_SUCCESS; }

CUresult cuEventSynchronize(CUevent event) {
    for (auto &work : event->stream->pending) work();
    event->stream->pending.clear();
    return (CUresult)emulator.fault;
}

CUresult cuModuleLoadData(CUmodule *module, const void *cubin) {
    const char *path = emulator.library_for(cubin);
    void *library = path ? dlopen(path, RTLD_NOW) : nullptr;
    return library ? create(module, (CUmodule)library) : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleUnload(CUmodule) { return emulator.handles--, CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)dlsym(module, (std::string("emulated_") + name).c_str());
    kernel_names.emplace(*function, name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned) { return create(graph, new CUgraph_st); }

// A node is its place in the graph. One that did not wait for the last could run at any time, so it is refused.
static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count, std::function<void()> work) {
    NEEDS_CONTEXT;
    if (count != !graph->empty() || (count && *before != (CUgraphNode)graph->size())) return CUDA_ERROR_INVALID_VALUE;
    graph->push_back(work);
    return *node = (CUgraphNode)graph->size(), CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *given) {
    CUDA_KERNEL_NODE_PARAMS p = *given;
    bool flat = p.gridDimZ == 1 && p.blockDimY == 1 && p.blockDimZ == 1, plain = !p.sharedMemBytes && !p.extra && !p.kern && !p.ctx;
    bool sized = p.gridDimX && p.gridDimY && p.gridDimY <= 65535 && p.blockDimX && p.blockDimX <= 1024 && p.blockDimX % 32 == 0;
    if (!flat || !plain || !sized) return CUDA_ERROR_INVALID_VALUE;
    Kernel *kernel = (Kernel *)p.func;
    std::vector<void *> values(kernel(nullptr));  // copied now, as on a GPU
    for (size_t n = 0; n < values.size(); n++) values[n] = *(void **)p.kernelParams[n];
    const char *name = kernel_names[p.func].c_str();
    return add_node(node, graph, before, count, [=]() mutable {
        unsigned blocks = p.gridDimX * p.gridDimY;
        for (unsigned turn = 0; turn < blocks && !emulator.fault; turn++) {
            unsigned block = emulator.reverse ? blocks - 1 - turn : turn;
            blockIdx = {block % p.gridDimX, block / p.gridDimX, 0};
            if (emulator.on_block && !emulator.on_block(name, *(int *)values[0], blockIdx.x, blockIdx.y)) continue;
            if (!run_block([&] { kernel(values.data()); }, p.blockDimX, emulator.reverse))
                emulator.fault = CUDA_ERROR_LAUNCH_FAILED;
        }
    });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count,
                              const CUDA_MEMCPY3D *p, CUcontext owner) {
    bool to_host = p->srcMemoryType == CU_MEMORYTYPE_DEVICE && p->dstMemoryType == CU_MEMORYTYPE_HOST;
    bool to_device = p->srcMemoryType == CU_MEMORYTYPE_HOST && p->dstMemoryType == CU_MEMORYTYPE_DEVICE;
    const void *from = to_host ? (void *)p->srcDevice : p->srcHost;
    void *to = to_host ? p->dstHost : (void *)p->dstDevice;
    size_t size = p->WidthInBytes;
    bool one_row = p->Height == 1 && p->Depth == 1 && p->srcPitch >= size && p->dstPitch >= size && !p->srcXInBytes && !p->dstXInBytes;
    bool in_bounds = is_within(pinned, to_host ? to : from, size) && is_allocated(to_host ? from : to, size);
    if (!(to_host || to_device) || !one_row || owner != context || !in_bounds) return CUDA_ERROR_INVALID_VALUE;
    return add_node(node, graph, before, count, [=] { memcpy(to, from, size), emulator.bytes_to_host += to_host * size; });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    emulator.graphs_built++;
    return create(executable, new CUgraphExec_st{*graph});
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    NEEDS_CONTEXT;
    emulator.replays++;
    return submit(stream, [=] { for (auto &work : *executable) work(); });
}
