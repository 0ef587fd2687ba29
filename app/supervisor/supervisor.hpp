// The trusted process: starts the broker and the proxy, opens sessions, and serves the control
// socket.
#pragma once

#include "app/questions/approver.hpp"
#include "app/sessions/process_mode.hpp"
#include "app/sessions/session_request.hpp"

namespace postern {

class Supervisor {
 public:
  // A daemon opens its stored sessions, and `from_flags`, before its control socket.
  static Task<Result<std::unique_ptr<Supervisor>>> start(
      Config config, std::filesystem::path state_directory, ProcessMode mode,
      std::optional<SessionRequest> from_flags = std::nullopt);
  ~Supervisor();

  const Config& config() const;
  const std::string& ca_certificate_pem() const;

  std::optional<OpenedSession> session_named(std::string_view name) const;
  // With the port that it really got.
  std::optional<Endpoint> metrics_endpoint() const;
  std::optional<Endpoint> pod_endpoint() const;

  Task<Result<OpenedSession>> open_session(SessionRequest request);
  Task<Result<SessionSummary>> end_session(std::string id);
  // Finishes once the session has ended, which `session end` can bring about at any time.
  Task<> session_ended(std::string id);

  void add_approver(Approver& approver);
  void remove_approver(Approver& approver);
  Task<Result<>> answer(std::string question_id, Answer answer, bool read_only, std::string by);

  // Gives every session the new policy, with the rules that were added to it. A failure changes
  // nothing. The CA and the audit directory stay as they were. A config that could not be read is
  // only reported.
  Task<Result<>> reload(Result<Config> config);

  // Finishes when the proxy or the broker has died.
  Task<Error> failure();
  // Closes every exit, and finishes when the open flows are over.
  Task<> drain();
  // Ends what is still open, and waits for both processes.
  Task<> stop();

 private:
  class State;
  explicit Supervisor(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace postern
