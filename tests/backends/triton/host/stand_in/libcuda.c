/* Stands in for NVIDIA's driver. It runs nothing, and tells an observer what it is asked to do. */
#include <stdint.h>
#include <string.h>

#include "cuda.h"

/* Returns the call's status. */
typedef int (*Observer)(const char *call, const void *first, const void *second, const void *third);
static Observer observer;
static uintptr_t handles = 0x1000;

void observe(Observer next) { observer = next; }

static CUresult tell(const char *call, const void *first, const void *second, const void *third) {
  return observer ? observer(call, first, second, third) : CUDA_SUCCESS;
}

static CUresult fresh(void *handle) {
  *(uintptr_t *)handle = ++handles;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
          : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                                : "operation not supported";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 227 << 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
  default: *value = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  memcpy(value, &pointer, sizeof pointer);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **values, void **extra) {
  return tell("launch", config, f, values);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  fresh(module);
  return tell("load", 0, 0, 0);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return tell("begin_capture", stream, (void *)mode, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  fresh(graph);
  return tell("end_capture", stream, *graph, 0);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
  CUresult status = tell("instantiate", graph, 0, 0);
  if (status == CUDA_SUCCESS) *made = (CUgraphExec)graph;
  return status;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { return tell("replay", graph, stream, 0); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return tell("destroy", graph, 0, 0); }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return fresh(stream); }
CUresult cuModuleGetFunction(CUfunction *f, CUmodule module, const char *name) { return fresh(f); }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = (CUcontext)1, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return tell("set_context", context, 0, 0); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) { return cuCtxGetCurrent(context); }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int number) { return *device = number, CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute name, int value) { return CUDA_SUCCESS; }
CUresult cuFuncSetCacheConfig(CUfunction f, CUfunc_cache config) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return CUDA_SUCCESS; }
CUresult cuModuleUnload(CUmodule module) { return CUDA_SUCCESS; }
CUresult cuStreamDestroy(CUstream stream) { return CUDA_SUCCESS; }

/* Triton links against these, and has no cause to call them. */
CUresult cuCtxGetLimit(size_t *value, CUlimit limit) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *is) { return CUDA_ERROR_NOT_SUPPORTED; }
