// Byte streams in both directions: a socket, or TLS over another stream.
#pragma once

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/buffer.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

class Pipe;
class Socket;

enum class Received {
  data,     // `input` has grown
  end,      // the peer has finished sending
  nothing,  // from `receive_now` only
};

// One task at a time reads; any may write. What is sent in one turn of the loop leaves in one
// write. A failure lasts, and shows in every later wait.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // Received and not yet consumed. Views into it last until the next receive.
  Buffer& input() { return input_; }
  Task<Result<Received>> receive();
  virtual Result<Received> receive_now() = 0;
  // Finishes when the peer has stopped sending.
  Task<> discard_input();

  // Queues the bytes. Follow with `drain`, which is what bounds the queue.
  virtual void send(std::string_view bytes) = 0;
  // Waits while the backlog is over its limit.
  Task<Result<>> drain();
  // Waits until the kernel has all that was queued before the call.
  Task<Result<>> flush();
  // Half-closes once the queue is sent.
  virtual void finish_sending() = 0;
  // Sends everything, half-closes, and reads on for a while: closing with unread input would reset
  // the connection and could destroy the reply.
  Task<> close_gracefully();

  // Whether `Received::end` was the peer's own word, and not merely a connection that closed.
  virtual bool ended_cleanly() const { return true; }
  // For a stream that marks its end in the bytes: whether that is here, perhaps behind unread
  // input.
  virtual bool end_has_arrived() const { return false; }
  // Hands down whatever this layer has gathered.
  virtual void push() = 0;
  // Gives back the memory of empty buffers.
  virtual void shrink() { input_.release_if_empty(); }
  virtual Socket& socket() = 0;

 private:
  Buffer input_;
};

// A connected TCP or Unix socket. Destroying it with bytes still queued resets the connection.
class Socket final : public Stream {
 public:
  explicit Socket(UniqueFd fd);
  ~Socket() override;

  Result<Received> receive_now() override;
  void send(std::string_view bytes) override;
  void finish_sending() override;
  void push() override;
  Socket& socket() override { return *this; }

  // Sends all that is in the pipe. Nothing may be queued.
  Task<Result<>> send_from(Pipe& pipe);
  // Makes closing a reset, so that the peer can't take a broken stream for a whole one.
  void reset_on_close();
  // Finishes when the connection has been reset or has timed out. A half-close is not that.
  Task<> broken() { return watch_.failed(); }
  // Whether anything has arrived, an end or an error included.
  bool has_news() const;
  // Finishes soon after the peer has stopped sending, however much of its input is unread.
  Task<> hung_up() const;
  std::size_t backlog() const { return output_.size(); }
  // Whether the kernel holds bytes that the peer has had no room for. A reset would lose them.
  bool has_undelivered() const;
  // From now on the peer marks its half-close in those frames.
  void set_framing(Stream& framing) { framing_ = &framing; }

  int fd() const { return fd_.get(); }
  Watch& watch() { return watch_; }

 private:
  friend class Stream;
  std::size_t write_some(std::string_view bytes);
  Task<> send_backlog();

  UniqueFd fd_;
  Watch watch_;
  MemoryCharge charge_;
  Buffer output_;
  EndOfTurn pusher_{[this] { push(); }};
  std::optional<Task<>> backlog_sender_;
  Signal output_shrank_;
  Stream* framing_ = nullptr;
  std::uint64_t written_ = 0;
  int send_error_ = 0;
  bool finishing_ = false;
  bool blocked_ = false;
  bool just_read_ = false;
};

// Whether any socket of this thread holds bytes that the kernel has not taken yet.
bool has_blocked_sockets();

}  // namespace postern
