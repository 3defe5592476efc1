// Modules and launches. A module is a shared object that runs its kernels on the host.
#include <dlfcn.h>

#include <array>
#include <cstring>
#include <string>

#include "context.h"
#include "fault.h"
#include "options.h"
#include "ptx.h"
#include "stream.h"

using namespace doubles;

using Dimensions = std::array<unsigned, 3>;

// Modules and functions are never deleted, since queued work may outlive them.
struct CUmod_st {
  int device;
  std::atomic<bool> is_unloaded{false};
  // A letter for each parameter: r is a pointer that is only read, w one that may be written, u a 32-bit
  // integer and f a float. Null if there is no such kernel.
  const char *(*signature)(const char *name);
  // Runs the whole grid. Returns null, or what went wrong.
  const char *(*launch)(const char *name, const unsigned grid[3], const unsigned block[3], void **parameters);
};

struct CUfunc_st {
  CUmodule module;
  std::string name;
  std::string signature;
};

namespace {

constexpr Dimensions LARGEST_GRID = {0x7fffffff, 65535, 65535};
constexpr Dimensions LARGEST_BLOCK = {1024, 1024, 64};
constexpr unsigned MOST_THREADS = 1024;

struct Launch {
  CUfunction function;
  Dimensions grid;
  Dimensions block;
  // Each parameter is at the start of its word.
  std::vector<uint64_t> words;

  void operator()() {
    std::vector<void *> parameters;
    for (uint64_t &word : words) parameters.push_back(&word);
    const char *name = function->name.c_str();
    const char *failure = function->module->launch(name, grid.data(), block.data(), parameters.data());
    if (failure) refuse("the kernel %s failed: %s", name, failure);
  }
};

template <typename Function>
void look_up(void *object, const char *name, Function &function) {
  function = reinterpret_cast<Function>(dlsym(object, name));
  if (!function) refuse("cuModuleLoadData: the module does not export %s", name);
}

void require_loaded(const char *call, CUmodule module) {
  require_device(call, "module", module->device);
  if (module->is_unloaded) refuse("%s: the module has been unloaded", call);
}

void check_shape(const char *kernel, const char *what, Dimensions shape, Dimensions largest) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) refuse("%s is launched with an empty %s", kernel, what);
    if (shape[axis] > largest[axis]) {
      refuse("%s is launched with a %s past the limits: %u along axis %zu", kernel, what, shape[axis], axis);
    }
  }
}

void check_shapes(const char *kernel, Dimensions grid, Dimensions block) {
  check_shape(kernel, "grid", grid, LARGEST_GRID);
  check_shape(kernel, "block", block, LARGEST_BLOCK);
  unsigned threads = block[0] * block[1] * block[2];
  if (threads > MOST_THREADS) {
    refuse("%s is launched with a block past the limits: %u threads", kernel, threads);
  }
}

bool is_pointer(char letter) { return letter == 'r' || letter == 'w'; }

std::vector<uint64_t> copy_parameters(const std::string &signature, void **parameters) {
  std::vector<uint64_t> words(signature.size());
  for (size_t index = 0; index < words.size(); ++index) {
    std::memcpy(&words[index], parameters[index], is_pointer(signature[index]) ? 8 : 4);
  }
  return words;
}

std::vector<Access> accesses_of(const Launch &launch) {
  std::vector<Access> accesses;
  for (size_t index = 0; index < launch.words.size(); ++index) {
    char letter = launch.function->signature[index];
    if (!is_pointer(letter) || launch.words[index] == 0) continue;
    accesses.push_back({launch.words[index], 1, letter == 'w' ? Mode::Write : Mode::Read});
  }
  return accesses;
}

void free_first_input(const std::vector<Access> &accesses, CUstream handle) {
  for (const Access &access : accesses) {
    if (access.mode != Mode::Read) continue;
    cuMemFreeAsync(allocation_base("cuLaunchKernel", access.address), handle);
    return;
  }
}

}  // namespace

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  int device = current_device(__func__);
  const char *text = static_cast<const char *>(image);
  if (std::strncmp(text, PTX_PREFIX.data(), PTX_PREFIX.size()) != 0) {
    const char *entry = std::strstr(text, ".entry ");
    std::string first = entry ? std::string(entry, std::strcspn(entry, "(\n")) : "no entry";
    refuse("cuModuleLoadData: a foreign module, which NVRTC did not compile (%s)", first.c_str());
  }
  void *object = dlopen(text + PTX_PREFIX.size(), RTLD_NOW | RTLD_LOCAL);
  if (!object) refuse("cuModuleLoadData: %s", dlerror());
  *module = new CUmod_st;
  (*module)->device = device;
  look_up(object, "kernel_signature", (*module)->signature);
  look_up(object, "kernel_launch", (*module)->launch);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  require_loaded(__func__, module);
  module->is_unloaded = true;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  require_loaded(__func__, module);
  const char *signature = module->signature(name);
  if (!signature) refuse("cuModuleGetFunction: there is no kernel %s", name);
  if (signature[std::strspn(signature, "rwuf")] != '\0') refuse("%s has the signature %s", name, signature);
  *function = new CUfunc_st{module, name, signature};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **parameters, void **extra) {
  Stream &stream = Stream::current(__func__, handle);
  require_loaded(__func__, function->module);
  const char *name = function->name.c_str();
  if (shared_bytes != 0) refuse("%s: dynamic shared memory is not implemented", name);
  if (extra) refuse("%s: parameters in `extra` are not implemented", name);
  Launch launch{function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}};
  check_shapes(name, launch.grid, launch.block);
  launch.words = copy_parameters(function->signature, parameters);
  std::vector<Access> accesses = accesses_of(launch);
  if (options().plant == Plant::EarlyFree) free_first_input(accesses, handle);
  stream.has_computed = true;
  stream.queue({name, std::move(accesses), std::move(launch)});
  return CUDA_SUCCESS;
}
