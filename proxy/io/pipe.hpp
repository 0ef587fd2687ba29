#pragma once

#include <array>
#include <memory>
#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/holdings.hpp"

namespace postern {

// Moves bytes from one socket to another without copying them out of the kernel. It is borrowed
// from the thread's few for one piece, so an idle tunnel holds none.
class Pipe {
 public:
  // Nothing if all are in use, or descriptors are short.
  static std::optional<Pipe> borrow();
  Pipe(Pipe&&) noexcept = default;
  Pipe& operator=(Pipe&&) = delete;
  ~Pipe();

  // Takes nothing at the end of the stream, at urgent data, or if nothing has arrived.
  Result<> fill_from(int socket);
  // Gives 0 or an errno, which may be EAGAIN.
  int empty_into(int socket);
  std::size_t size() const { return size_; }

  struct Ends {
    UniqueFd out;
    UniqueFd in;
    std::unique_ptr<std::array<DescriptorCharge, 2>> charges;
  };

 private:
  explicit Pipe(Ends ends);
  Ends ends_;
  std::size_t size_ = 0;
};

}  // namespace postern
