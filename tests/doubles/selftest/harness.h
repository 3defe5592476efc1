// Runs each case in a process of its own, since the doubles abort at a mistake.
#pragma once

#include <sys/types.h>

#include <functional>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

using Body = std::function<void()>;

// Ends the process with a failure unless the condition holds.
void check(bool holds, const char *text, const char *file, int line);

// The body must finish without a word from the doubles.
void accepts(const char *name, const Body &body);
// The body must be aborted by a line of the doubles' that holds `fault`.
void refuses(const char *fault, const Body &body);

// Runs the body in a child that does not outlive this process. This one must not have used CUDA yet.
pid_t spawn(const Body &body);
// The child's status, as waitpid gives it.
int wait_for(pid_t child);

void test_memory();
void test_streams();
void test_kernels();
void test_products();
void test_nccl();
void test_trace();
