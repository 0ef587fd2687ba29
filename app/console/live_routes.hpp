// The routes that talk to the running processes of a state directory.
#pragma once

#include <memory>

#include "app/console/replies.hpp"
#include "app/state/state_directory.hpp"

namespace postern {

class LiveRoutes {
 public:
  explicit LiveRoutes(StateDirectory state) : state_(std::move(state)) {}

  Task<OwnReply> sessions() const;
  // Its policy, and how much of its budget it has used.
  Task<OwnReply> session(std::string id) const;
  Task<OwnReply> answer(std::string question_id, std::string body) const;
  // Sends the open questions as a line of JSON whenever they change, until the page goes. The
  // console is an approver only while one of these runs.
  Task<> stream_questions(ReplyStream& page);

 private:
  class OpenQuestions;

  StateDirectory state_;
  std::weak_ptr<OpenQuestions> questions_;
};

}  // namespace postern
