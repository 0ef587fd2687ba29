// Makes the kernel fail as it seldom does.
#pragma once

#include <fcntl.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <functional>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/unique_fd.hpp"
#include "scratch.hpp"

namespace postern {

using Trial = std::function<bool()>;

// What became of the trial, in a child that did `prepare` first.
inline std::string outcome_of(const Trial& prepare, const Trial& trial) {
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    if (!prepare()) ::_exit(2);
    ::_exit(trial() ? 0 : 3);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  if (status == 0) return "done";
  return WIFEXITED(status) && WEXITSTATUS(status) == 3 ? "refused"
                                                       : fmt::format("status {}", status);
}

// For `prepare`: from then on the system call fails, if its arguments meet the conditions.
inline Trial failing(const char* call, int error,
                     const std::vector<scmp_arg_cmp>& conditions = {}) {
  return [=] {
    const CPtr<void, seccomp_release> filter(seccomp_init(SCMP_ACT_ALLOW));
    return seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(static_cast<unsigned>(error)),
                                  seccomp_syscall_resolve_name(call),
                                  static_cast<unsigned>(conditions.size()),
                                  conditions.data()) == 0 &&
           seccomp_load(filter.get()) == 0;
  };
}

constexpr scmp_arg_cmp with_bits(unsigned argument, scmp_datum_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, bits};
}

// Gives what `work` gives while no file can grow.
auto on_a_full_disk(const auto& work) {
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit none{0, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &none);
  auto result = work();
  ::setrlimit(RLIMIT_FSIZE, &usual);
  return result;
}

// Takes what is written to `stderr` while it lasts. Sanitizers write to the descriptor, and still
// show.
class CapturedErrors {
 public:
  CapturedErrors() {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_NONBLOCK) == 0);
    pipe_ = UniqueFd(ends[0]);
    stderr = ::fdopen(ends[1], "w");
    std::setvbuf(stderr, nullptr, _IONBF, 0);
  }
  CapturedErrors(const CapturedErrors&) = delete;
  CapturedErrors& operator=(const CapturedErrors&) = delete;
  ~CapturedErrors() { std::fclose(std::exchange(stderr, usual_)); }

  const std::string& text() {
    for (char next = 0; ::read(pipe_.get(), &next, 1) == 1;) text_ += next;
    return text_;
  }

 private:
  std::FILE* usual_ = stderr;
  UniqueFd pipe_;
  std::string text_;
};

}  // namespace postern
