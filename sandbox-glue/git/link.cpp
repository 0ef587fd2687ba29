#include "sandbox-glue/git/link.hpp"

#include <poll.h>

#include <array>

#include "proxy/core/files.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

bool send_file(int socket, UniqueFd file) {
  return send_with_fds(socket, ".", std::span(&file, 1)) == 1;
}

bool send_text(int socket, std::string_view text) {
  auto file = memory_file(text);
  return file && send_file(socket, std::move(*file));
}

UniqueFd receive_file(int socket) {
  std::array<char, 1> byte{};
  std::vector<UniqueFd> files;
  pollfd wanted{.fd = socket, .events = POLLIN};
  while (::poll(&wanted, 1, -1) < 0 && errno == EINTR) {
  }
  if (receive_with_fds(socket, byte, files) != 1 || files.empty()) return {};
  return std::move(files.front());
}

std::optional<std::string> receive_text(int socket) {
  auto text = read_all(receive_file(socket).get());
  if (!text) return std::nullopt;
  return std::move(*text);
}

}  // namespace postern::view
