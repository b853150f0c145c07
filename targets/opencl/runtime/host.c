/* The host of an exported program: it builds the kernels, and launches them as tables say.
 * Whatever depends on run-time sizes is a place in `values`, which starts with each array's bytes. */
#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int setenv(const char *, const char *, int); /* which strict C hides */

#define TC_TRY(call) do { const cl_int tc_error = (call); if (tc_error) return tc_error; } while (0)
#define TC_MOST_DEVICES 64

typedef struct {
    enum { TC_ARRAY, TC_CONSTANT, TC_VALUE, TC_WORKSPACE, TC_STATUS } kind;
    int which;
} tc_argument;

/* An array that a kernel with too many parameters finds in the workspace instead. */
typedef struct {
    tc_argument array;
    int offset, bytes, is_written;
} tc_copy;

typedef struct {
    const char *name;
    int groups[3];
    size_t items[3];
    int when; /* it runs unless this value is negative */
    int argument_count;
    const tc_argument *arguments;
    int copy_count;
    const tc_copy *copies;
} tc_launch;

typedef struct {
    size_t offset, bytes; /* among the weights */
} tc_constant;

typedef struct {
    const char *source;
    int inputs, arrays, launch_count, constant_count, workspace_count;
    const tc_launch *launches;
    const tc_constant *constants;
    const int *workspaces; /* it needs as many bytes as the largest of these values */
    const int *statuses; /* the library's, for each that the kernels report; null if they check nothing */
} tc_program;

typedef struct {
    cl_command_queue queue;
    cl_context context;
    cl_device_id id;
    pthread_mutex_t lock;
} tc_device;

/* OpenCL has no empty buffers. A null one stands for them, and is never followed. */
typedef struct {
    cl_mem memory;
    size_t bytes;
} tc_buffer;

typedef struct {
    cl_program program;
    cl_kernel *kernels;
    tc_buffer *arrays, *constants, workspace, status;
} tc_built;

static const char *tc_opencl_error(int error) {
    switch (error) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE: return "the OpenCL device has too little memory";
    case CL_OUT_OF_RESOURCES: return "the OpenCL device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "the host has too little memory";
    case CL_BUILD_PROGRAM_FAILURE: return "the OpenCL compiler failed, and its log is on stderr";
    case CL_INVALID_QUEUE_PROPERTIES: return "the OpenCL queue must run its commands in order";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE: return "the OpenCL device allows too few work-items; export for this device";
    default: return "OpenCL failed, and the status is its error code";
    }
}

/* The first device with `wanted` in its name. Failing that, if any will do, a GPU or else the first. */
static cl_device_id tc_find_device(const char *wanted, int will_any_do) {
    cl_platform_id platforms[TC_MOST_DEVICES];
    cl_device_id first = 0, gpu = 0;
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(TC_MOST_DEVICES, platforms, &platform_count)) return 0;
    for (cl_uint platform = 0; platform < platform_count && platform < TC_MOST_DEVICES; platform++) {
        cl_device_id devices[TC_MOST_DEVICES];
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, TC_MOST_DEVICES, devices, &count)) continue;
        for (cl_uint i = 0; i < count && i < TC_MOST_DEVICES; i++) {
            char name[1024] = "";
            cl_device_type type = 0;
            clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name - 1, name, 0);
            clGetDeviceInfo(devices[i], CL_DEVICE_TYPE, sizeof type, &type, 0);
            if (strstr(name, wanted)) return devices[i];
            if (!first) first = devices[i];
            if (!gpu && (type & CL_DEVICE_TYPE_GPU)) gpu = devices[i];
        }
    }
    return !will_any_do ? 0 : gpu ? gpu : first;
}

static cl_int tc_new_queue(cl_device_id id, cl_command_queue *queue) {
    cl_int error;
    cl_context context = clCreateContext(0, 1, &id, 0, 0, &error);
    if (error) return error;
    *queue = clCreateCommandQueue(context, id, 0, &error);
    clReleaseContext(context); /* the queue keeps it */
    return error;
}

static cl_int tc_attach(tc_device *device, cl_command_queue queue) {
    cl_command_queue_properties properties;
    TC_TRY(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, 0));
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) return CL_INVALID_QUEUE_PROPERTIES;
    TC_TRY(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof device->context, &device->context, 0));
    TC_TRY(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device->id, &device->id, 0));
    TC_TRY(clRetainCommandQueue(device->queue = queue));
    pthread_mutex_init(&device->lock, 0);
    return CL_SUCCESS;
}

static void tc_detach(tc_device *device) {
    clReleaseCommandQueue(device->queue);
    pthread_mutex_destroy(&device->lock);
}

static void tc_free_buffer(tc_buffer *buffer) {
    if (buffer->memory) clReleaseMemObject(buffer->memory);
    *buffer = (tc_buffer){0, 0};
}

/* Buffers only grow. */
static cl_int tc_reserve(const tc_device *device, tc_buffer *buffer, size_t bytes) {
    cl_int error = CL_SUCCESS;
    if (bytes > buffer->bytes) {
        tc_free_buffer(buffer);
        buffer->memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, 0, &error);
        buffer->bytes = error ? 0 : bytes;
    }
    return error;
}

static cl_int tc_upload(const tc_device *device, tc_buffer *buffer, const void *data, size_t bytes) {
    TC_TRY(tc_reserve(device, buffer, bytes));
    return bytes ? clEnqueueWriteBuffer(device->queue, buffer->memory, CL_FALSE, 0, bytes, data, 0, 0, 0) : CL_SUCCESS;
}

static cl_int tc_download(const tc_device *device, const tc_buffer *buffer, void *data, size_t bytes) {
    return bytes ? clEnqueueReadBuffer(device->queue, buffer->memory, CL_FALSE, 0, bytes, data, 0, 0, 0) : CL_SUCCESS;
}

static cl_int tc_compile(const tc_device *device, cl_program program) {
    cl_device_fp_config floats;
    TC_TRY(clGetDeviceInfo(device->id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, 0));
    const char *options = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
        ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
    /* PoCL 7.2 otherwise puts barriers into every loop, and then miscompiles some. */
    setenv("POCL_FORCE_PARALLEL_OUTER_LOOP", "0", 0);
    const cl_int error = clBuildProgram(program, 1, &device->id, options, 0, 0);
    size_t length = 0;
    if (error && !clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, 0, &length)) {
        char *text = calloc(length + 1, 1);
        if (text && !clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, length, text, 0))
            fputs(text, stderr);
        free(text);
    }
    return error;
}

/* `built` starts as zeros, and needs tc_release even if this fails. */
static cl_int tc_build(const tc_device *device, const tc_program *program, const unsigned char *weights, tc_built *built) {
    cl_int error;
    const char *source = program->source;
    built->kernels = calloc((size_t)program->launch_count + 1, sizeof *built->kernels);
    built->arrays = calloc((size_t)(program->arrays + program->constant_count), sizeof *built->arrays);
    if (!built->kernels || !built->arrays) return CL_OUT_OF_HOST_MEMORY;
    built->constants = built->arrays + program->arrays;
    built->program = clCreateProgramWithSource(device->context, 1, &source, 0, &error);
    if (error) return error;
    TC_TRY(tc_compile(device, built->program));
    for (int i = 0; i < program->launch_count; i++) {
        const size_t *items = program->launches[i].items;
        size_t most;
        built->kernels[i] = clCreateKernel(built->program, program->launches[i].name, &error);
        if (error) return error;
        TC_TRY(clGetKernelWorkGroupInfo(built->kernels[i], device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, 0));
        if (items[0] * items[1] * items[2] > most) return CL_INVALID_WORK_GROUP_SIZE;
    }
    for (int i = 0; i < program->constant_count; i++)
        TC_TRY(tc_upload(device, &built->constants[i], weights + program->constants[i].offset, program->constants[i].bytes));
    return clFinish(device->queue);
}

static void tc_release(const tc_program *program, tc_built *built) {
    for (int i = 0; built->kernels && i < program->launch_count; i++)
        if (built->kernels[i]) clReleaseKernel(built->kernels[i]);
    for (int i = 0; built->arrays && i < program->arrays + program->constant_count; i++) tc_free_buffer(&built->arrays[i]);
    tc_free_buffer(&built->workspace);
    tc_free_buffer(&built->status);
    if (built->program) clReleaseProgram(built->program);
    free(built->kernels);
    free(built->arrays);
}

static const cl_mem *tc_memory_of(const tc_built *built, tc_argument argument) {
    switch (argument.kind) {
    case TC_ARRAY: return &built->arrays[argument.which].memory;
    case TC_CONSTANT: return &built->constants[argument.which].memory;
    case TC_STATUS: return &built->status.memory;
    default: return &built->workspace.memory;
    }
}

static cl_int tc_copy_arrays(const tc_device *device, const tc_launch *launch, const tc_built *built,
        const int64_t *values, int is_after) {
    for (int i = 0; i < launch->copy_count; i++) {
        const tc_copy *copy = &launch->copies[i];
        const size_t offset = (size_t)values[copy->offset], bytes = (size_t)values[copy->bytes];
        cl_mem array = *tc_memory_of(built, copy->array), workspace = built->workspace.memory;
        if (bytes && !is_after) TC_TRY(clEnqueueCopyBuffer(device->queue, array, workspace, 0, offset, bytes, 0, 0, 0));
        if (bytes && is_after && copy->is_written)
            TC_TRY(clEnqueueCopyBuffer(device->queue, workspace, array, offset, 0, bytes, 0, 0, 0));
    }
    return CL_SUCCESS;
}

static cl_int tc_start(const tc_device *device, const tc_launch *launch, cl_kernel kernel, const tc_built *built,
        const int64_t *values) {
    size_t work_items[3];
    if (values[launch->when] < 0) return CL_SUCCESS;
    for (int axis = 0; axis < 3; axis++) {
        if (values[launch->groups[axis]] <= 0) return CL_SUCCESS;
        work_items[axis] = (size_t)values[launch->groups[axis]] * launch->items[axis];
    }
    for (int i = 0; i < launch->argument_count; i++) {
        const tc_argument argument = launch->arguments[i];
        if (argument.kind == TC_VALUE) TC_TRY(clSetKernelArg(kernel, (cl_uint)i, sizeof *values, &values[argument.which]));
        else TC_TRY(clSetKernelArg(kernel, (cl_uint)i, sizeof(cl_mem), tc_memory_of(built, argument)));
    }
    TC_TRY(tc_copy_arrays(device, launch, built, values, 0));
    TC_TRY(clEnqueueNDRangeKernel(device->queue, kernel, 3, 0, work_items, launch->items, 0, 0, 0));
    return tc_copy_arrays(device, launch, built, values, 1);
}

static cl_int tc_enqueue(const tc_device *device, const tc_program *program, tc_built *built, void *const *arrays,
        const int64_t *values, cl_int *reported) {
    static const cl_int none = 0;
    const size_t status_bytes = program->statuses ? sizeof none : 0;
    int64_t workspace = 0;
    for (int i = 0; i < program->workspace_count; i++)
        if (values[program->workspaces[i]] > workspace) workspace = values[program->workspaces[i]];
    if ((uint64_t)workspace > SIZE_MAX / 2) return CL_INVALID_BUFFER_SIZE;
    TC_TRY(tc_reserve(device, &built->workspace, (size_t)workspace));
    TC_TRY(tc_upload(device, &built->status, &none, status_bytes));
    for (int i = 0; i < program->arrays; i++) {
        if (i < program->inputs) TC_TRY(tc_upload(device, &built->arrays[i], arrays[i], (size_t)values[i]));
        else TC_TRY(tc_reserve(device, &built->arrays[i], (size_t)values[i]));
    }
    for (int i = 0; i < program->launch_count; i++)
        TC_TRY(tc_start(device, &program->launches[i], built->kernels[i], built, values));
    for (int i = program->inputs; i < program->arrays; i++)
        TC_TRY(tc_download(device, &built->arrays[i], arrays[i], (size_t)values[i]));
    return tc_download(device, &built->status, reported, status_bytes);
}

static int tc_run(tc_device *device, const tc_program *program, tc_built *built, void *const *arrays, const int64_t *values) {
    cl_int reported = 0;
    pthread_mutex_lock(&device->lock);
    const cl_int error = tc_enqueue(device, program, built, arrays, values, &reported);
    const cl_int late_error = clFinish(device->queue); /* after an error too: copies may be using the arrays */
    pthread_mutex_unlock(&device->lock);
    return error ? error : late_error ? late_error : reported ? program->statuses[reported] : 0;
}
