#include "proxy/io/pipe.hpp"

#include <fcntl.h>

#include <array>
#include <vector>

namespace postern {
namespace {

constexpr int pipe_bytes = 512 * 1024;
constexpr std::size_t most_borrowed_pipes = 32;
constexpr std::size_t most_spare_pipes = 4;

thread_local std::vector<Pipe::Ends> spare_pipes;
thread_local std::size_t borrowed_pipes = 0;

}  // namespace

std::optional<Pipe> Pipe::borrow() {
  if (borrowed_pipes == most_borrowed_pipes) return std::nullopt;
  if (!spare_pipes.empty()) {
    Pipe spare(std::move(spare_pipes.back()));
    spare_pipes.pop_back();
    return spare;
  }
  const auto* holdings = Holdings::current();
  if (holdings != nullptr && !holdings->check_descriptors()) return std::nullopt;
  std::array<int, 2> fds{};
  if (::pipe2(fds.data(), O_NONBLOCK | O_CLOEXEC) != 0) return std::nullopt;
  ::fcntl(fds[0], F_SETPIPE_SZ, pipe_bytes);  // a smaller one only takes more calls
  // They count toward the process only, since the pipe may go on to another session.
  const Holdings::Scope nobody(nullptr);
  auto charges = std::make_unique<std::array<DescriptorCharge, 2>>();
  return Pipe({UniqueFd(fds[0]), UniqueFd(fds[1]), std::move(charges)});
}

Pipe::Pipe(Ends ends) : ends_(std::move(ends)) {
  ++borrowed_pipes;
}

Pipe::~Pipe() {
  if (!ends_.out) return;
  --borrowed_pipes;
  // One with bytes left in it is closed, or the next borrower would send them.
  if (size_ == 0 && spare_pipes.size() < most_spare_pipes) spare_pipes.push_back(std::move(ends_));
}

Result<> Pipe::fill_from(int socket) {
  const auto moved =
      ::splice(socket, nullptr, ends_.in.get(), nullptr, pipe_bytes, SPLICE_F_NONBLOCK);
  if (moved > 0) size_ += static_cast<std::size_t>(moved);
  if (moved >= 0 || errno == EAGAIN || errno == EINTR) return {};
  return fail("{}", std::generic_category().message(errno));
}

int Pipe::empty_into(int socket) {
  const auto moved = ::splice(ends_.out.get(), nullptr, socket, nullptr, size_, SPLICE_F_NONBLOCK);
  if (moved < 0) return errno;
  size_ -= static_cast<std::size_t>(moved);
  return size_ == 0 ? 0 : EAGAIN;
}

}  // namespace postern
