// The build script defines EMULATOR_HEADER and KERNEL_CACHE.
#include "compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <sstream>

#include "driver/fault.h"
#include "driver/options.h"

namespace doubles {
namespace {

// Held by whoever is compiling a text, so that the others wait for the result. A kill releases it.
class FileLock {
 public:
  explicit FileLock(const std::string &path) : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    while (flock(file_, LOCK_EX) != 0) {
      if (errno != EINTR) refuse("cannot lock %s", path.c_str());
    }
  }
  FileLock(const FileLock &) = delete;
  ~FileLock() { close(file_); }

 private:
  int file_;
};

std::string read_file(const std::string &path) {
  std::ifstream file(path);
  if (!file) refuse("cannot read %s", path.c_str());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

// Whether the command succeeds. All that it prints goes to the file `log`.
bool run(std::vector<std::string> command, const std::string &log) {
  std::vector<char *> words;
  for (std::string &word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child;
  int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) refuse("cannot start %s", words[0]);
  int status;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) refuse("cannot wait for %s", words[0]);
  }
  return status == 0;
}

// All but the files to read and write.
std::vector<std::string> compiler_command(const std::vector<std::string> &definitions) {
  std::vector<std::string> command = {"c++", "-std=c++17", "-O2", "-march=native", "-shared", "-fPIC"};
  command.insert(command.end(), {"-include", EMULATOR_HEADER});
  // Kernels read one buffer as several types.
  command.push_back("-fno-strict-aliasing");
  // A fortified longjmp refuses to go from one fibre's stack to another's.
  command.push_back("-U_FORTIFY_SOURCE");
  // ../driver/alignment.cpp reports what these find.
  if (options().checks_alignment) {
    command.insert(command.end(), {"-fsanitize=alignment", "-fno-sanitize-recover=alignment"});
  }
  command.insert(command.end(), definitions.begin(), definitions.end());
  return command;
}

// The path, less its extension, of the files for one compilation.
std::string cache_stem(const std::vector<std::string> &command, std::string texts) {
  for (const std::string &word : command) texts += '\0' + word;
  return KERNEL_CACHE "/" + std::to_string(std::hash<std::string>()(texts));
}

}  // namespace

Compiled compile_for_host(const std::string &source, const std::vector<std::string> &definitions) {
  std::vector<std::string> command = compiler_command(definitions);
  std::string stem = cache_stem(command, read_file(EMULATOR_HEADER) + '\0' + source);
  std::string object = stem + ".so";
  FileLock lock(stem + ".lock");
  if (access(object.c_str(), R_OK) == 0) return {object, ""};

  // The compiler of a process that was killed may still be writing its own output.
  std::string unfinished = stem + "." + std::to_string(getpid());
  std::ofstream(stem + ".cu") << source;
  command.insert(command.end(), {"-x", "c++", stem + ".cu", "-o", unfinished});
  if (!run(command, stem + ".log")) return {"", read_file(stem + ".log")};
  if (std::rename(unfinished.c_str(), object.c_str()) != 0) refuse("cannot write %s", object.c_str());
  return {object, read_file(stem + ".log")};
}

}  // namespace doubles
