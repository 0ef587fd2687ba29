// Sorts a session's flows into reads and writes, and sums the writes. The proxy feeds it for the
// closing lines of `run`, and `audit report` from the log, so the two agree.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

namespace postern {

BOOST_DEFINE_ENUM_CLASS(WriteKind, push, mutation, tool, request,
                        unread)  // it could have written, and nobody can tell

// Flows that did the same thing at one place. What is past a limit has empty names.
struct Written {
  WriteKind kind;
  std::string host;        // with its port, unless that is the usual one
  std::string repository;  // of a push
  std::string verb;        // `push`, `delete`, `lfs`, a method, a protocol or `websocket`
  std::string name;        // the ref, mutation, tool, path or database
  std::uint64_t count = 0;
  std::uint64_t refused = 0;      // of those: by the origin
  std::uint64_t unconfirmed = 0;  // of those: no reply came, or it told of a failure

  bool operator==(const Written&) const = default;
};
BOOST_DESCRIBE_STRUCT(Written, (),
                      (kind, host, repository, verb, name, count, refused, unconfirmed))

// An allowed flow that reached its origin, in the words of its records.
struct CarriedFlow {
  std::string host;
  std::uint16_t port = 0;
  std::string protocol;  // empty for HTTP
  std::string method;    // empty for a tunnel
  std::string path;
  std::string actions;
  std::string rejected;
  bool websocket = false;
  std::uint64_t status = 0;
  bool failed = false;

  // Those of its close, after those of its decision.
  void add_actions(std::string_view more) {
    actions.append(actions.empty() || more.empty() ? "" : ", ").append(more);
  }
};

class WriteTally {
 public:
  void add(const CarriedFlow& flow);
  // By kind, host and name.
  std::vector<Written> entries() const;

 private:
  enum class Outcome { taken, refused, unconfirmed };
  using Place = std::tuple<WriteKind, std::string, std::string, std::string>;

  // Gives whether they say all that the flow did.
  bool add_actions(const CarriedFlow& flow, const std::string& host, Outcome outcome);
  void count(Written what, Outcome outcome);

  std::map<Place, std::map<std::string, Written>> places_;
  std::array<std::size_t, static_cast<std::size_t>(WriteKind::unread) + 1> entries_{};
};

}  // namespace postern
