// A stand-in for a USB camera at /dev/video77, for LD_PRELOAD. It answers the kernel's own structures.
// Its MJPEG is the file in the variable JPEG, its YUYV is a light grey, and it prints the mode that is started.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFERS = 4, BUFFER_BYTES = 1 << 22, MODES = 4 };
static const struct { unsigned format, width, height, rates[2]; } modes[MODES] = {
    {V4L2_PIX_FMT_YUYV, 640, 480, {30, 15}},
    {V4L2_PIX_FMT_YUYV, 1280, 720, {10, 5}},
    {V4L2_PIX_FMT_MJPEG, 640, 480, {60, 30}},
    {V4L2_PIX_FMT_MJPEG, 1280, 720, {30, 10}},
};
static ino_t inode;
static unsigned mode, rate, queued;

static int fail(int code) { errno = code; return -1; }

static int open_any(const char *path, int flags, int permissions) {
    if (strcmp(path, "/dev/video77")) return openat(AT_FDCWD, path, flags, permissions);
    struct stat status;
    int device = memfd_create("camera", 0);
    if (ftruncate(device, BUFFERS * BUFFER_BYTES) || fstat(device, &status)) return -1;
    inode = status.st_ino;
    mode = queued = 0;
    return device;
}
int open_32(const char *path, int flags, int permissions) __asm__("open") __attribute__((alias("open_any")));
int open_64(const char *path, int flags, int permissions) __asm__("open64") __attribute__((alias("open_any")));

static int fill(int device, struct v4l2_buffer *buffer) {
    static unsigned char data[BUFFER_BYTES];
    if (!queued) return fail(EAGAIN);
    usleep(1000000 / rate);
    buffer->index = __builtin_ctz(queued);
    __atomic_fetch_and(&queued, ~(1u << buffer->index), __ATOMIC_SEQ_CST);
    buffer->bytesused = modes[mode].width * modes[mode].height * 2;
    for (unsigned at = 0; at < buffer->bytesused; at++) data[at] = at % 2 ? 128 : 180;
    if (modes[mode].format == V4L2_PIX_FMT_MJPEG) {
        int file = openat(AT_FDCWD, getenv("JPEG"), O_RDONLY);
        buffer->bytesused = read(file, data, sizeof data);
        close(file);
    }
    return pwrite(device, data, buffer->bytesused, buffer->index * BUFFER_BYTES) < 0 ? -1 : 0;
}

static int answer(int device, unsigned request, void *argument) {
    struct v4l2_fmtdesc *description = argument;
    struct v4l2_frmsizeenum *size = argument;
    struct v4l2_frmivalenum *interval = argument;
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_captureparm *timing = &((struct v4l2_streamparm *)argument)->parm.capture;
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT: *(int *)argument = 0; return 0;
    case VIDIOC_ENUMINPUT: case VIDIOC_STREAMOFF: return 0;
    case VIDIOC_ENUM_FMT:
        if (description->index > 1 || description->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return fail(EINVAL);
        description->pixelformat = modes[2 * description->index].format;
        return 0;
    case VIDIOC_ENUM_FRAMESIZES:
        if (size->index > 1) return fail(EINVAL);
        size->type = V4L2_FRMSIZE_TYPE_DISCRETE;
        size->discrete = (struct v4l2_frmsize_discrete){modes[size->index].width, modes[size->index].height};
        return 0;
    case VIDIOC_ENUM_FRAMEINTERVALS:
        for (int each = 0; each < MODES && interval->index < 2; each++)
            if (modes[each].format == interval->pixel_format && modes[each].height == interval->height) {
                interval->type = V4L2_FRMIVAL_TYPE_DISCRETE;
                interval->discrete = (struct v4l2_fract){1, modes[each].rates[interval->index]};
                return 0;
            }
        return fail(EINVAL);
    case VIDIOC_S_FMT:  // As a driver does, it takes the nearest mode.
        mode = 2 * (format->pixelformat == V4L2_PIX_FMT_MJPEG) + (format->width > 960);
        rate = modes[mode].rates[0];
        // fall through
    case VIDIOC_G_FMT:
        *format = (struct v4l2_pix_format){modes[mode].width, modes[mode].height, modes[mode].format, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_S_PARM:
        rate = timing->timeperframe.denominator / timing->timeperframe.numerator;
        // fall through
    case VIDIOC_G_PARM:
        timing->capability = V4L2_CAP_TIMEPERFRAME;
        timing->timeperframe = (struct v4l2_fract){1, rate};
        return 0;
    case VIDIOC_REQBUFS: ((struct v4l2_requestbuffers *)argument)->count = BUFFERS; return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_QBUF: __atomic_fetch_or(&queued, 1u << buffer->index, __ATOMIC_SEQ_CST); return 0;
    case VIDIOC_DQBUF: return fill(device, buffer);
    case VIDIOC_STREAMON:
        dprintf(1, "%.4s %ux%u %u\n", (char *)&modes[mode].format, modes[mode].width, modes[mode].height, rate);
        return 0;
    }
    return fail(ENOTTY);
}

int ioctl(int descriptor, unsigned long request, void *argument) {
    struct stat status;
    if (inode && !fstat(descriptor, &status) && status.st_ino == inode) return answer(descriptor, request, argument);
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(descriptor, request, argument);
}
