#include "proxy/flow/ssh/channel.hpp"

#include <libssh/server.h>

#include <cstring>

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

// libssh 0.10 takes 10 from the packet size that a peer names, and at 0 writes empty packets until
// its memory runs out. No call gives that size, so it is read from the start of libssh's structure,
// if the two members around it that calls do give are where they are expected.
bool names_tiny_packets(ssh_channel channel) {
  struct {
    ssh_session session;
    std::array<std::uint32_t, 5> others;
    std::uint32_t window;
    int has_ended;
    std::uint32_t packet_bytes;
  } start{};
  std::memcpy(&start, channel, sizeof start);
  return start.session == ssh_channel_get_session(channel) &&
         start.window == ssh_channel_window_size(channel) && start.packet_bytes < limits::kib;
}

SshChannel& channel_at(void* self) {
  return *static_cast<SshChannel*>(self);
}

}  // namespace

SshChannel::SshChannel(SshLink& link, ssh_channel channel) : link_(link), channel_(channel) {
  callbacks_.size = sizeof callbacks_;
  callbacks_.userdata = this;
  callbacks_.channel_data_function = [](ssh_session, ssh_channel, void* data, std::uint32_t size,
                                        int is_stderr, void* self) {
    const std::string_view bytes(static_cast<const char*>(data), size);
    if (is_stderr == 0) return channel_at(self).on_data(bytes);
    channel_at(self).on_errors(bytes);
    return static_cast<int>(size);
  };
  callbacks_.channel_eof_function = [](ssh_session, ssh_channel, void* self) {
    channel_at(self).ended_ = true;
  };
  callbacks_.channel_close_function = [](ssh_session, ssh_channel, void* self) {
    channel_at(self).ended_ = channel_at(self).closed_ = true;
  };
  callbacks_.channel_exit_status_function = [](ssh_session, ssh_channel, int status, void* self) {
    channel_at(self).exit_status_ = status;
  };
  callbacks_.channel_auth_agent_req_function = [](ssh_session, ssh_channel, void* self) {
    channel_at(self).wants_agent_ = true;
  };
  ssh_set_channel_callbacks(channel, &callbacks_);
}

SshChannel::~SshChannel() {
  if (overfull_) --link_.overfull_channels_;
  ssh_remove_channel_callbacks(get(), &callbacks_);
  channel_.reset();
  link_.exchange();
}

int SshChannel::on_data(std::string_view unconsumed) {
  const auto fresh = unconsumed.substr(std::min(unacknowledged_, unconsumed.size()));
  if (!fresh.empty()) ++link_.data_packets_;
  if (!ended_) input_.append(fresh);
  if (input_.size() > limits::ssh_window_bytes && !std::exchange(overfull_, true)) {
    ++link_.overfull_channels_;
  }
  const bool has_room = ended_ || input_.size() <= 2 * limits::backlog_bytes;
  unacknowledged_ = has_room ? 0 : unconsumed.size();
  unacknowledged_charge_ = MemoryCharge(unacknowledged_);
  return has_room ? static_cast<int>(unconsumed.size()) : 0;
}

void SshChannel::on_errors(std::string_view bytes) {
  if (errors_.size() < limits::ssh_error_bytes) errors_.append(bytes);
}

// It fails only on a channel that will get no more.
void SshChannel::reopen_window() {
  if (std::exchange(overfull_, false)) {
    --link_.overfull_channels_;
    link_.changed().notify();
  }
  if (unacknowledged_ == 0) return;
  Buffer copied;
  const auto size = std::exchange(unacknowledged_, 0);
  ssh_channel_read_nonblocking(get(), copied.prepare(size).data(), static_cast<std::uint32_t>(size),
                               0);
  unacknowledged_charge_ = {};
  link_.exchange();
}

Task<Buffer> SshChannel::receive() {
  while (input_.empty() && !ended_ && !is_gone()) co_await link_.changed();
  Buffer taken = std::exchange(input_, Buffer());
  reopen_window();
  co_return taken;
}

Task<Buffer> SshChannel::receive_errors() {
  while (errors_.empty() && !ended_ && !is_gone()) co_await link_.changed();
  co_return std::exchange(errors_, Buffer());
}

Task<> SshChannel::discard_input() {
  for (bool more = true; more;) {
    const Buffer piece = co_await receive();
    more = !piece.empty();
  }
}

Task<bool> SshChannel::send(std::string_view bytes, Output output) {
  const auto write = output == Output::data ? ssh_channel_write : ssh_channel_write_stderr;
  if (names_tiny_packets(get())) link_.break_off("it takes only packets of less than 1 KiB");
  while (!bytes.empty()) {
    const auto drained = co_await link_.stream().drain();
    if (!drained || is_gone() || finished_sending_) co_return false;
    const auto packets_before = link_.packet_counts_.out_packets;
    const auto size = static_cast<std::uint32_t>(std::min(bytes.size(), limits::backlog_bytes));
    const int written = write(get(), bytes.data(), size);
    link_.data_packets_ += link_.packet_counts_.out_packets - packets_before;
    link_.exchange();
    if (written < 0) co_return false;
    if (written == 0 && !is_gone()) co_await link_.changed();
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  co_return true;
}

void SshChannel::finish_sending() {
  if (std::exchange(finished_sending_, true) || is_gone()) return;
  ssh_channel_send_eof(get());
  link_.exchange();
}

void SshChannel::close(std::optional<int> exit_status) {
  if (exit_status && !is_gone()) ssh_channel_request_send_exit_status(get(), *exit_status);
  finished_sending_ = true;
  if (!link_.is_broken()) ssh_channel_close(get());
  link_.exchange();
}

Task<> SshChannel::gone() {
  while (!is_gone()) co_await link_.changed();
}

}  // namespace postern
