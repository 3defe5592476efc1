// What CUDA gives a kernel, for a C++ compiler on the host. Test code: it is put in front of the kernels' text.
//
// Each thread of a block is a fibre that runs until it ends or waits at a barrier or a shuffle. Blocks and threads
// are scheduled in a shuffled order, and shared memory starts as NaN, so that a missing barrier gives a wrong result.

#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#endif
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <mutex>
#include <utility>

struct Dimensions {
  unsigned x;
};
static Dimensions threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned MAX_THREADS = 256;
constexpr unsigned WARP = 32;
constexpr unsigned STACK_BYTES = 64 << 10;
constexpr unsigned SHARED_BYTES = 48 << 10;

struct Kernel {
  const char *name;
  const char *signature;
  void (*run_thread)(void **parameters);
  const Kernel *next;
};

struct Fibre {
  jmp_buf registers;
  bool has_started;
  alignas(16) char stack[STACK_BYTES];
};

struct FibreList {
  Fibre *fibres[MAX_THREADS];
  unsigned count;

  void push(Fibre *fibre) { fibres[count++] = fibre; }
};

// The block that is running.
struct Block {
  const Kernel *kernel;
  void **parameters;
  unsigned unstarted[MAX_THREADS];
  unsigned unstarted_count;
  unsigned finished_count;
  unsigned fibres_used;
  Fibre *current;
  FibreList ready;
  // Those whose threads have ended.
  FibreList idle;
  FibreList at_barrier;
  FibreList at_shuffle[MAX_THREADS / WARP];
  // Two sets, since a fast thread may offer its next value while a slow one still reads the last.
  float offered[2][MAX_THREADS];
  unsigned shuffles_done[MAX_THREADS / WARP];
  bool has_shared_memory;
  alignas(16) char shared_memory[SHARED_BYTES];
};

const Kernel *kernels;
Block block;
Fibre fibres[MAX_THREADS];
jmp_buf launcher;
std::mutex one_launch_at_a_time;
unsigned long long random_state;

unsigned random_below(unsigned bound) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * bound >> 32;
}

void run_fibre();

[[noreturn]] void enter(Fibre *fibre) {
  block.current = fibre;
  if (fibre->has_started) _longjmp(fibre->registers, 1);
  // Only the first entry uses a context, since switching contexts makes a system call.
  fibre->has_started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre->stack;
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_fibre, 0);
  setcontext(&context);
  __builtin_unreachable();
}

// Threads that can go on come before new ones, so that one warp runs as far ahead of the others as it may.
[[noreturn]] void enter_next() {
  FibreList &ready = block.ready;
  if (ready.count > 0) {
    std::swap(ready.fibres[random_below(ready.count)], ready.fibres[ready.count - 1]);
    enter(ready.fibres[--ready.count]);
  }
  if (block.unstarted_count == 0) _longjmp(launcher, 1);
  if (block.idle.count > 0) enter(block.idle.fibres[--block.idle.count]);
  enter(&fibres[block.fibres_used++]);
}

__attribute__((noinline)) void yield() {
  if (!_setjmp(block.current->registers)) enter_next();
}

// A thread that never waits leaves its fibre to the next, so most kernels need no switch at all.
void run_fibre() {
  while (true) {
    while (block.unstarted_count > 0 && block.ready.count == 0) {
      threadIdx.x = block.unstarted[--block.unstarted_count];
      block.kernel->run_thread(block.parameters);
      block.finished_count++;
    }
    block.idle.push(block.current);
    yield();
  }
}

// Returns when `expected` threads have come. The last of them counts the meeting in `meetings`.
void meet(FibreList &waiting, unsigned expected, unsigned *meetings) {
  unsigned thread = threadIdx.x;
  waiting.push(block.current);
  if (waiting.count == expected) {
    while (waiting.count > 0) block.ready.push(waiting.fibres[--waiting.count]);
    if (meetings) ++*meetings;
  }
  yield();
  threadIdx.x = thread;
}

// False if some threads wait for others that have ended or wait elsewhere.
__attribute__((noinline)) bool run_block() {
  for (unsigned thread = 0; thread < blockDim.x; thread++) {
    unsigned other = random_below(thread + 1);
    block.unstarted[thread] = block.unstarted[other];
    block.unstarted[other] = thread;
  }
  block.unstarted_count = blockDim.x;
  block.finished_count = 0;
  block.fibres_used = 0;
  block.idle.count = 0;
  block.has_shared_memory = false;
  if (!_setjmp(launcher)) enter_next();
  return block.finished_count == blockDim.x;
}

void abandon_block() {
  for (Fibre &fibre : fibres) fibre.has_started = false;
  for (FibreList &waiting : block.at_shuffle) waiting.count = 0;
  block.at_barrier.count = 0;
}

// A kernel declares its shared memory once.
template <class Type>
Type &shared() {
  static_assert(sizeof(Type) <= SHARED_BYTES, "a block has 48 KiB of shared memory");
  if (!block.has_shared_memory) memset(block.shared_memory, 0xff, sizeof(Type));
  block.has_shared_memory = true;
  return *reinterpret_cast<Type *>(block.shared_memory);
}

// A parameter's letter in a signature.
template <class Type> constexpr char letter = '?';
template <class Type> constexpr char letter<const Type *> = 'r';
template <class Type> constexpr char letter<Type *> = 'w';
template <> constexpr char letter<unsigned> = 'u';
template <> constexpr char letter<float> = 'f';

template <auto function>
struct Entry;

template <class... Types, void (*function)(Types...)>
struct Entry<function> {
  static constexpr char signature[] = {letter<Types>..., 0};
  Kernel kernel;

  template <size_t... index>
  static void call(void **parameters, std::index_sequence<index...>) {
    function(*static_cast<Types *>(parameters[index])...);
  }

  static void run_thread(void **parameters) { call(parameters, std::index_sequence_for<Types...>()); }

  explicit Entry(const char *name) : kernel{name, signature, run_thread, kernels} { kernels = &kernel; }
};

const Kernel *find(const char *name) {
  const Kernel *kernel = kernels;
  while (kernel && strcmp(kernel->name, name) != 0) kernel = kernel->next;
  return kernel;
}

}  // namespace
}  // namespace emulator

// A letter for each parameter: r and w for pointers to constants and to variables, u for u32 and f for float.
extern "C" const char *kernel_signature(const char *name) {
  const emulator::Kernel *kernel = emulator::find(name);
  return kernel ? kernel->signature : nullptr;
}

// Runs the whole grid, and returns null or what went wrong.
extern "C" const char *kernel_launch(const char *name, const unsigned grid[3], const unsigned threads[3], void **parameters) {
  using namespace emulator;
  std::lock_guard<std::mutex> lock(one_launch_at_a_time);
  block.kernel = find(name);
  block.parameters = parameters;
  if (!block.kernel) return "there is no such kernel";
  if (grid[1] * grid[2] * threads[1] * threads[2] != 1) return "grids and blocks have one dimension";
  if (threads[0] > MAX_THREADS || threads[0] % WARP != 0) return "a block is one to eight whole warps";
  gridDim.x = grid[0];
  blockDim.x = threads[0];
  unsigned first_block = random_below(gridDim.x);
  for (unsigned left = gridDim.x; left > 0; left--) {
    blockIdx.x = (first_block + left) % gridDim.x;
    if (!run_block()) {
      abandon_block();
      return "some threads wait at a barrier or a shuffle that others never reach";
    }
  }
  return nullptr;
}

static inline void __syncthreads() { emulator::meet(emulator::block.at_barrier, blockDim.x, nullptr); }

static inline float __shfl_xor_sync(unsigned, float value, unsigned lane_mask) {
  using namespace emulator;
  unsigned warp = threadIdx.x / WARP;
  float *offered = block.offered[block.shuffles_done[warp] % 2];
  offered[threadIdx.x] = value;
  meet(block.at_shuffle[warp], WARP, &block.shuffles_done[warp]);
  return offered[threadIdx.x ^ lane_mask];
}

static inline float __uint_as_float(unsigned bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline unsigned __float_as_uint(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }

#define rsqrtf(x) (1.0f / sqrtf(x))
#define sinpif(x) ((float)sin(M_PI * (x)))
#define cospif(x) ((float)cos(M_PI * (x)))
#define FUNCTION static inline
#define METHOD inline
#define UNROLL
#define UNROLL_4
#define SHARED(Type, name) Type &name = emulator::shared<Type>()
#define KERNEL(name, ...)                           \
  static void name(__VA_ARGS__);                    \
  static emulator::Entry<name> name##_entry(#name); \
  static void name(__VA_ARGS__)
