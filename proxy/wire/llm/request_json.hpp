// Finds the models, tools and URLs in the JSON of a request.
#pragma once

#include <functional>

#include "proxy/wire/llm/json_stream.hpp"
#include "proxy/wire/llm/tools.hpp"

namespace postern {

// What was found in an uploaded file of requests, by the file's id, or null.
using FindBatchFile = std::function<const LlmFindings*(std::string_view id)>;

// The tool that a batch is taken for when its requests could not be read.
inline constexpr std::string_view batch_file_tool = "batch_file";

// One grammar serves the three APIs, since gateways mix them. It reads everything but what is known
// to be the client's own, so a URL is found however its block nests. A key that adds to what is
// found counts in any spelling and every time. One that takes away must be exact, and come once.
class RequestJson final : public JsonStream {
 public:
  RequestJson(LlmRoute route, LlmFindings& findings, FindBatchFile find_batch_file);

  // Whether a whole object has been read.
  bool has_ended() const { return has_ended_; }
  // Of a WebSocket's message: whether it begins a reply.
  bool begins_reply() const { return begins_reply_; }
  void read_as_message() { is_message_ = true; }

 private:
  struct Request {
    bool names_model = false;
    bool limits_output = false;
    bool has_commands = false;
  };

  Place place_of(Place object, std::string_view key, std::uint64_t& notes) override;
  bool reads_text(Place place) const override;
  void take(Place place, const Scalar& scalar) override;
  void enter_object(Place place) override;
  void leave_object(Place place) override;

  void note_key(Place object, std::string_view key);
  Verdict<> take_text(Place place, std::string_view text);
  void take_tool_fact(Place place, const Scalar& scalar);
  Verdict<> take_batch_file(std::string_view id);
  Verdict<> end_request();

  LlmRoute route_;
  LlmFindings& findings_;
  FindBatchFile find_batch_file_;
  std::string folded_;
  std::vector<Request> requests_;  // those that are open, the innermost last
  std::vector<ToolFacts> tools_;
  std::size_t tool_bytes_ = 0;
  std::size_t depth_ = 0;
  bool has_ended_ = false;
  bool is_message_ = false;
  bool begins_reply_ = true;
};

// These two are for a form's fields as well.
Verdict<> add_model(std::string_view name, LlmApi api, LlmFindings& findings);
Verdict<> add_url(std::string_view url, std::string_view method, LlmFindings& findings);

}  // namespace postern
