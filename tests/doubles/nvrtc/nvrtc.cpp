// NVRTC's entry points.
#include <cuda.h>
#include <nvrtc.h>

#include <cstring>

#include "compiler.h"
#include "driver/fault.h"
#include "driver/options.h"
#include "driver/ptx.h"

using namespace doubles;

struct _nvrtcProgram {
  std::string source;
  Compiled compiled;
};

namespace {

std::string ptx_of(const char *call, nvrtcProgram program) {
  if (program->compiled.object.empty()) refuse("%s: the program has not been compiled", call);
  return std::string(PTX_PREFIX) + program->compiled.object;
}

}  // namespace

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = CUDA_VERSION / 1000;
  *minor = CUDA_VERSION % 1000 / 10;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int headers,
                               const char *const *, const char *const *) {
  if (headers != 0) refuse("%s: headers are not implemented", __func__);
  *program = new _nvrtcProgram{source, {}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

// Of the flags, only definitions mean anything on the host.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *flags) {
  if (options().plant == Plant::NvrtcFails) {
    program->compiled.log = "error: a planted failure";
    return NVRTC_ERROR_COMPILATION;
  }
  std::vector<std::string> definitions;
  for (int index = 0; index < count; ++index) {
    if (std::strncmp(flags[index], "-D", 2) == 0) definitions.push_back(flags[index]);
  }
  program->compiled = compile_for_host(program->source, definitions);
  return program->compiled.object.empty() ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  *size = program->compiled.log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  std::strcpy(log, program->compiled.log.c_str());
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
  *size = ptx_of(__func__, program).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
  std::strcpy(ptx, ptx_of(__func__, program).c_str());
  return NVRTC_SUCCESS;
}
