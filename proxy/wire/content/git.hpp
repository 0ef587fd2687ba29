// git's smart HTTP protocol and Git LFS, as far as they say what a request does.
#pragma once

#include <span>

#include "proxy/wire/content/actions.hpp"

namespace postern {

// Path patterns for every request that `read_git_endpoint` takes.
std::span<const std::string> git_path_patterns();

struct GitEndpoint {
  // What must be read, where the method and the target don't tell.
  enum class Body { unread, push, lfs_batch };

  std::string repository;
  Action action;  // if the body is `unread`
  Body body = Body::unread;
  std::string_view media_type;  // that the body must have; empty for any
};

// Refuses a path or a query that servers could route in different ways.
Verdict<GitEndpoint> read_git_endpoint(std::string_view method, std::string_view target);

// `acme/widget` for `/acme/widget.git/`.
std::string_view repository_name(std::string_view path);

// Reads the start of a push: its commands and options, and no more of the pack than its mark.
class PushReader {
 public:
  // `body` is all that has arrived, and `ended` says that no more will. Gives false if it needs
  // more. Where the input is split never changes the result.
  Verdict<bool> advance(std::string_view body, bool ended);

  // Whether its list is complete and only deletes, or is empty. git then sends nothing more.
  bool needs_no_pack() const;

  // Once it has given true.
  const std::vector<Action>& actions() const { return actions_; }
  // The body of a reply that rejects every ref with `reason`, and shows `message` if the client
  // takes one. Nothing unless the client named refs and asked for a report.
  std::optional<std::string> rejection(std::string_view reason, std::string_view message) const;

 private:
  enum class Stage { commands, options, pack, done };

  Verdict<> take_command(std::string_view line);
  Verdict<> take_option(std::string_view line);
  Verdict<bool> finish(std::string_view rest, bool ended);

  Stage stage_ = Stage::commands;
  std::size_t offset_ = 0;
  std::vector<Action> actions_;
  bool has_options_ = false;
  bool wants_report_ = false;
  bool has_side_band_ = false;
};

// `lfs download` or `lfs upload`.
Verdict<Action> read_lfs_batch(std::string_view body);

}  // namespace postern
