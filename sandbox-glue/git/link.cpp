#include "sandbox-glue/git/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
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
  constexpr int patience_ms = 60'000;
  int ready = 0;
  while ((ready = ::poll(&wanted, 1, patience_ms)) < 0 && errno == EINTR) {
  }
  // A late answer would be taken for the next.
  if (ready <= 0) ::shutdown(socket, SHUT_RDWR);
  if (receive_with_fds(socket, byte, files) != 1 || files.empty()) return {};
  return std::move(files.front());
}

std::optional<std::string> receive_text(int socket) {
  const auto file = receive_file(socket);
  // A pipe could keep the reader waiting.
  if (::lseek(file.get(), 0, SEEK_SET) != 0) return std::nullopt;
  auto text = read_all(file.get());
  if (!text) return std::nullopt;
  return std::move(*text);
}

std::string encode_paths(const IndexPaths& paths) {
  std::string text;
  for (const auto& path : paths) text.append(path).push_back('\0');
  return text;
}

IndexPaths decode_paths(std::string_view text) {
  IndexPaths paths;
  for (const auto path : split(text, '\0')) {
    if (!path.empty()) paths.emplace(path);
  }
  return paths;
}

}  // namespace postern::view
