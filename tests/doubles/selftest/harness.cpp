#include "harness.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

// A case that hangs is ended after this long.
constexpr unsigned PATIENCE_SECONDS = 120;

int cases = 0;
int failures = 0;

struct Outcome {
  int status;
  std::string errors;
};

Outcome run(const Body &body) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  pid_t child = spawn([&] {
    dup2(ends[1], STDERR_FILENO);
    body();
  });
  close(ends[1]);
  std::string errors;
  char buffer[256];
  for (ssize_t count; (count = read(ends[0], buffer, sizeof buffer)) > 0;) errors.append(buffer, count);
  close(ends[0]);
  return {wait_for(child), errors};
}

void report(const char *name, bool has_passed, const Outcome &outcome) {
  ++cases;
  if (has_passed) return;
  ++failures;
  std::fprintf(stderr, "FAILED: %s (status %#x)\n%s", name, outcome.status, outcome.errors.c_str());
}

}  // namespace

void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: %s does not hold\n", file, line, text);
  _exit(1);
}

pid_t spawn(const Body &body) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Many cases abort, and none should leave a core dump.
  prctl(PR_SET_DUMPABLE, 0);
  alarm(PATIENCE_SECONDS);
  body();
  _exit(0);
}

int wait_for(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

void accepts(const char *name, const Body &body) {
  Outcome outcome = run(body);
  report(name, outcome.status == 0 && outcome.errors.empty(), outcome);
}

void refuses(const char *fault, const Body &body) {
  Outcome outcome = run(body);
  bool has_aborted = WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT;
  bool is_from_doubles = outcome.errors.rfind("CUDA double: ", 0) == 0;
  bool names_fault = outcome.errors.find(fault) != std::string::npos;
  report(fault, has_aborted && is_from_doubles && names_fault, outcome);
}

int main() {
  test_memory();
  test_streams();
  test_kernels();
  test_products();
  test_nccl();
  test_trace();
  std::printf("the CUDA doubles pass %d of %d cases\n", cases - failures, cases);
  return failures == 0 ? 0 : 1;
}
