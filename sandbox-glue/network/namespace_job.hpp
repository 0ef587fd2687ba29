// Work in a short-lived child, which may enter namespaces that Postern itself must stay out of.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

class NamespaceJob {
 public:
  struct Outcome {
    std::string note;
    std::vector<UniqueFd> descriptors;  // at most `max_passed_fds`
  };
  // Hands the outcome over and ends the child, whose clean-up nobody then waits for.
  using Finish = std::function<void(const Outcome&)>;
  // Returns only if it fails.
  using Work = std::function<Error(const Finish&)>;

  static Result<std::unique_ptr<NamespaceJob>> start(const Work& work);
  NamespaceJob(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}
  NamespaceJob(const NamespaceJob&) = delete;
  NamespaceJob& operator=(const NamespaceJob&) = delete;
  ~NamespaceJob();

  // Blocks until the work is done.
  Result<Outcome> outcome();
  // Readable once it is.
  int fd() const { return socket_.get(); }

 private:
  pid_t pid_;
  UniqueFd socket_;
};

}  // namespace postern
