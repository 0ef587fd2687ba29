// Says what a request did where no rule needs to know. It holds nothing back and refuses nothing.
#pragma once

#include "proxy/wire/content/git.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

struct Observed {
  std::vector<Action> actions;        // that no rule read
  std::vector<std::string> rejected;  // the refs of a push that the origin did not take
};

// Of the requests that have no body to read: the first of a push, and the end of an MCP session.
std::vector<Action> actions_in_head(const RequestHead& head);

// Reads the start of a push, or a short body of GraphQL or MCP.
class ActionObserver {
 public:
  // Nothing unless the head looks like one of those. It must outlive the observer.
  static std::optional<ActionObserver> for_request(const RequestHead& head);

  // An empty piece ends the body. Gives the actions once: none if the body can't be read. Where
  // the input is split never changes the result.
  std::optional<std::vector<Action>> feed(std::string_view piece);
  std::size_t held_bytes() const { return body_.size(); }

 private:
  ActionObserver(const RequestHead& head, Language language) : head_(&head), language_(language) {}
  std::optional<std::vector<Action>> read(bool ended, bool too_long);

  const RequestHead* head_;
  Language language_;
  std::string body_;
  PushReader push_;
  bool done_ = false;
};

// Reads the reply to a push, on a side band or not.
class PushReportReader {
 public:
  // Adds the refs that this piece rejects. Where the input is split never changes the result.
  void feed(std::string_view piece, std::vector<std::string>& rejected);

 private:
  // Cuts a stream into git's packets, and keeps only the start of each.
  struct Packets {
    // Takes from `input` up to the end of a packet. Gives that part of its payload.
    std::string_view take(std::string_view& input);
    bool is_whole() const { return left == 0 && prefix.empty() && !start.empty(); }

    std::string prefix;
    std::string start;
    std::size_t left = 0;
    bool broken = false;
  };

  Packets outer_;
  Packets on_band_;
};

}  // namespace postern
