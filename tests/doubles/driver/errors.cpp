// The names and descriptions of the errors that the driver's double returns.
#include <cuda.h>

namespace {

struct Error {
  CUresult code;
  const char *name;
  const char *description;
};

constexpr Error ERRORS[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
};

CUresult look_up(CUresult code, const char *Error::*field, const char **text) {
  for (const Error &error : ERRORS) {
    if (error.code == code) {
      *text = error.*field;
      return CUDA_SUCCESS;
    }
  }
  *text = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char **name) { return look_up(code, &Error::name, name); }

CUresult cuGetErrorString(CUresult code, const char **text) {
  return look_up(code, &Error::description, text);
}
