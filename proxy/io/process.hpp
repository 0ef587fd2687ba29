// Child processes and signals.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

struct Launch {
  std::filesystem::path program;         // not searched for
  std::vector<std::string> arguments;    // from argv[0]
  std::vector<std::string> environment;  // NAME=VALUE; nothing else is inherited
  // fds[n] becomes the child's descriptor n, or /dev/null if it is -1. It gets no others.
  std::vector<int> fds;
  std::filesystem::path directory = "/";
  // Runs in the child just before exec. It gives false, with errno set, to give up.
  std::function<bool()> prepare;
};

// A child in a session of its own, with default signals. Destroying this kills its process group.
class Child {
 public:
  static Result<std::unique_ptr<Child>> start(const Launch& launch);
  Child(pid_t pid, UniqueFd pidfd);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void signal(int number);
  // The exit status, or 128 plus the signal that ended it.
  Task<int> wait();

 private:
  bool reap(int options);

  pid_t pid_;
  UniqueFd pidfd_;
  std::optional<Watch> watch_;
  std::optional<int> status_;
};

// The environment of a child of Postern's own: empty, but for a sanitizer's options.
std::vector<std::string> sanitizer_variables();

// As by Ctrl-Z.
bool is_suspended(pid_t pid);

// Looks for an executable as a shell does, but never in a relative directory.
std::optional<std::filesystem::path> find_program(std::string_view name,
                                                  std::string_view search_path);

// Blocks some signals for the rest of the process's life, and delivers them to a task instead.
// The loop watches a signalfd, since the handlers of Asio's `signal_set` would interrupt other
// calls, go to forked children, and undo what a blocked SIGTTOU means to a terminal.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);
  Task<int> next();

 private:
  UniqueFd fd_;
  Watch watch_;
};

}  // namespace postern
