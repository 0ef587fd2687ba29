// Those who can be asked: what they are shown, and what they may answer.
#pragma once

#include "app/api/documents.hpp"
#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Somebody who can be asked. It hears of every open question when it is added, and of each later.
class Approver {
 public:
  virtual ~Approver() = default;
  virtual void question_opened(const Question& question) = 0;
  virtual void question_closed(const std::string& id) = 0;
};

// `waiting` counts the other questions.
api::Question document_of(const Question& question, std::size_t waiting);

// About PostgreSQL or SSH, where there is no GET and HEAD to narrow an answer to.
bool is_about_login(const Question& question);

struct GivenAnswer {
  Answer answer;
  bool read_only = false;
  bool siblings = false;
};
Result<GivenAnswer> understand(const api::Answer& document, const Question& question);

}  // namespace postern
