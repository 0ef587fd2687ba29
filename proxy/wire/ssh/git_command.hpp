// The command lines that git and git-lfs give an SSH server.
#pragma once

#include "proxy/wire/content/actions.hpp"

namespace postern {

struct GitCommand {
  enum class Service { upload_pack, upload_archive, receive_pack, lfs_authenticate, lfs_transfer };
  struct Request {
    std::string method;
    std::string path;
  };

  // Refuses any other program, and a path that a shell or a server could read in another way.
  static Verdict<GitCommand> parse(std::string_view line);
  // The line for the origin. It reads back as the same command.
  std::string to_string() const;

  // Over HTTPS: the request that lists the refs, if there is one, and the request that does the
  // work.
  std::optional<Request> listing() const;
  Request work() const;
  // What it does before any ref is named.
  Content content() const;

  bool operator==(const GitCommand&) const = default;

  Service service;
  std::string path;
  std::string operation;  // of LFS: `download` or `upload`
};

// What the origin may get of a client's GIT_PROTOCOL, which is only its version. Empty for nothing.
std::string passed_git_protocol(std::string_view value);

}  // namespace postern
