/* A stand-in for a USB camera at /dev/video91, to be loaded with LD_PRELOAD.
 *
 * It answers the ioctls that FFmpeg makes, and is steered through the folder $FAKE_CAMERA:
 *   format    the four letters of the one pixel format that it offers
 *   frame     the bytes of each frame; it blocks like a stalled driver while this is missing
 *   damaged   if there, every other frame is flagged as damaged, the first among them
 *   device    holds its buffers, so that unmapping them is real; missing when it is unplugged
 *   log       gets a line for each size, rate and start that it is asked for
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUFFERS 8
#define LENGTH (4 << 20)
#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, name))

static int camera = -1;
static volatile int is_streaming, is_queued[BUFFERS];
static unsigned sequence;

static const char *file(const char *name) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_CAMERA"), name);
    return path;
}

static int is_camera(const char *path) { return !strcmp(path, "/dev/video91"); }
static int exists(const char *name) { return !access(file(name), F_OK); }
static int fail(int number) { return errno = number, -1; }

static int read_file(const char *name, void *bytes, int room) {
    FILE *stream = fopen(file(name), "r");
    if (!stream) return -1;
    int count = fread(bytes, 1, room, stream);
    return fclose(stream), count;
}

static int note(const char *what, int first, int second) {
    FILE *log = fopen(file("log"), "a");
    fprintf(log, "%s %d %d\n", what, first, second);
    return fclose(log);
}

static int dequeue(struct v4l2_buffer *buffer) {
    static char frame[LENGTH];
    int size, index = 0;
    do {
        usleep(20000);
        if (!exists("device")) return fail(ENODEV);
        if (!is_streaming) return fail(EINVAL);
    } while ((size = read_file("frame", frame, LENGTH)) < 0);
    while (index < BUFFERS - 1 && !is_queued[index]) index++;
    is_queued[index] = 0;
    if (pwrite(camera, frame, size, (off_t)index * LENGTH) < 0) return -1;
    buffer->index = index, buffer->bytesused = size;
    buffer->flags = exists("damaged") && sequence % 2 == 0 ? V4L2_BUF_FLAG_ERROR : 0;
    sequence++;
    buffer->timestamp = (struct timeval){sequence / 50, sequence % 50 * 20000};
    return 0;
}

static int answer(unsigned request, void *argument) {
    struct v4l2_buffer *buffer = argument;
    struct v4l2_pix_format *picture = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_captureparm *timing = &((struct v4l2_streamparm *)argument)->parm.capture;
    switch (request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities =
            V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT: return *(int *)argument = 0;
    case VIDIOC_ENUMINPUT: return 0;
    case VIDIOC_S_FMT:
        note("size", picture->width, picture->height); /* and on: a driver takes what it has */
    case VIDIOC_G_FMT:
        read_file("format", &picture->pixelformat, 4);
        picture->width = 64, picture->height = 48, picture->field = V4L2_FIELD_NONE;
        return 0;
    case VIDIOC_G_PARM:
        timing->capability = V4L2_CAP_TIMEPERFRAME;
        timing->timeperframe = (struct v4l2_fract){1, 50};
        return 0;
    case VIDIOC_S_PARM:
        return note("rate", timing->timeperframe.denominator, timing->timeperframe.numerator);
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return ftruncate(camera, BUFFERS * LENGTH);
    case VIDIOC_QUERYBUF:
        buffer->length = LENGTH, buffer->m.offset = buffer->index * LENGTH;
        return 0;
    case VIDIOC_QBUF: return is_queued[buffer->index] = 1, 0;
    case VIDIOC_DQBUF: return dequeue(buffer);
    case VIDIOC_STREAMON: return is_streaming = 1, sequence = 0, note("start", 0, 0);
    case VIDIOC_STREAMOFF: return is_streaming = 0;
    default: return fail(ENOTTY);
    }
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (descriptor == camera && _IOC_TYPE(request) == 'V') return answer(request, argument);
    return REAL("ioctl")(descriptor, request, argument);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (is_camera(path)) return camera = REAL("open64")(file("device"), flags);
    return REAL("open64")(path, flags, mode);
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));

int stat64(const char *path, struct stat64 *facts) {
    return REAL("stat64")(is_camera(path) ? file("device") : path, facts);
}
