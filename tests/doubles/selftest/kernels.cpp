// Compiling, loading and launching kernels.
#include <nvrtc.h>

#include <cstdlib>
#include <string>

#include "scaling.h"

namespace {

void assert_does_not_compile(const char *source, const char *complaint) {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source, nullptr, 0, nullptr, nullptr);
  CHECK(nvrtcCompileProgram(program, 0, nullptr) == NVRTC_ERROR_COMPILATION);
  size_t size;
  nvrtcGetProgramLogSize(program, &size);
  std::string log(size, '\0');
  nvrtcGetProgramLog(program, log.data());
  CHECK(log.find(complaint) != std::string::npos);
}

void plant_a_compile_error() {
  setenv("CUDA_DOUBLE_PLANT", "nvrtc-fails", 1);
  assert_does_not_compile("int x = 0;", "planted");
}

void shuffle_within_a_warp() {
  Scaling scaling;
  scaling.kernel = "swap_neighbours";
  scaling.launch(scaling.gpu.compute);
  CHECK(scaling.gpu.get(scaling.target, 2) == Floats({2, 1}));
}

void copy_a_pair_to(size_t offset) {
  Scaling scaling;
  scaling.kernel = "copy_pair";
  scaling.target = scaling.gpu.allocate(16) + offset;
  scaling.launch(scaling.gpu.compute);
  CHECK(scaling.gpu.get(scaling.target, 2) == Floats({1, 2}));
}

void test_launches() {
  refuses_scaling("empty grid", [](Scaling &scaling, Gpu &gpu) {
    scaling.blocks = 0;
    scaling.launch(gpu.compute);
  });
  refuses_scaling("block past the limits", [](Scaling &scaling, Gpu &gpu) {
    scaling.threads = 1025;
    scaling.launch(gpu.compute);
  });
  refuses_scaling("wait_alone failed", [](Scaling &scaling, Gpu &gpu) {
    scaling.kernel = "wait_alone";
    scaling.launch(gpu.compute);
    cuStreamSynchronize(gpu.compute);
  });
  refuses("misaligned address", [] { copy_a_pair_to(4); });
}

void test_modules() {
  refuses_scaling("no kernel shear", [](Scaling &, Gpu &) { load_kernel("shear"); });
  refuses_scaling("(.entry cast_f32)", [](Scaling &, Gpu &) {
    CUmodule module;
    cuModuleLoadData(&module, ".version 9.0\n.visible .entry cast_f32(\n");
  });
}

}  // namespace

void test_kernels() {
  accepts("a compile error is in the log", [] { assert_does_not_compile("int x = absent;", "absent"); });
  accepts("a compile error can be planted", plant_a_compile_error);
  accepts("the threads of a warp exchange values", shuffle_within_a_warp);
  accepts("an aligned pair is copied", [] { copy_a_pair_to(8); });
  test_launches();
  test_modules();
  refuses("cuGraphLaunch is not implemented", [] { cuGraphLaunch(nullptr, nullptr); });
}
