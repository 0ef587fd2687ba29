// Texts between Postern and the server of git's views. Each is a file, sent with one byte.
#pragma once

#include <optional>
#include <string>

#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/git/index.hpp"

namespace postern::view {

bool send_file(int socket, UniqueFd file);
bool send_text(int socket, std::string_view text);
// These wait, and give nothing if the peer is gone or stays silent for a minute.
UniqueFd receive_file(int socket);
std::optional<std::string> receive_text(int socket);

// The first byte of a question. The rest is a path, a NUL, and a text or a list of paths.
inline constexpr char asks_to_cover = 'c';
inline constexpr char asks_which_are_covered = 'w';

std::string encode_paths(const IndexPaths& paths);
IndexPaths decode_paths(std::string_view text);

}  // namespace postern::view
