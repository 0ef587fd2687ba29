// The JSON of the routes that change a live run.
#pragma once

#include "proxy/core/json.hpp"

namespace postern::api {

struct NewCommand {
  std::vector<std::string> command;  // each word is percent-encoded, since it need not be UTF-8
  std::optional<std::string> term;
};
BOOST_DESCRIBE_STRUCT(NewCommand, (), (command, term))

struct CommandWaiting {
  std::string socket;
};
BOOST_DESCRIBE_STRUCT(CommandWaiting, (), (socket))

struct NewMount {
  std::string path;
  std::optional<bool> write;
};
BOOST_DESCRIBE_STRUCT(NewMount, (), (path, write))

struct PortChange {
  std::string port;
  std::optional<bool> remove;
};
BOOST_DESCRIBE_STRUCT(PortChange, (), (port, remove))

// One line each.
struct RunChanged {
  std::vector<std::string> done;
  std::vector<std::string> warnings;
};
BOOST_DESCRIBE_STRUCT(RunChanged, (), (done, warnings))

}  // namespace postern::api
