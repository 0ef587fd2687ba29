// The routes that talk to the running processes of a state directory.
#pragma once

#include <memory>

#include "app/console/route.hpp"
#include "app/state/state_directory.hpp"
#include "proxy/io/stream.hpp"

namespace postern {

class LiveRoutes {
 public:
  explicit LiveRoutes(StateDirectory state) : state_(std::move(state)) {}

  Task<ConsoleResult> sessions() const;
  // Its policy, and how much of its budget it has used.
  Task<ConsoleResult> session(std::string id) const;
  Task<ConsoleResult> answer(std::string question_id, std::string body) const;
  // Sends the open questions as a line of JSON whenever they change, until the page goes. The
  // console is an approver only while one of these runs.
  Task<> stream_questions(Socket& socket);

 private:
  class OpenQuestions;

  StateDirectory state_;
  std::weak_ptr<OpenQuestions> questions_;
};

}  // namespace postern
